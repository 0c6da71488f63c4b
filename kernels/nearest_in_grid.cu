// nearest_in_grid.cu: the grid's nearest point to each query, and of equally near ones the first by index.
// It goes down to the nearest-looking leaf, and then looks in ever larger boxes beside it.
// Threads: one per query.
// Memory: queries is (count, width); points is (size, width) in the grid's order, and order holds their indices.
#include "boxes.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
nearest_in_grid(i64 count, const double* queries, i64 size, const double* points, i64 width, const int* order,
                const double* boxes, i64 leaves, i64 run, int* indices, double* distances) {
    const i64 query = thread_index();
    if (query >= count) return;
    const double* own = queries + query * width;
    i64 done = 1;
    while (done < leaves) {
        done = 2 * done + (squared_gap(boxes, width, 2 * done + 1, own) < squared_gap(boxes, width, 2 * done, own));
    }
    double least = infinite();
    int best = 0;
    for (i64 top = done; done; top = done ^ 1, done >>= 1) {
        for (i64 box = top; box;) {
            const bool close = squared_gap(boxes, width, box, own) <= least;
            if (close && box < leaves) {
                box *= 2;
                continue;
            }
            const i64 first = (box - leaves) * run;
            for (i64 other = first; close && other < first + run && other < size; ++other) {
                double squared = 0;
                for (i64 axis = 0; axis < width; ++axis) {
                    const double gap = points[other * width + axis] - own[axis];
                    squared += gap * gap;
                }
                if (squared < least || (squared == least && order[other] < best)) least = squared, best = order[other];
            }
            box = box_after(box, top);
        }
    }
    indices[query] = best, distances[query] = sqrt(least);
}
