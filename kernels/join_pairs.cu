// join_pairs.cu: unites the two ends of each edge.
// Threads: one per edge.
// Memory: ends is (count, 2).
#include "union_find.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
join_pairs(i64 count, const int* ends, int* parent) {
    const i64 edge = thread_index();
    if (edge < count) unite(parent, ends[2 * edge], ends[2 * edge + 1]);
}
