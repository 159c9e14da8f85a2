// The 8 by 8 transform and quantisation of JPEG, a row and then a column to a thread.
__device__ void transform(int (&v)[8]) {
    const int cosine[9] = {256, 251, 237, 213, 181, 142, 98, 50, 0};
    int out[8];
#pragma unroll
    for (int k = 0; k < 8; k++) {
        int sum = 128;
#pragma unroll
        for (int n = 0; n < 4; n++) {
            int angle = (2 * n + 1) * k % 32, folded = angle > 16 ? 32 - angle : angle;
            sum += (k % 2 ? v[n] - v[7 - n] : v[n] + v[7 - n]) * (folded > 8 ? -cosine[16 - folded] : cosine[folded]);
        }
        out[k] = sum >> 8;
    }
    for (int k = 0; k < 8; k++) v[k] = out[k];
}

extern "C" __global__ void cosine_transform(const uint2 *pixels, const short *steps, short *coefficients) {
    __shared__ short tiles[32][8][10];
    int tile = threadIdx.x / 8, line = threadIdx.x % 8, v[8];
    uint2 row = pixels[blockIdx.x * 256 + threadIdx.x];
    for (int i = 0; i < 8; i++) v[i] = ((i < 4 ? row.x : row.y) >> i % 4 * 8 & 255) - 128;
    transform(v);
    for (int i = 0; i < 8; i++) tiles[tile][line][i] = v[i];
    __syncwarp();
    for (int i = 0; i < 8; i++) v[i] = tiles[tile][i][line];
    transform(v);
    for (int i = 0; i < 8; i++) coefficients[(blockIdx.x * 32 + tile) * 64 + i * 8 + line] = v[i] / steps[i * 8 + line];
}
