// cell_codes.cu: the place of each point's cell along a Z-order curve, made by interleaving the cell's coordinates.
// Threads: one per point.
// Memory: cells is (count, width), with `bits` bits in each number.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
cell_codes(i64 count, const i64* cells, i64 width, i64 bits, i64* codes) {
    const i64 point = thread_index();
    if (point >= count) return;
    i64 code = 0;
    for (i64 bit = bits - 1; bit >= 0; --bit) {
        for (i64 axis = 0; axis < width; ++axis) code = code << 1 | (cells[point * width + axis] >> bit & 1);
    }
    codes[point] = code;
}
