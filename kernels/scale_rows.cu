// scale_rows.cu: multiplies each row of a block of vectors by its own scale, and by a common factor.
// Threads: one per number.
// Memory: x and out are (count / width, width), and may be one array.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
scale_rows(i64 count, i64 width, double factor, const double* scale, const double* x, double* out) {
    const i64 item = thread_index();
    if (item < count) out[item] = factor * scale[item / width] * x[item];
}
