// Many tridiagonal systems in double precision, each solved by one thread.
extern "C" __global__ void tridiagonal(const double *lower, const double *middle, const double *upper, double *solution,
                                       int systems, int size) {
    int s = blockIdx.x * blockDim.x + threadIdx.x;
    if (s >= systems) return;
    double ratio[64], side[64], last_ratio = 0, last_side = 0;
    for (int i = 0; i < size; i++) {
        int at = i * systems + s;
        double pivot = middle[at] - lower[at] * last_ratio;
        ratio[i] = last_ratio = upper[at] / pivot;
        side[i] = last_side = (1 - lower[at] * last_side) / pivot;
    }
    double x = 0;
    for (int i = size - 1; i >= 0; i--) solution[i * systems + s] = x = side[i] - ratio[i] * x;
}
