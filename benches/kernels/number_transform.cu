// Butterflies modulo the prime 2^64 - 2^32 + 1, as zero-knowledge provers use.
typedef unsigned long long Word;
constexpr Word PRIME = 0xffffffff00000001, EXCESS = 0xffffffff;

__device__ Word subtract(Word a, Word b) { return a - b + (a < b ? PRIME : 0); }
__device__ Word add(Word a, Word b) { return subtract(a, PRIME - b); }
__device__ Word multiply(Word a, Word b) {
    Word high = __umul64hi(a, b), low = a * b;
    Word reduced = low - (high >> 32) - (low < high >> 32 ? EXCESS : 0), middle = (high & EXCESS) * EXCESS;
    reduced += middle;
    reduced += reduced < middle ? EXCESS : 0;
    return reduced >= PRIME ? reduced - PRIME : reduced;
}

extern "C" __global__ void number_transform(const Word *input, const Word *roots, Word *output) {
    __shared__ Word values[512];
    unsigned t = threadIdx.x;
    for (unsigned i = t; i < 512; i += 256) values[__brev(i) >> 23] = input[blockIdx.x * 512 + i] % PRIME;
    for (unsigned half = 1; half < 512; half *= 2) {
        __syncthreads();
        unsigned k = t % half, at = (t - k) * 2 + k;
        Word even = values[at], odd = multiply(values[at + half], roots[half + k]);
        values[at] = add(even, odd), values[at + half] = subtract(even, odd);
    }
    __syncthreads();
    for (unsigned i = t; i < 512; i += 256) output[blockIdx.x * 512 + i] = values[i];
}
