// hold_regions.cu: makes the region of each listed node wait, by giving its root a negative size.
// Threads: one per listed node. Threads that reach the same root all store the same value.
#include "union_find.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
hold_regions(i64 count, const int* nodes, int* parent, int* size) {
    const i64 item = thread_index();
    if (item >= count) return;
    const int root = find_root(parent, nodes[item]);
    size[root] = -abs(size[root]);
}
