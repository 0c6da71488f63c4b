// list_links.cu: writes each pixel's row of a CSR matrix, from planes of weights in which 0 is no link.
// Threads: one per pixel, from `first` on. Each writes only its own row, which begins at starts[pixel].
// Memory: weights is (planes, pixels). A link of plane i leads steps[i] further in raster order.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
list_links(i64 count, i64 first, const double* weights, i64 planes, i64 pixels, const int* steps, const int* starts,
           int* columns, double* values) {
    if (thread_index() >= count) return;
    const i64 pixel = first + thread_index();
    int entry = starts[pixel];
    for (i64 plane = 0; plane < planes; ++plane) {
        const double weight = weights[plane * pixels + pixel];
        if (weight != 0) {
            columns[entry] = (int)(pixel + steps[plane]);
            values[entry++] = weight;
        }
    }
}
