// Interpolates in a table with uneven steps, as cross-section lookups do.
extern "C" __global__ void binary_search(const int *grid, const double *table, const int *energies, double *totals,
                                         int points, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    long low = 0, high = points - 1, energy = energies[i];
    while (high - low > 1) {
        long middle = low + (high - low) / 2;
        if (grid[middle] > energy) high = middle;
        else low = middle;
    }
    double part = double(grid[high] - energy) / (grid[high] - grid[low]), total = 0;
    for (int k = 0; k < 5; k++) total += table[high * 5 + k] - part * (table[high * 5 + k] - table[low * 5 + k]);
    totals[i] = total;
}
