// What the files of this program share. Each of them gets a copy of the template and of the class.
struct Shape {
    __device__ virtual int area() const = 0;
};

template <int N> __device__ __noinline__ int times(int x) { return N * x; }

using Step = int (*)(int);

extern __device__ int counter;
extern __device__ Step steps[2];
extern __constant__ int primes[4];

__device__ int fibonacci(int n);
__device__ int exchange(int x);
__device__ int pick(int which, int x);
__device__ Shape *new_square(int side);
__device__ int archived(int x);
__global__ void child(int *out, int x);
