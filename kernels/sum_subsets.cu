// sum_subsets.cu: multiplies a matrix of bits by a block of vectors, eight bits at a time.
// Threads: one per number of the result, which adds its row's bytes in order.
// Memory: bits is (groups, rows), and a byte names a subset of its group of eight nodes. sums is (groups, 256, width),
// the sum of the vectors over every subset. out is (rows, width). `count` is width times the rows from `first` on.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
sum_subsets(i64 count, i64 first, i64 width, i64 groups, i64 rows, const u8* bits, const double* sums, double* out) {
    if (thread_index() >= count) return;
    const i64 row = first + thread_index() / width, lane = thread_index() % width;
    double sum = 0;
    for (i64 group = 0; group < groups; ++group) sum += sums[(group * 256 + bits[group * rows + row]) * width + lane];
    out[row * width + lane] = sum;
}
