// A 1,024-point Stockham transform of radix 4 in shared memory, one to a block.
__device__ float2 times(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }

extern "C" __global__ void __launch_bounds__(256) fft(const float2 *signal, float2 *spectrum) {
    __shared__ float2 stage[1024];
    int t = threadIdx.x;
    float2 v[4];
    for (int r = 0; r < 4; r++) v[r] = signal[blockIdx.x * 1024 + t + 256 * r];
    for (int span = 1; span < 1024; span *= 4) {
        int k = t & (span - 1);
        float2 turn;
        __sincosf(-1.57079633f * k / span, &turn.y, &turn.x);
        float2 twice = times(turn, turn);
        float2 a = v[0], b = times(v[1], turn), c = times(v[2], twice), d = times(v[3], times(twice, turn));
        int base = (t - k) * 4 + k;
        stage[base] = {a.x + b.x + c.x + d.x, a.y + b.y + c.y + d.y};
        stage[base + span] = {a.x + b.y - c.x - d.y, a.y - b.x - c.y + d.x};
        stage[base + 2 * span] = {a.x - b.x + c.x - d.x, a.y - b.y + c.y - d.y};
        stage[base + 3 * span] = {a.x - b.y - c.x + d.y, a.y + b.x - c.y - d.x};
        __syncthreads();
        for (int r = 0; r < 4; r++) v[r] = stage[t + 256 * r];
        __syncthreads();
    }
    for (int r = 0; r < 4; r++) spectrum[blockIdx.x * 1024 + t + 256 * r] = v[r];
}
