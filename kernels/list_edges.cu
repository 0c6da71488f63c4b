// list_edges.cu: writes the edges that mark_edges found, in order of id, between their pixels' roots.
// A weight is the colour distance, or `least` if that is more.
//
// Threads: one per pixel, from pixel `first` on. Each writes only its own rows.
// Memory: planes, steps, keys and marks are as in mark_edges.cu; stops is (count), the running total of its `found`.
//         ends is (edges, 2) and weights is (edges).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
list_edges(i64 count, i64 first, const double* planes, i64 channels, i64 pixels,
           const i64* steps, const int* keys, const int* marks,
           const int* stops, double least, int* ends, double* weights) {
    const i64 item = thread_index(), pixel = first + item;
    if (item >= count) return;
    i64 edge = item ? stops[item - 1] : 0;
    for (int bits = marks[item]; bits; bits &= bits - 1, ++edge) {
        const i64 other = pixel + steps[__ffs(bits) - 1];
        double sum = 0;
        for (i64 channel = 0; channel < channels; ++channel) {
            const double difference = planes[channel * pixels + pixel] - planes[channel * pixels + other];
            sum += difference * difference;
        }
        const int a = keys[pixel], b = keys[other];
        const double weight = sqrt(sum);
        ends[2 * edge] = a < 0 ? ~a : a;
        ends[2 * edge + 1] = b < 0 ? ~b : b;
        weights[edge] = weight < least ? least : weight;
    }
}
