// Runs a finite automaton over each thread's stretch of text, with its table in shared memory.
extern "C" __global__ void automaton(const unsigned char *moves, const unsigned char *text, int *accepted, int length) {
    __shared__ unsigned char table[64][128];
    for (int i = threadIdx.x; i < sizeof table; i += blockDim.x) table[i / 128][i % 128] = moves[i];
    __syncthreads();
    int id = blockIdx.x * blockDim.x + threadIdx.x, state = 0, matches = 0;
    const unsigned char *end = text + (size_t)(id + 1) * length;
    for (const unsigned char *at = end - length; at < end; at++) {
        unsigned char letter = *at;
        if (letter == '\\' && at + 1 < end) letter = *++at;
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
        state = letter < 128 ? table[state][letter] : 0;
        matches += state >= 60;
    }
    accepted[id] = matches;
}
