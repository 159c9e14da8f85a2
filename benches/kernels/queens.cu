// Backtracking over bit boards. Each thread's number fixes the queens of the first rows.
extern "C" __global__ void queens(int *solutions, int size, int fixed_rows, int count) {
    int id = blockIdx.x * blockDim.x + threadIdx.x, total = 0, row = 0;
    if (id >= count) return;
    unsigned full = (1u << size) - 1, columns[16], left[16], right[16], open[16];
    columns[0] = left[0] = right[0] = 0;
    int choice = id;
    open[0] = 1u << choice % size;
    while (row >= 0) {
        if (open[row] == 0) {
            row--;
            continue;
        }
        unsigned bit = open[row] & -open[row];
        open[row] ^= bit;
        if (row == size - 1) {
            total++;
            continue;
        }
        columns[row + 1] = columns[row] | bit, left[row + 1] = (left[row] | bit) << 1, right[row + 1] = (right[row] | bit) >> 1;
        row++;
        open[row] = full & ~(columns[row] | left[row] | right[row]);
        if (row < fixed_rows) open[row] &= 1u << (choice /= size) % size;
    }
    solutions[id] = total;
}
