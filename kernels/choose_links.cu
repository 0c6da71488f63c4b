// choose_links.cu: each node that `asks` chooses its strongest link to a node that `offers`, or -1 if none is strong.
// A link's strength is weight * (own[node] + other[neighbour]). Strong links compete with a pseudo-random bonus that
// is the same from both ends, so that many choices are mutual even where weights are equal or rise steadily.
// Threads: one per row of the CSR Laplacian.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
choose_links(i64 count, i64 first, const int* starts, const int* columns, const double* values, const bool* asks,
             const bool* offers, const double* own, const double* other, double least, int* choice) {
    if (thread_index() >= count) return;
    const i64 row = first + thread_index();
    int chosen = -1;
    double best = 0;
    for (int entry = starts[row]; asks[row] && entry < starts[row + 1]; ++entry) {
        const int column = columns[entry];
        if (column == row || !offers[column]) continue;
        const double strength = -values[entry] * (own[row] + other[column]);
        const u64 hash = ((u64)row + 12345) * ((u64)column + 12345) * 0x9E3779B97F4A7C15ull >> 44;
        const double score = strength * (double)(hash + (1 << 22));
        if (strength > least && score > best) {
            best = score;
            chosen = column;
        }
    }
    choice[row] = chosen;
}
