// label_nodes.cu: gives each node its root's region number, and each region the least `place` of its nodes.
// Threads: one per node.
// Memory: on entry `region` holds the roots' numbers, which stay, and `first` holds the largest int.
#include "union_find.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
label_nodes(i64 count, int* parent, const int* place, int* region, int* first) {
    const i64 node = thread_index();
    if (node >= count) return;
    const int root = find_root(parent, (int)node), number = region[root];
    if (root != node) region[node] = number;
    // Atomic: a region's nodes race for its first place. The plain read spares most of them the atomic.
    if (place[node] < first[number]) atomicMin(&first[number], place[node]);
}
