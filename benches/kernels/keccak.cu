// The Keccak permutation's steps on 25 words of 64 bits, with round constants from memory.
typedef unsigned long long Word;
__device__ Word rotate(Word x, int n) { return x << n | x >> (64 - n); }

extern "C" __global__ void keccak(const Word *seeds, const Word *constants, Word *digests, int count) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= count) return;
    Word a[25] = {seeds[id], seeds[id] + 1, 6};
    for (int round = 0; round < 24; round++) {
        Word column[5];
#pragma unroll
        for (int x = 0; x < 5; x++) column[x] = a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20];
#pragma unroll
        for (int i = 0; i < 25; i++) a[i] ^= column[(i + 4) % 5] ^ rotate(column[(i + 1) % 5], 1);
        Word moving = a[1];
#pragma unroll
        for (int t = 0, x = 1, y = 0; t < 24; t++) {
            int next = (2 * x + 3 * y) % 5;
            x = y, y = next;
            Word displaced = a[x + 5 * y];
            a[x + 5 * y] = rotate(moving, (t + 1) * (t + 2) / 2 % 64), moving = displaced;
        }
#pragma unroll
        for (int y = 0; y < 25; y += 5) {
            for (int x = 0; x < 5; x++) column[x] = a[y + x];
            for (int x = 0; x < 5; x++) a[y + x] ^= ~column[(x + 1) % 5] & column[(x + 2) % 5];
        }
        a[0] ^= constants[round];
    }
    digests[id] = a[0] ^ a[1] ^ a[2] ^ a[3];
}
