// Solves a 7 by 7 positive definite system in each thread's registers, in double precision.
constexpr int N = 7;

extern "C" __global__ void cholesky(const double *matrices, double *solutions, int count) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= count) return;
    double l[N][N], x[N];
#pragma unroll
    for (int i = 0; i < N; i++) {
        x[i] = 1;
#pragma unroll
        for (int j = 0; j <= i; j++) {
            double sum = matrices[(i * (i + 1) / 2 + j) * count + id] + (i == j ? 10 : 0);
            for (int k = 0; k < j; k++) sum -= l[i][k] * l[j][k];
            l[i][j] = i == j ? rsqrt(sum) : sum * l[j][j];
            x[i] = i == j ? x[i] * l[i][i] : x[i] - l[i][j] * x[j];
        }
    }
#pragma unroll
    for (int i = N - 1; i >= 0; i--) {
        for (int j = i + 1; j < N; j++) x[i] -= l[j][i] * x[j];
        solutions[i * count + id] = x[i] *= l[i][i];
    }
}
