#include <new>

#include "parts.h"

// main.cu has others of these names.
static __device__ int private_value = 20;
static __device__ __noinline__ int helper(int x) { return x - *(volatile int *)&private_value; }

__device__ int counter;
__device__ Step steps[2] = {times<3>, helper};
__constant__ int primes[4] = {2, 3, 5, 7};

__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__device__ int exchange(int x) {
    __shared__ int board[32];
    board[threadIdx.x] = x;
    __syncthreads();
    return board[threadIdx.x ^ 1];
}

__device__ int pick(int which, int x) {
    switch (which) {
    case 0: return x + 1;
    case 1: return x * x;
    case 2: return x << 3;
    case 3: return x / 3;
    case 4: return x ^ 9;
    case 5: return x % 5;
    case 6: return 100 - x;
    default: return times<3>(x);
    }
}

struct Square : Shape {
    int side;
    __device__ explicit Square(int side) : side(side) {}
    __device__ int area() const override { return side * side; }
};

__device__ Shape *new_square(int side) { return new (malloc(sizeof(Square))) Square(side); }

__device__ int never_called(int x) { return fibonacci(x) + 1; }

__global__ void child(int *out, int x) { out[threadIdx.x] = x + counter + threadIdx.x; }
