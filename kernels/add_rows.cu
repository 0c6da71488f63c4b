// add_rows.cu: adds each row of a table of integers to its group's row of sums.
// Threads: one per number.
// Memory: group is (count / width), rows is (count / width, width), sums is (groups, width).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
add_rows(i64 count, i64 width, const int* group, const i64* rows, i64* sums) {
    const i64 item = thread_index();
    if (item >= count) return;
    // Atomic: integers give one total in any order.
    atomicAdd((u64*)&sums[group[item / width] * width + item % width], (u64)rows[item]);
}
