// boxes.cuh: walking the boxes of a grid (gpuseg/stages/points/grid.py).
// Box 1 holds all points, and box b holds boxes 2b and 2b + 1. Box `leaves + i` holds the i-th run of points.
// Memory: boxes is (2 * leaves, 2, width), the low corner and the high one. An empty box runs from +inf to -inf.
#pragma once
#include "prelude.cuh"

// Rounding keeps order, so no point in the box has a smaller squared distance, as the kernels work it out.
__device__ __forceinline__ double squared_gap(const double* boxes, i64 width, i64 box, const double* point) {
    const double *low = boxes + 2 * box * width, *high = low + width;
    double sum = 0;
    for (i64 axis = 0; axis < width; ++axis) {
        const double gap = fmax(fmax(low[axis] - point[axis], point[axis] - high[axis]), 0.0);
        sum += gap * gap;
    }
    return sum;
}

// The box to visit after this one and all inside it, or 0 once `top` is done.
__device__ __forceinline__ i64 box_after(i64 box, i64 top) {
    while (box != top && box & 1) box >>= 1;
    return box == top ? 0 : box + 1;
}
