// Smith-Waterman with affine gaps. A warp aligns one pair, four query letters to a lane.
extern "C" __global__ void sequence_alignment(const char *queries, const char *targets, int *scores, int length) {
    int pair = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    int score[4] = {}, gap[4] = {}, best = 0, corner = 0, last = 0, last_gap = 0;
    char letters[4];
    for (int k = 0; k < 4; k++) letters[k] = queries[pair * 128 + lane * 4 + k];
    for (int step = 0; step < length + 31; step++) {
        int above = __shfl_up_sync(~0u, last, 1), across = __shfl_up_sync(~0u, last_gap, 1), column = step - lane;
        if (lane == 0) above = across = 0;
        if (column < 0 || column >= length) continue;
        char letter = targets[(size_t)pair * length + column];
        int diagonal = corner;
        corner = above;
        for (int k = 0; k < 4; k++) {
            gap[k] = max(gap[k] - 1, score[k] - 5);
            across = max(across - 1, above - 5);
            above = max(max(diagonal + (letter == letters[k] ? 2 : -3), 0), max(gap[k], across));
            diagonal = score[k], score[k] = above, best = max(best, above);
        }
        last = above, last_gap = across;
    }
    best = __reduce_max_sync(~0u, best);
    if (lane == 0) scores[pair] = best;
}
