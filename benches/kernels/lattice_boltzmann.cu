// One step of a D2Q9 lattice Boltzmann fluid on a torus, with solid cells that bounce back.
extern "C" __global__ void lattice_boltzmann(const float *from, const unsigned char *solid, float *to, int width, int height) {
    const int dx[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, dy[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    const int opposite[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    if (x >= width) return;
    size_t cells = (size_t)width * height, here = (size_t)y * width + x;
    float f[9], density = 0, u = 0, v = 0;
#pragma unroll
    for (int q = 0; q < 9; q++) {
        f[q] = from[q * cells + (size_t)((y - dy[q] + height) % height) * width + (x - dx[q] + width) % width];
        density += f[q], u += dx[q] * f[q], v += dy[q] * f[q];
    }
    u /= density, v /= density;
#pragma unroll
    for (int q = 0; q < 9; q++) {
        float along = 3 * (dx[q] * u + dy[q] * v), weight = q == 0 ? 4.f / 9 : q < 5 ? 1.f / 9 : 1.f / 36;
        float rest = weight * density * (1 + along + 0.5f * along * along - 1.5f * (u * u + v * v));
        to[q * cells + here] = solid[here] == 0 ? f[opposite[q]] : f[q] + 1.7f * (rest - f[q]);
    }
}
