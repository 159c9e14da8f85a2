// Counts the points of an implicit k-d tree that lie near each query, with a stack of its own.
extern "C" __global__ void tree_search(const int4 *nodes, const int4 *queries, int *found, int node_count, int query_count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= query_count) return;
    int4 query = queries[i];
    int stack[32], depth = 0, hits = 0;
    stack[depth++] = 1;
    while (depth > 0) {
        int at = stack[--depth];
        while (at < node_count) {
            int4 node = nodes[at];
            int x = query.x - node.x, y = query.y - node.y, z = query.z - node.z;
            hits += x * x + y * y + z * z < 90000;
            int axis = (31 - __clz(at)) % 3, side = axis == 0 ? x : axis == 1 ? y : z;
            if (abs(side) < 150) stack[depth++] = 2 * at + (side <= 0);
            at = 2 * at + (side > 0);
        }
    }
    found[i] = hits;
}
