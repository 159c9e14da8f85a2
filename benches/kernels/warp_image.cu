// A perspective warp of an RGBA image, with bilinear sampling.
__device__ float4 pixel(const uchar4 *image, int x, int y, int side) {
    if (x < 0 || y < 0 || x >= side || y >= side) return {};
    uchar4 p = image[y * side + x];
    return {(float)p.x, (float)p.y, (float)p.z, (float)p.w};
}

__device__ float4 mix(float4 a, float4 b, float t) {
    return {a.x + t * (b.x - a.x), a.y + t * (b.y - a.y), a.z + t * (b.z - a.z), a.w + t * (b.w - a.w)};
}

extern "C" __global__ void warp_image(const uchar4 *image, uchar4 *warped, int side, float shear, float tilt) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= side || y >= side) return;
    float depth = fmaf(tilt, y, 1), u = fmaf(shear, y, x) / depth, v = fmaf(-shear, x, y) / depth;
    int left = floorf(u), top = floorf(v);
    float4 upper = mix(pixel(image, left, top, side), pixel(image, left + 1, top, side), u - left);
    float4 lower = mix(pixel(image, left, top + 1, side), pixel(image, left + 1, top + 1, side), u - left);
    float4 c = mix(upper, lower, v - top);
    warped[y * side + x] = make_uchar4(c.x + 0.5f, c.y + 0.5f, c.z + 0.5f, c.w + 0.5f);
}
