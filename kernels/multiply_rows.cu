// multiply_rows.cu: writes, or adds to `out`, the product of a CSR matrix and a block of vectors.
// Threads: one per number of the result. Each adds in stored order, which cuSPARSE does not promise.
// Memory: x and out have `width` columns. `count` is width times the rows from `first` on.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
multiply_rows(i64 count, i64 first, i64 width, const int* starts, const int* columns, const double* values,
              const double* x, int add, double* out) {
    if (thread_index() >= count) return;
    const i64 row = first + thread_index() / width, lane = thread_index() % width;
    double sum = add ? out[row * width + lane] : 0.0;
    for (int entry = starts[row]; entry < starts[row + 1]; ++entry) {
        sum += values[entry] * x[columns[entry] * width + lane];
    }
    out[row * width + lane] = sum;
}
