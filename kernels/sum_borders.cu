// sum_borders.cu: adds up the cues of every level along each border.
// Threads: one per crossing, which is a pair of neighbouring pixels in two regions.
// Memory: pixels is (count, 2), with the pixel of the border's first region first, and border is (count).
//         grid holds the depth, rows and columns, and then the area of a face across each of those axes.
//         places is (depth + rows + columns, 3, levels): for each coordinate, its part of the index of the cell that
//         holds it, and of those before and after its far face. sums is (borders, width).
#include "region_sums.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
sum_borders(i64 count, const int* pixels, const int* border, const i64* grid, const i64* places, const short* cells,
            i64 levels, i64 planes, i64* sums) {
    const i64 crossing = thread_index();
    if (crossing >= count) return;
    const i64 from = pixels[2 * crossing], to = pixels[2 * crossing + 1], pixel = min(from, to);
    const i64 step = max(from, to) - pixel, line = pixel / grid[2];
    const int across = step >= grid[1] * grid[2] ? 0 : step >= grid[2] ? 1 : 2;
    const i64 at[] = {line / grid[1], grid[0] + line % grid[1], grid[0] + grid[1] + pixel % grid[2]};
    const i64 area = grid[3 + across], signed_area = from < to ? area : -area;
    i64* row = sums + border[crossing] * (LEVEL_SUMS + levels * (LEVEL_CUES + planes));
    add_to(row + LENGTH, area);
    for (i64 level = 0; level < levels; ++level) {
        i64 before = 0, after = 0;
        for (int axis = 0; axis < 3; ++axis) {
            before += places[(3 * at[axis] + (axis == across)) * levels + level];
            after += places[(3 * at[axis] + 2 * (axis == across)) * levels + level];
        }
        const short *near = cells + before * (CELL_CUES + planes), *far = cells + after * (CELL_CUES + planes);
        i64 *cues = row + LEVEL_SUMS + level * LEVEL_CUES, *steps = row + LEVEL_SUMS + levels * LEVEL_CUES, jump = 0;
        for (int cue = 0; cue < JUMP; ++cue) add_to(cues + cue, area * (near[cue] + far[cue]));
        for (i64 p = 0; p < planes; ++p) {
            const i64 rise = far[CELL_CUES + p] - near[CELL_CUES + p];
            add_to(steps + level * planes + p, signed_area * rise);
            if (p + 1 < planes) jump += max(rise, -rise);
        }
        add_to(cues + JUMP, area * jump);
    }
}
