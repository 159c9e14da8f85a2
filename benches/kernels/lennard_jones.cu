// Molecular forces over neighbour lists, with periodic images and a cut-off.
extern "C" __global__ void lennard_jones(const float4 *__restrict__ position, const int *__restrict__ neighbours,
                                         const int *__restrict__ counts, float4 *force, int atoms, float box) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= atoms) return;
    float4 own = position[i], sum = {};
    for (int k = 0; k < counts[i]; k++) {
        float4 other = position[(i + neighbours[k * atoms + i]) % atoms];
        float x = own.x - other.x, y = own.y - other.y, z = own.z - other.z;
        x -= box * rintf(x / box), y -= box * rintf(y / box), z -= box * rintf(z / box);
        float square = x * x + y * y + z * z + 1;
        if (square < 9) {
            float inverse = 1 / square, sixth = inverse * inverse * inverse;
            float scale = 24 * inverse * sixth * (2 * sixth - 1) * (9 - square);
            sum.x += x * scale, sum.y += y * scale, sum.z += z * scale, sum.w += 4 * sixth * (sixth - 1) * (9 - square);
        }
    }
    force[i] = sum;
}
