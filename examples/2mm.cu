// D = 3 * A * B * C + D, after PolyBench's 2mm. With matrices of ones it prints 12289.
#include <cstdio>

constexpr int N = 64;

extern "C" __global__ void first(const float *a, const float *b, float *product) {
    int i = blockIdx.x, j = threadIdx.x;
    float sum = 0;
    for (int k = 0; k < N; k++) sum += a[i * N + k] * b[k * N + j];
    product[i * N + j] = 3.0f * sum;
}

extern "C" __global__ void second(const float *product, const float *c, float *d) {
    int i = blockIdx.x, j = threadIdx.x;
    for (int k = 0; k < N; k++) d[i * N + j] += product[i * N + k] * c[k * N + j];
}

int main() {
    float(*m)[N * N];
    if (cudaMallocManaged(&m, 5 * sizeof *m) == cudaSuccess) {
        for (int i = 0; i < 5 * N * N; i++) m[i / (N * N)][i % (N * N)] = 1;
        first<<<N, N>>>(m[0], m[1], m[4]);
        second<<<N, N>>>(m[4], m[2], m[3]);
        cudaDeviceSynchronize();
    }
    if (cudaError_t error = cudaGetLastError()) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    printf("%.0f\n", m[3][N * N - 1]);
}
