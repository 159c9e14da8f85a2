#include "parts.h"

__constant__ int bonus[2] = {11, 22};

__device__ int archived(int x) { return x + 10 + counter + bonus[x % 2]; }
