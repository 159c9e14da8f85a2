// Copies a tensor with its axes reversed. Shape and rank are known only at run time, and indices are wide.
extern "C" __global__ void permute_tensor(const float *input, float *output, int rank, int a, int b, int c, int d) {
    const long long sizes[4] = {a, b, c, d};
    long long count = (long long)a * b * c * d;
    for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        long long rest = i, offset = 0;
#pragma unroll
        for (int axis = 0; axis < 4; axis++) {
            if (axis == rank) break;
            offset = offset * sizes[axis] + rest % sizes[axis];
            rest /= sizes[axis];
        }
        output[i] = input[offset];
    }
}
