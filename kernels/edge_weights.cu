// edge_weights.cu: an edge from each pixel to the pixel `steps[direction]` further on, weighted by colour distance.
// An edge past the last pixel, or to a missing (NaN) one, becomes a loop of infinite weight.
// Threads: one per edge, edge = pixel * directions + direction.
// Memory: planes is (channels, pixels), ends is (count, 2), weights is (count).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
edge_weights(i64 count, const double* planes, i64 channels, i64 pixels, const i64* steps, i64 directions,
             int* ends, double* weights) {
    const i64 edge = thread_index();
    if (edge >= count) return;
    const i64 pixel = edge / directions, other = pixel + steps[edge - pixel * directions];
    double sum = infinite();
    if (other < pixels) {
        sum = 0;
        for (i64 c = 0; c < channels; ++c) {
            const double difference = planes[c * pixels + pixel] - planes[c * pixels + other];
            sum += difference * difference;  // built with --fmad=false, so the CPU twin rounds the same way
        }
    }
    const bool exists = sum < infinite();
    ends[2 * edge] = (int)pixel;
    ends[2 * edge + 1] = (int)(exists ? other : pixel);
    weights[edge] = exists ? sqrt(sum) : infinite();
}
