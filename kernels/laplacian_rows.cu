// laplacian_rows.cu: with A = Laplacian + diag(extra), writes A x (mode 0), the residual b - A x (mode 1), or the
// Jacobi step x + damping * step * (b - A x) (mode 2). It adds up weight * (x[row] - x[column]), so that a faint link
// is not lost in the rounding of a heavy diagonal.
// Threads: one per number of the result, so a warp reads whole rows of x. Each adds in stored order.
// Memory: x, b and out are (nodes, width), and out is not x. `count` is width times the rows from `first` on.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
laplacian_rows(i64 count, i64 first, i64 width, const int* starts, const int* columns, const double* values,
               const double* extra, const double* x, int mode, const double* b, const double* step, double damping,
               double* out) {
    if (thread_index() >= count) return;
    const i64 row = first + thread_index() / width, lane = thread_index() % width, here = row * width + lane;
    const double mine = x[here];
    double sum = extra[row] * mine;
    for (int entry = starts[row]; entry < starts[row + 1]; ++entry) {
        sum += values[entry] * (x[columns[entry] * width + lane] - mine);
    }
    if (mode > 0) sum = b[here] - sum;
    out[here] = mode > 1 ? mine + damping * step[row] * sum : sum;
}
