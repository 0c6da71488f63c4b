// squared_slope.cu: the squared length of the gradient, by central differences that repeat the border's values.
// Threads: one per element.
// Memory: source and out are (planes, depth, rows, cols), C order. An image has a depth of 1.
#include "prelude.cuh"

__device__ __forceinline__ float rise(const float* here, i64 at, i64 length, i64 stride) {
    return here[at + 1 < length ? stride : 0] - here[at > 0 ? -stride : 0];
}

extern "C" __global__ void __launch_bounds__(BLOCK)
squared_slope(i64 count, const float* source, i64 depth, i64 rows, i64 cols, float* out) {
    const i64 element = thread_index();
    if (element >= count) return;
    const i64 line = element / cols;
    const float* here = source + element;
    const float dx = rise(here, element - line * cols, cols, 1), dy = rise(here, line % rows, rows, cols);
    const float dz = rise(here, line / rows % depth, depth, rows * cols);
    out[element] = (dz * dz + dy * dy + dx * dx) * 0.25f;
}
