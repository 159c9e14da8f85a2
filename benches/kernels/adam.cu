// An Adam step with bfloat16 gradients, weight decay and clipping.
#include <cuda_bf16.h>

extern "C" __global__ void adam(const __nv_bfloat16 *gradients, float *weights, float *means, float *variances, int count,
                                int step, float rate) {
    float first = 1 - powf(0.9f, step), second = 1 - powf(0.999f, step);
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        float gradient = fminf(fmaxf(__bfloat162float(gradients[i]), -1), 1);
        if (!isfinite(gradient)) continue;
        float mean = means[i] = 0.9f * means[i] + 0.1f * gradient;
        float variance = variances[i] = 0.999f * variances[i] + 0.001f * gradient * gradient;
        weights[i] -= rate * (mean / first / (sqrtf(variance / second) + 1e-8f) + 0.01f * weights[i]);
    }
}
