// pack_cues.cu: measures each cell's cues, and stores them beside its values. Contrast is the variance that the slope
// explains, over the variance that it leaves. Ridge and grain are those of the first plane, within one slice.
// Threads: one per cell.
// Memory: sharp and slopes are (planes, count). moments is (2 * planes, count): blurred values, then blurred squares.
//         The last plane is texture, and each of the others counts `share`. out is (count, CELL_CUES + planes).
#include "region_sums.cuh"

__device__ __forceinline__ short fixed(float value, float steps) {
    return (short)rintf(fminf(fmaxf(value * steps, -32767.f), 32767.f));
}

extern "C" __global__ void __launch_bounds__(BLOCK)
pack_cues(i64 count, const float* sharp, const float* moments, const float* slopes, i64 planes, i64 rows, i64 cols,
          float share, float reach, float noise, short* out) {
    const i64 cell = thread_index();
    if (cell >= count) return;
    short* mine = out + cell * (CELL_CUES + planes);
    float contrast = 0, slope = 0;
    for (i64 p = 0; p < planes; ++p) {
        const i64 at = p * count + cell;
        const float explained = slopes[at] * reach, mean = moments[at];
        const float rest = fmaxf(moments[planes * count + at] - mean * mean - explained, 0.f) + noise;
        const bool is_colour = p + 1 < planes;
        contrast += explained / rest * (is_colour ? share : 1.f);
        slope += slopes[at] * (is_colour ? share : 0.f);
        mine[CELL_CUES + p] = fixed(sharp[at], VALUE_STEPS);
    }
    const i64 col = cell % cols, row = cell / cols % rows;
    const i64 left = cell - (col > 0), right = cell + (col + 1 < cols);
    const i64 up = cell - (row > 0) * cols, down = cell + (row + 1 < rows) * cols;
    const float ridge = moments[left] + moments[right] + moments[up] + moments[down] - 4.f * moments[cell];
    const float dx = sharp[right] - sharp[left], dy = sharp[down] - sharp[up], norm = 1.f / (dx * dx + dy * dy + 64.f);
    mine[CONTRAST] = fixed(sqrtf(contrast), RATIO_STEPS);
    mine[SLOPE] = fixed(sqrtf(slope), VALUE_STEPS);
    mine[RIDGE] = fixed(fabsf(ridge), VALUE_STEPS);
    mine[GRAIN] = fixed((dx * dx - dy * dy) * norm, RATIO_STEPS);
    mine[GRAIN + 1] = fixed(2.f * dx * dy * norm, RATIO_STEPS);
}
