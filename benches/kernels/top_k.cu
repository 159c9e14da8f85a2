// The eight largest of each row, kept sorted in registers and then merged across a warp.
extern "C" __global__ void top_k(const float *__restrict__ rows, int *__restrict__ winners, int length) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32, places[8] = {};
    float best[8];
    for (int k = 0; k < 8; k++) best[k] = -INFINITY;
    for (int i = lane; i < length; i += 32) {
        float value = rows[(size_t)row * length + i];
        if (value <= best[7]) continue;
        best[7] = value, places[7] = i;
        for (int k = 7; k > 0; k--) {
            if (best[k] > best[k - 1]) {
                best[k] = best[k - 1], places[k] = places[k - 1];
                best[k - 1] = value, places[k - 1] = i;
            }
        }
    }
    for (int rank = 0; rank < 8; rank++) {
        float top = best[0];
        for (int distance = 16; distance > 0; distance /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, distance));
        if (lane + 1 != __ffs(__ballot_sync(~0u, best[0] == top))) continue;
        winners[row * 8 + rank] = places[0];
        for (int k = 0; k < 7; k++) best[k] = best[k + 1], places[k] = places[k + 1];
        best[7] = -INFINITY;
    }
}
