// Marches rays through a field of blended spheres and boxes, and shades what they hit.
__device__ __noinline__ float shade(float slope, float depth) { return __powf(fmaxf(slope, 0.1f), 2.2f) * __expf(-0.1f * depth); }

__device__ float clearance(float x, float y, float z) {
    x = fabsf(x - 4 * rintf(x / 4)), z = fabsf(z - 4 * rintf(z / 4));
    float sphere = norm3df(x, y, z) - 1, box = fmaxf(fmaxf(x, z) - 0.5f, fabsf(y + 1) - 1);
    float blend = __saturatef(0.5f + (box - sphere));
    return fminf(box + blend * (sphere - box) - 0.5f * blend * (1 - blend), y + 2);
}

extern "C" __global__ void ray_march(float *image, int side, int steps) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= side || row >= side) return;
    float x = (float)column / side - 0.5f, y = -0.4f - (float)row / side, z = rnorm3df(x, y, 1), depth = 0;
    x *= z, y *= z;
    for (int step = 0; step < steps; step++) {
        float room = clearance(x * depth, 3 + y * depth, z * depth);
        depth += room;
        if (room < 1e-4f) break;
    }
    image[row * side + column] = shade(10 * clearance(x * depth, 3.1f + y * depth, z * depth), depth);
}
