// trace_runs.cu: counts the outline pixels of the regions from low up to high, by the step that the outline takes there:
// straight, diagonal or half of each. The cases are those of scikit-image's perimeter.
// Threads: one per run. Atomics: integers give one total in any order.
// Memory: starts is (count + 1), in a stack of (height, width) images. outline has those with a margin of one pixel,
// and holds a number for the region at each pixel of an outline, and -1 elsewhere. steps is (all regions, 3).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
trace_runs(i64 count, const i64* starts, const int* region, i64 low, i64 high, i64 height, i64 width,
           const int* outline, i64* steps) {
    const i64 run = thread_index();
    if (run >= count || region[run] < low || region[run] >= high) return;
    const i64 line = starts[run] / width, down = width + 2;
    const int* here = outline + (line + 2 * (line / height) + 1) * down + starts[run] % width + 1;
    u64 found[3] = {};
    for (i64 left = starts[run + 1] - starts[run]; left > 0; --left, ++here) {
        if (*here < 0) continue;
        const auto same = [here](i64 offset) { return (int)(here[offset] == *here); };
        const int sides = same(-down) + same(-1) + same(1) + same(down);
        const int corners = same(-down - 1) + same(-down + 1) + same(down - 1) + same(down + 1);
        found[0] += (sides == 2 || sides == 3) && corners <= 2;
        found[1] += (sides == 0 && corners == 2) || (sides == 1 && corners == 3);
        found[2] += sides == 1 && (corners == 1 || corners == 2);
    }
    for (int step = 0; step < 3; ++step)
        if (found[step]) atomicAdd((u64*)steps + 3 * (i64)region[run] + step, found[step]);
}
