// The probe side of a hash join: 64-bit keys, a table of any size, and linear probing.
typedef unsigned long long Key;

extern "C" __global__ void hash_probe(const Key *table, const Key *keys, int *matches, int slots, int count) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        Key key = keys[i], hash = (key + i) * 0x9e3779b97f4a7c15;
        hash = (hash ^ hash >> 31) * 0xbf58476d1ce4e5b9;
        int slot = (hash ^ hash >> 29) % slots, found = 0;
        for (Key held; (held = table[slot]) != 0; slot = (slot + 1) % slots) found += held == key;
        matches[i] = found;
    }
}
