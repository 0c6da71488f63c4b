// join_modes.cu: unites each pixel with those before it along each axis whose modes are close to its own.
// Threads: one per pixel, from pixel `start` on. Neighbours before pixel `floor` are passed over.
// Memory: modes is (pixels, width) as in shift_points.cu, with NaN for a missing pixel's colour; shape is (axes);
//         weights is (width), and turns squared differences into shares of `limit`.
#include "union_find.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
join_modes(i64 count, i64 start, i64 floor, const float* modes, i64 width, const i64* shape, i64 axes,
           const float* weights, double limit, int* parent) {
    if (thread_index() >= count) return;
    const i64 pixel = start + thread_index();
    i64 stride = 1;
    for (i64 axis = axes - 1; axis >= 0; stride *= shape[axis--]) {
        const i64 other = pixel - stride;
        if (other < floor || pixel / stride % shape[axis] == 0) continue;
        float distance = 0;
        for (i64 k = 0; k < width; ++k) {
            const float gap = modes[pixel * width + k] - modes[other * width + k] + (k == axis ? 1.0f : 0.0f);
            distance += gap * gap * weights[k];
        }
        if (distance < limit) unite(parent, (int)pixel, (int)other);
    }
}
