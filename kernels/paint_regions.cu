// paint_regions.cu: gives each pixel its region's entry of a table.
// Threads: one per pixel.
// Memory: region and out are (count).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
paint_regions(i64 count, const int* region, const int* table, int* out) {
    const i64 pixel = thread_index();
    if (pixel < count) out[pixel] = table[region[pixel]];
}
