// search_grid.cu: each point's k nearest others. It looks in its own leaf, then in ever larger boxes beside it.
// Threads: one per point, in the grid's order, so that a warp walks much the same boxes.
// Memory: points is (count, width) in the grid's order, and order holds their indices. indices and distances are
// (count, k) in the grid's order too; on entry the distances are infinite.
#include "boxes.cuh"
#include "nearest.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
search_grid(i64 count, const double* points, i64 width, const int* order, const double* boxes, i64 leaves, i64 run,
            i64 k, int* indices, double* distances) {
    const i64 point = thread_index();
    if (point >= count) return;
    double worst = infinite();
    for (i64 done = leaves + point / run, top = done;; top = done ^ 1, done >>= 1) {
        for (i64 box = top; box;) {
            const bool close = sqrt(squared_gap(boxes, width, box, points + point * width)) <= worst;
            if (close && box < leaves) {
                box *= 2;
                continue;
            }
            const i64 first = (box - leaves) * run;
            for (i64 other = first; close && other < first + run && other < count; ++other) {
                const double distance = distance_between(points, width, point, other);
                if (distance > worst || other == point) continue;
                offer(indices, distances, point * k, k, order[other], distance);
                worst = distances[point * k + k - 1];
            }
            box = box_after(box, top);
        }
        if (done == 1) return;
    }
}
