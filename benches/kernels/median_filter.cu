// A 5 by 5 median of bytes, by forgetting extremes, with clamped edges.
__device__ void order(int &a, int &b) {
    int least = min(a, b);
    b = max(a, b), a = least;
}

extern "C" __global__ void median_filter(const unsigned char *image, unsigned char *filtered, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, v[25];
    if (x >= width || y >= height) return;
#pragma unroll
    for (int i = 0; i < 25; i++)
        v[i] = image[min(max(y + i / 5 - 2, 0), height - 1) * width + min(max(x + i % 5 - 2, 0), width - 1)];
#pragma unroll
    for (int first = 0; first < 12; first++) {
#pragma unroll
        for (int i = first + 1; i < 14; i++) order(v[first], v[i]);
#pragma unroll
        for (int i = first + 1; i < 13; i++) order(v[i], v[13]);
        if (first < 11) v[13] = v[14 + first];
    }
    filtered[y * width + x] = v[12];
}
