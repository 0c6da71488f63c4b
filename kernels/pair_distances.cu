// pair_distances.cu: the Euclidean distance between the points at the two ends of each edge.
// Threads: one per edge.
// Memory: ends is (count, 2), points is (nodes, width), distances is (count).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
pair_distances(i64 count, const int* ends, const double* points, i64 width, double* distances) {
    const i64 edge = thread_index();
    if (edge >= count) return;
    const double *a = points + ends[2 * edge] * width, *b = points + ends[2 * edge + 1] * width;
    double sum = 0;
    for (i64 k = 0; k < width; ++k) sum += (a[k] - b[k]) * (a[k] - b[k]);
    distances[edge] = sqrt(sum);
}
