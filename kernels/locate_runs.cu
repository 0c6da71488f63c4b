// locate_runs.cu: adds each run's area, box and moments to its region's row, if that is from low up to high.
// Threads: one per run. Atomics: integers give one result in any order, and may wrap around.
// Memory: starts is (count + 1), in a stack of (depth, height, width) boxes whose corner is (front, top, 0).
// sums is (all regions, columns), and starts as zeros. A row has the area; then for each of the first `axes` of x, y
// and z, the sum, FAR minus the least, and the greatest plus 1; then any of the sums of xx, xy, yy, xz, yz and zz.
#include "prelude.cuh"

constexpr i64 FAR = 1LL << 40;

extern "C" __global__ void __launch_bounds__(BLOCK)
locate_runs(i64 count, const i64* starts, const int* region, i64 low, i64 high, i64 depth, i64 height, i64 width,
            i64 front, i64 top, i64 axes, i64 columns, i64* sums) {
    const i64 run = thread_index();
    if (run >= count || region[run] < low || region[run] >= high) return;
    const u64 length = starts[run + 1] - starts[run], line = starts[run] / width;
    const u64 first[] = {(u64)(starts[run] % width), top + line % height, front + line / height % depth};
    const u64 steps = length * (length - 1) / 2;
    const u64 total[] = {first[0] * length + steps, first[1] * length, first[2] * length};
    u64* row = (u64*)sums + region[run] * columns;
    atomicAdd(row, length);
    for (int axis = 0; axis < axes; ++axis) {
        atomicAdd(row + 1 + 3 * axis, total[axis]);
        atomicMax(row + 2 + 3 * axis, FAR - first[axis]);
        atomicMax(row + 3 + 3 * axis, first[axis] + (axis == 0 ? length : 1));
    }
    if (columns <= 1 + 3 * axes) return;
    row += 1 + 3 * axes;
    atomicAdd(row++, first[0] * (total[0] + steps) + steps * (2 * length - 1) / 3);
    for (int axis = 1; axis < axes; ++axis)
        for (int other = 0; other <= axis; ++other) atomicAdd(row++, first[axis] * total[other]);
}
