// search_grid.cu: each point's k nearest others. It looks in its own leaf, then in ever larger boxes beside it.
// Threads: one per point, in the grid's order, so that a warp walks much the same boxes.
// Memory: points is (count, width) in the grid's order, and order holds their indices. indices and distances are
// (count, k) in the grid's order too; on entry the distances are infinite.
#include "boxes.cuh"

#ifndef FIXED_width  // the launcher compiles a version for each value of these two arguments
#define FIXED_width 3
#endif
#ifndef FIXED_k
#define FIXED_k 10
#endif
constexpr int WIDTH = FIXED_width, K = FIXED_k;
[[maybe_unused]] constexpr int UNROLLED = K <= 32 ? K : 1;

// The nearest points so far, in order of distance and then of index. A short list stays in registers.
struct List {
    double distances[K];
    int indices[K];

    __device__ __forceinline__ void offer(int index, double distance) {
#pragma unroll UNROLLED
        for (int place = 0; place < K; ++place) {
            const double held = distances[place];
            const int holder = indices[place];
            if (held < distance || (held == distance && holder < index)) continue;
            distances[place] = distance, indices[place] = index;
            distance = held, index = holder;
        }
    }
};

extern "C" __global__ void __launch_bounds__(BLOCK)
search_grid(i64 count, const double* points, i64 width, const int* order, const double* boxes, i64 leaves, i64 run,
            i64 k, int* indices, double* distances) {
    const i64 point = thread_index();
    if (point >= count) return;
    double own[WIDTH], reach = infinite();  // no root of a greater square rounds to the last distance or less
    List list;
    for (int axis = 0; axis < WIDTH; ++axis) own[axis] = points[point * WIDTH + axis];
    for (int place = 0; place < K; ++place) list.distances[place] = infinite(), list.indices[place] = 0;
    for (i64 done = leaves + point / run, top = done; done; top = done ^ 1, done >>= 1) {
        for (i64 box = top; box; box = box_after(box, top)) {
            bool close;
            while ((close = squared_gap(boxes, WIDTH, box, own) <= reach) && box < leaves) box *= 2;
            const i64 first = (box - leaves) * run;
            for (i64 other = first; close && other < first + run && other < count; ++other) {
                double squared = 0;
                for (int axis = 0; axis < WIDTH; ++axis) {
                    const double gap = own[axis] - points[other * WIDTH + axis];
                    squared += gap * gap;
                }
                if (squared > reach || other == point) continue;
                list.offer(order[other], sqrt(squared));
                reach = list.distances[K - 1] * list.distances[K - 1] * (1 + 1e-15) + 1e-300;
            }
        }
    }
    for (int place = 0; place < K; ++place)
        indices[point * K + place] = list.indices[place], distances[point * K + place] = list.distances[place];
}
