// Paths of a price with stochastic volatility, from a xorshift generator and Box-Muller.
__device__ float uniform(uint4 &state) {
    unsigned t = state.x ^ state.x << 11;
    state = {state.y, state.z, state.w, state.w ^ state.w >> 19 ^ t ^ t >> 8};
    return ((state.w >> 8) + 1) * 0x1p-24f;
}

extern "C" __global__ void monte_carlo(const uint4 *seeds, float *payoffs, int paths, int steps, float dt) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= paths) return;
    uint4 state = seeds[i];
    float price = 1, variance = 0.04f, average = 0;
    for (int step = 0; step < steps; step++) {
        float radius = sqrtf(-2 * logf(uniform(state))), a, b;
        sincospif(2 * uniform(state), &a, &b);
        float deviation = sqrtf(variance * dt) * radius;
        price *= expf((0.03f - 0.5f * variance) * dt + deviation * a);
        variance = fmaxf(variance + 2 * (0.04f - variance) * dt + 0.1f * deviation * (0.7f * b - 0.7f * a), 0.01f);
        average += price / steps;
    }
    payoffs[i] = fmaxf(average - 0.9f, 0);
}
