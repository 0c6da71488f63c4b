// snap_labels.cu: gives each pixel the label of the best of the 3 x 3 cells around it: near, and of its colour.
// Threads: one per pixel. Of equal cells, the first in raster order wins.
// Memory: pixels is (channels, rows, cols), NaN where missing, and out is (rows, cols). down and across are the
//         pixels' centres, in cells. cells is (channels, cell_rows, cell_cols), and labels is 0 for an empty cell.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
snap_labels(i64 count, const float* pixels, i64 channels, i64 cols, const float* down, const float* across,
            const float* cells, const int* labels, i64 cell_rows, i64 cell_cols, float stiffness, int* out) {
    const i64 pixel = thread_index();
    if (pixel >= count) return;
    const float y = down[pixel / cols], x = across[pixel % cols];
    float least = (float)infinite();
    int chosen = 0;
    for (i64 row = max((i64)y - 1, 0LL); row < min((i64)y + 2, cell_rows); ++row)
        for (i64 col = max((i64)x - 1, 0LL); col < min((i64)x + 2, cell_cols); ++col) {
            const i64 cell = row * cell_cols + col;
            const float dy = (float)row + 0.5f - y, dx = (float)col + 0.5f - x;
            float cost = stiffness * (dy * dy + dx * dx);
            for (i64 c = 0; c < channels; ++c) {
                const float difference = pixels[c * count + pixel] - cells[c * cell_rows * cell_cols + cell];
                cost += difference * difference;
            }
            if (labels[cell] && cost < least) least = cost, chosen = labels[cell];
        }
    out[pixel] = chosen;
}
