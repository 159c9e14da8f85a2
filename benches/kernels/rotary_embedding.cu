// Rotary position embedding of half-precision heads, with indices taken apart by division.
#include <cuda_fp16.h>

extern "C" __global__ void rotary_embedding(const __half *input, const int *positions, __half *output, int tokens, int heads,
                                            int width) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, half = width / 2;
    int pair = i % half, head = i / half % heads, token = i / half / heads;
    if (token >= tokens) return;
    float sine, cosine;
    sincosf(positions[token] * exp2f(-13.2877f * pair / half), &sine, &cosine);
    size_t at = ((size_t)token * heads + head) * width + pair;
    float a = input[at], b = input[at + half];
    output[at] = a * cosine - b * sine, output[at + half] = a * sine + b * cosine;
}
