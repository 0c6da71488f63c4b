// sum_windows.cu: adds up and counts the points within a radius of each centre.
// Threads: a warp per centre and part of the boxes, so count is WARP * parts * centres. `parts` is a power of two, at
//          most `leaves`. The lanes walk the boxes together, and share out a leaf that the window's edge crosses.
// Memory: centres is (centres, width). runs is (leaves in use, width, RUN) coordinates, filled up with NaN, and whole
//         is the same in fixed point. totals is (2 * leaves, width + 1): each box's sum of whole, then its count.
//         sums is (centres, width + 1), likewise, and 0 on entry. Sums are of integers, and may wrap.
#include "boxes.cuh"

#ifndef FIXED_width  // the launcher compiles a version for each value of this argument
#define FIXED_width 3
#endif
constexpr int WIDTH = FIXED_width;
constexpr int RUN = 64;

extern "C" __global__ void __launch_bounds__(BLOCK)
sum_windows(i64 count, const double* centres, i64 width, double squared_radius, const double* runs, const u64* whole,
            const double* boxes, const u64* totals, i64 leaves, i64 parts, u64* sums) {
    if (thread_index() >= count) return;
    const i64 window = thread_index() / WARP / parts, top = parts + thread_index() / WARP % parts;
    const int lane = threadIdx.x % WARP;
    double centre[WIDTH];
    u64 sum[WIDTH + 1] = {};
    for (int axis = 0; axis < WIDTH; ++axis) centre[axis] = centres[window * width + axis];
    for (i64 box = top; box;) {
        double least = 0, most = 0;
        for (int axis = 0; axis < WIDTH; ++axis) {
            const double below = boxes[2 * box * WIDTH + axis] - centre[axis];
            const double above = centre[axis] - boxes[(2 * box + 1) * WIDTH + axis];
            const double gap = fmax(fmax(below, above), 0.0), span = fmin(below, above);
            least += gap * gap, most += span * span;
        }
        if (most <= squared_radius) {
            for (int axis = 0; axis <= WIDTH; ++axis) sum[axis] += lane ? 0 : totals[box * (WIDTH + 1) + axis];
        } else if (least <= squared_radius && box < leaves) {
            box *= 2;
            continue;
        } else if (least <= squared_radius) {
            for (int place = lane; place < RUN; place += WARP) {
                const i64 start = (box - leaves) * WIDTH * RUN + place;
                double squared = 0;
                for (int axis = 0; axis < WIDTH; ++axis) {
                    const double gap = runs[start + axis * RUN] - centre[axis];
                    squared += gap * gap;
                }
                if (!(squared <= squared_radius)) continue;
                for (int axis = 0; axis < WIDTH; ++axis) sum[axis] += whole[start + axis * RUN];
                ++sum[WIDTH];
            }
        }
        box = box_after(box, top);
    }
    if (!__any_sync(ALL_LANES, sum[WIDTH] != 0)) return;
    for (int axis = 0; axis <= WIDTH; ++axis) {
        for (int step = WARP / 2; step; step /= 2) sum[axis] += __shfl_xor_sync(ALL_LANES, sum[axis], step);
        // Atomic: integers give one total in any order.
        if (lane == 0) atomicAdd(&sums[window * (WIDTH + 1) + axis], sum[axis]);
    }
}
