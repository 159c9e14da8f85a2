// A bytecode interpreter for circuits: the baseline that needs no compiler.
//
// A block simulates ROW words of patterns. Its wires live in slots of ROW words, in shared memory or
// in a piece of global memory. The program is a list of bundles of independent operations, and each
// operation of a bundle has its own few threads, so even a large state leaves the chip busy.
//
// TABLES lists the program's truth tables as X(table), since LOP3 takes its table as an immediate.

typedef unsigned u32;

enum { LOAD = 256, STORE = 257 };

// x: sources a and b. y: source c and the result. z: a table, LOAD or STORE. w: the buffer's row.
typedef uint4 Operation;

template <int WORDS> struct alignas(4 * WORDS) Words { u32 word[WORDS]; };

template <int TABLE, int WORDS>
__device__ Words<WORDS> lookup(Words<WORDS> a, Words<WORDS> b, Words<WORDS> c) {
    for (int i = 0; i < WORDS; i++)
        asm("lop3.b32 %0, %0, %1, %2, %3;" : "+r"(a.word[i]) : "r"(b.word[i]), "r"(c.word[i]), "n"(TABLE));
    return a;
}

__device__ u32 choose(u32 which, u32 set, u32 clear) { return (which & set) | (~which & clear); }

// Seven instructions a word instead of one, but no branch on which a warp's threads could part.
template <int WORDS>
__device__ Words<WORDS> lookup(u32 table, Words<WORDS> a, Words<WORDS> b, Words<WORDS> c) {
    u32 rows[8];
    for (int row = 0; row < 8; row++) rows[row] = (int)(table << (31 - row)) >> 31;
    for (int i = 0; i < WORDS; i++) {
        u32 pairs[4];
        for (int j = 0; j < 4; j++) pairs[j] = choose(c.word[i], rows[2 * j + 1], rows[2 * j]);
        a.word[i] = choose(a.word[i], choose(b.word[i], pairs[3], pairs[2]), choose(b.word[i], pairs[1], pairs[0]));
    }
    return a;
}

template <int ROW, bool IN_SHARED, bool BRANCHES>
__device__ void interpret(const u32* in, u32* out, u32 columns, const Operation* program, u32 bundles,
                          uint4* scratch, u32 slots) {
    constexpr int WORDS = ROW < 4 ? ROW : 4, LANES = ROW / WORDS;
    typedef Words<WORDS> Value;
    extern __shared__ uint4 shared[];
    const u32 lane = threadIdx.x % LANES, width = blockDim.x / LANES;
    Value* state = lane + (IN_SHARED ? (Value*)shared : (Value*)scratch + (size_t)blockIdx.x * slots * LANES);
    const size_t column = blockIdx.x * ROW + lane * WORDS;

    // The program ends with spare bundles, so that it can be fetched two ahead.
    program += threadIdx.x / LANES;
    Operation next = __ldg(program), after = __ldg(program += width);
#pragma unroll 2
    for (u32 bundle = 0; bundle < bundles; bundle++) {
        const Operation op = next;
        next = after;
        after = __ldg(program += width);
        const Value a = state[(op.x & 0xffff) * LANES], b = state[(op.x >> 16) * LANES],
                    c = state[(op.y & 0xffff) * LANES];
        Value* result = state + (op.y >> 16) * LANES;
        if (!BRANCHES && op.z < LOAD) *result = lookup(op.z, a, b, c);
        else switch (op.z) {
#define X(TABLE) case TABLE: if (BRANCHES) *result = lookup<TABLE>(a, b, c); break;
            TABLES
            case LOAD: *result = *(const Value*)(in + (size_t)op.w * columns + column); break;
            case STORE: *(Value*)(out + (size_t)op.w * columns + column) = a; break;
        }
        if (width > 1) __syncthreads();
    }
}

#define KERNEL(NAME, ROW, IN_SHARED, BRANCHES)                                                     \
    extern "C" __global__ void __launch_bounds__(1024)                                             \
        NAME(const u32* in, u32* out, u32 columns, const Operation* program, u32 bundles,          \
             uint4* scratch, u32 slots) {                                                          \
        interpret<ROW, IN_SHARED, BRANCHES>(in, out, columns, program, bundles, scratch, slots);   \
    }
#define KERNELS(NAME, ROW, IN_SHARED) \
    KERNEL(switch_##NAME, ROW, IN_SHARED, true) KERNEL(select_##NAME, ROW, IN_SHARED, false)

KERNELS(shared_1, 1, true)
KERNELS(shared_2, 2, true)
KERNELS(shared_4, 4, true)
KERNELS(shared_8, 8, true)
KERNELS(shared_16, 16, true)
KERNELS(shared_32, 32, true)
KERNELS(shared_64, 64, true)
KERNELS(global_32, 32, false)
KERNELS(global_512, 512, false)
