// blur_axis.cu: a symmetric filter along one axis, with SciPy's "reflect" ends and SciPy's order of additions.
// Threads: one per element of `out`.
// Memory: source is (outer, length, inner) and out is (outer, kept, inner), C order; out starts `skip` along the axis.
//         taps[r] is the weight at distance r.
#include "prelude.cuh"

__device__ __forceinline__ i64 reflect(i64 at, i64 length) {
    if (at >= 0 && at < length) return at;
    at = (at < 0 ? -1 - at : at) % (2 * length);
    return at < length ? at : 2 * length - 1 - at;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
blur_axis(i64 count, const double* source, i64 length, i64 inner, i64 skip, i64 kept,
          const double* taps, i64 radius, double* out) {
    const i64 element = thread_index();
    if (element >= count) return;
    const i64 row = element / inner, outer = row / kept, at = row - outer * kept + skip;
    const double* line = source + outer * length * inner + (element - row * inner);
    double sum = line[at * inner] * taps[0];
    if (at >= radius && at + radius < length) {
        const double *before = line + (at - radius) * inner, *after = line + (at + radius) * inner;
        for (int r = (int)radius; r > 0; --r, before += inner, after -= inner) sum += (*before + *after) * taps[r];
    } else {
        for (i64 r = radius; r > 0; --r)
            sum += (line[reflect(at - r, length) * inner] + line[reflect(at + r, length) * inner]) * taps[r];
    }
    out[element] = sum;
}
