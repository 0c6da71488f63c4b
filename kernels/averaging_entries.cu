// averaging_entries.cu: the entries of a matrix that moves each node `share` of the way to the weighted mean of its
// neighbours across links heavier than least[node]. It has the Laplacian's pattern, and its rows add up to 1.
// Threads: one per row of the CSR Laplacian, which must store its diagonal.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
averaging_entries(i64 count, i64 first, const int* starts, const int* columns, const double* values,
                  const double* least, double share, double* out) {
    if (thread_index() >= count) return;
    const i64 row = first + thread_index();
    double total = 0;
    for (int entry = starts[row]; entry < starts[row + 1]; ++entry) {
        out[entry] = columns[entry] != row && -values[entry] > least[row] ? -values[entry] : 0.0;
        total += out[entry];
    }
    const double scale = total > 0 ? share / total : 0.0, kept = total > 0 ? 1 - share : 1.0;
    for (int entry = starts[row]; entry < starts[row + 1]; ++entry) {
        out[entry] = columns[entry] == row ? kept : out[entry] * scale;
    }
}
