// bend_and_mix.cu: one stage of a colour conversion: a curve on each of three channels, then an affine map.
// The curve is a table, as pow and cbrt round differently from the CPU's. It runs straight between its knots,
// which stand at 0, 1 / density, 2 / density..., and straight on past both ends. NaN stays NaN.
// Threads: one per pixel.
// Memory: planes and out are (3, count), and may be one array; curve is (knots); matrix is (3, 4).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
bend_and_mix(i64 count, const double* planes, const double* curve, i64 knots, double density, const double* matrix,
             double* out) {
    const i64 pixel = thread_index();
    if (pixel >= count) return;
    double bent[3];
    for (int c = 0; c < 3; ++c) {
        const double position = planes[c * count + pixel] * density;
        const int knot = position > 0 ? (int)min(position, knots - 2.0) : 0;
        bent[c] = curve[knot] + (curve[knot + 1] - curve[knot]) * (position - knot);
    }
    for (int c = 0; c < 3; ++c) {
        const double* row = matrix + 4 * c;
        out[c * count + pixel] = row[0] * bent[0] + row[1] * bent[1] + row[2] * bent[2] + row[3];
    }
}
