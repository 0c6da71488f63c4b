// join_linked.cu: joins the two ends of every nonzero entry of a symmetric CSR matrix.
// Threads: one per row. Which node of a piece ends as its root depends on their timing; the pieces do not.
// Memory: on entry each node is its own parent.
#include "union_find.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
join_linked(i64 count, const int* starts, const int* columns, const double* values, int* parent) {
    const i64 row = thread_index();
    if (row >= count) return;
    for (int entry = starts[row]; entry < starts[row + 1]; ++entry) {
        if (columns[entry] < row && values[entry] != 0) unite(parent, (int)row, columns[entry]);
    }
}
