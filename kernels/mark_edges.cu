// mark_edges.cu: finds the grid edges that may merge two regions, and whose squared weight is in [low, high).
// Both regions must be live, or with `either`, one of them. An edge to a missing (NaN) pixel is in no range.
//
// Threads: one per pixel, from pixel `first` on.
// Memory: planes is (channels, pixels); steps is (directions); keys is (pixels), from live_roots.
//         reach is (pixels), with a bit for each direction that stays on the grid.
//         marks is (count), with a bit for each edge found; found is (count), their number.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
mark_edges(i64 count, i64 first, const double* planes, i64 channels, i64 pixels,
           const i64* steps, const int* keys, i64 directions, const int* reach, i64 either,
           double low, double high, int* marks, int* found) {
    const i64 item = thread_index(), pixel = first + item;
    if (item >= count) return;
    const int a = keys[pixel], inside = reach[pixel];
    int bits = 0, total = 0;
    for (int direction = 0; direction < directions; ++direction) {
        if (!(inside >> direction & 1)) continue;
        const i64 other = pixel + steps[direction];
        const int b = keys[other];
        if (a == b || (either ? a & b : a | b) < 0) continue;
        double sum = 0;
        for (i64 channel = 0; channel < channels; ++channel) {
            const double difference = planes[channel * pixels + pixel] - planes[channel * pixels + other];
            sum += difference * difference;
        }
        if (low <= sum && sum < high) bits |= 1 << direction, ++total;
    }
    marks[item] = bits;
    found[item] = total;
}
