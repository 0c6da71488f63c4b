// live_roots.cu: each node's root, or its complement if the region can no longer cause a merge.
// A region can if it accepts an edge of weight `lowest`, or, given a min_size, if it is smaller than that.
//
// Threads: one per node, from node `first` on.
// Memory: parent, size and limit are (nodes), as in stages/merging/forest.py, with no region waiting; keys is (nodes).
#include "union_find.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
live_roots(i64 count, i64 first, int* parent, const int* size, const double* limit,
           double lowest, i64 min_size, int* keys) {
    if (thread_index() >= count) return;
    const int node = (int)(first + thread_index()), root = find_root(parent, node);
    keys[node] = (min_size ? size[root] < min_size : lowest <= limit[root]) ? root : ~root;
}
