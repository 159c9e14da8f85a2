__device__ int scale = 1;

__device__ int collatz_steps(int n) {
    int steps = 0;
    for (; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
    return scale > 0 ? steps : -1;
}

static __global__ void scaled(int *out) { out[1] = scale * out[0]; }

void launch_scaled(int *out) { scaled<<<1, 1>>>(out); }
