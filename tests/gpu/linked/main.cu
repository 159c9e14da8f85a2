// Uses everything that crosses files in relocatable code, and prints "linked 7" and "right".
// It is linked with parts.cu, and with archived.cu in an archive.
#include <cstdio>

#include "parts.h"

constexpr int THREADS = 32, RESULTS = 10;

__constant__ int own[2] = {40, 50};
static __device__ int private_value = 1000;
static __device__ __noinline__ int helper(int x) { return x + private_value++ / 1000; }

extern "C" __global__ void mix(int *out) {
    __shared__ int mine[THREADS];
    extern __shared__ int dynamic[];
    int t = threadIdx.x;
    out += RESULTS * t;
    mine[t] = 600 + t;
    dynamic[t] = 900 + t;
    out[0] = exchange(t);
    out[1] = mine[t ^ 2] + dynamic[t ^ 4];
    out[2] = fibonacci(t % 10);
    out[3] = steps[t % 2](t);
    out[4] = primes[t % 4] + own[t % 2] + primes[2] + own[1];
    out[5] = times<3>(t) + helper(t);
    out[6] = pick(t % 8, t);
    Shape *shape = new_square(t);
    out[7] = shape->area();
    free(shape);
    out[8] = archived(t);
    out[9] = counter;
}

extern "C" __global__ void parent(int *out) {
    printf("linked %d\n", counter);
    child<<<1, 4>>>(out, 70);
}

int main() {
    int *out, got[THREADS * RESULTS] = {}, seven = 7, wrong = 0;
    auto expect = [&](int at, int wanted) {
        if (got[at] != wanted && wrong++ < 10) printf("[%d] is %d, not %d\n", at, got[at], wanted);
    };
    cudaDeviceSetLimit(cudaLimitStackSize, 4096);
    cudaMalloc(&out, sizeof got);
    cudaMemcpyToSymbol(counter, &seven, sizeof seven);
    mix<<<1, THREADS, THREADS * sizeof(int)>>>(out);
    cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost);
    const int fibonaccis[] = {0, 1, 1, 2, 3, 5, 8, 13, 21, 34}, first_primes[] = {2, 3, 5, 7};
    for (int t = 0; t < THREADS; t++) {
        const int picked[] = {t + 1, t * t, t << 3, t / 3, t ^ 9, t % 5, 100 - t, 3 * t};
        const int wanted[RESULTS] = {
            t ^ 1, 1500 + (t ^ 2) + (t ^ 4), fibonaccis[t % 10], t % 2 ? t - 20 : 3 * t,
            first_primes[t % 4] + (t % 2 ? 50 : 40) + 55, 4 * t + 1, picked[t % 8], t * t,
            t + 17 + (t % 2 ? 22 : 11), 7,
        };
        for (int i = 0; i < RESULTS; i++) expect(RESULTS * t + i, wanted[i]);
    }
    parent<<<1, 1>>>(out);
    cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost);
    for (int t = 0; t < 4; t++) expect(t, 77 + t);
    cudaError_t error = cudaDeviceSynchronize();
    error = error ? error : cudaGetLastError();
    puts(error ? cudaGetErrorString(error) : wrong ? "wrong" : "right");
    return error || wrong;
}
