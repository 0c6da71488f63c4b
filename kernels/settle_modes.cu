// settle_modes.cu: keeps a mode unless a better one within the radius is kept.
// Threads: one per mode, best first. A mode stays OPEN, for another launch, while a better one near it is.
//          A state changes once, to its final value, so a stale read only delays a decision.
// Memory: place is each mode's row in points, and order is its inverse. state is by mode.
#include "boxes.cuh"
#include "nearest.cuh"

constexpr int OPEN = 0;
constexpr int KEPT = 1;
constexpr int DROPPED = 2;

extern "C" __global__ void __launch_bounds__(BLOCK)
settle_modes(i64 count, const double* points, i64 width, const int* order, const double* boxes, i64 leaves, i64 run,
             const int* place, double radius, int* state) {
    const i64 mode = thread_index();
    if (mode >= count || state[mode] != OPEN) return;
    const i64 point = place[mode];
    int verdict = KEPT;
    for (i64 box = 1; box && verdict != DROPPED;) {
        const bool close = sqrt(squared_gap(boxes, width, box, points + point * width)) <= radius;
        if (close && box < leaves) {
            box *= 2;
            continue;
        }
        const i64 first = (box - leaves) * run;
        for (i64 other = first; close && other < first + run && other < count && verdict != DROPPED; ++other) {
            const int rival = order[other] < mode ? state[order[other]] : DROPPED;
            if (rival == DROPPED || distance_between(points, width, point, other) > radius) continue;
            verdict = rival == KEPT ? DROPPED : OPEN;
        }
        box = box_after(box, 1);
    }
    state[mode] = verdict;
}
