// count_bins.cu: adds each item to its region's histogram of each channel, shared between the two nearest bins.
// Threads: one per item.
// Memory: region is (count), planes is (channels, count) and counts is (regions, channels, bins). A value's place
//         among the bins is (value - low[c]) * scale[c], and an item adds up to SHARES.
#include "prelude.cuh"

constexpr int SHARES = 8;

extern "C" __global__ void __launch_bounds__(BLOCK)
count_bins(i64 count, const int* region, const float* planes, i64 channels,
           const float* low, const float* scale, i64 bins, int* counts) {
    const i64 item = thread_index();
    if (item >= count || !region[item]) return;
    for (i64 c = 0; c < channels; ++c) {
        const float place = (planes[c * count + item] - low[c]) * (scale[c] * SHARES);
        const int step = (int)fminf(fmaxf(place, 0.f), (float)((bins - 1) * SHARES - 1)), upper = step % SHARES;
        int* pair = counts + (region[item] * channels + c) * bins + step / SHARES;
        // Atomics: integers give one total in any order.
        atomicAdd(pair, SHARES - upper);
        if (upper) atomicAdd(pair + 1, upper);
    }
}
