// Uses a function, a variable and a kernel of steps.cu, and prints "111 1110".
#include <cstdio>

extern __device__ int scale;
__device__ int collatz_steps(int n);
void launch_scaled(int *out);

extern "C" __global__ void count(int *out, int n) { *out = collatz_steps(n); }

int main() {
    int *out, got[2] = {}, ten = 10;
    cudaMalloc(&out, sizeof got);
    cudaMemcpyToSymbol(scale, &ten, sizeof ten);
    count<<<1, 1>>>(out, 27);
    launch_scaled(out);
    cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost);
    if (cudaError_t error = cudaGetLastError()) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    printf("%d %d\n", got[0], got[1]);
}
