// resample_axis.cu: a banded matrix along one axis, which blurs, shrinks or enlarges. Taps are added in order.
// Threads: one per element of `out`.
// Memory: source is (outer, length, inner) and out is (outer, kept, inner), C order. weights is (taps, kept), and
//         position j of out reads `taps` positions of source from first[j] on.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
resample_axis(i64 count, const float* source, i64 length, i64 inner, i64 kept,
              const int* first, const float* weights, i64 taps, float* out) {
    const i64 element = thread_index();
    if (element >= count) return;
    const i64 row = element / inner, outer = row / kept, at = row - outer * kept;
    const float* window = source + (outer * length + first[at]) * inner + (element - row * inner);
    float sum = 0;
    for (i64 tap = 0; tap < taps; ++tap) sum += window[tap * inner] * weights[tap * kept + at];
    out[element] = sum;
}
