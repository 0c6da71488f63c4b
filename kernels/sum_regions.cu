// sum_regions.cu: adds each item's values, and a count of 1, to its region's row of sums.
// Threads: one per item. A run of lanes in one region adds up first, as neighbouring pixels mostly share a region.
// Memory: region is (count), values is (channels, count), sums is (regions, channels + 1).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
sum_regions(i64 count, const int* region, const int* values, i64 channels, i64* sums) {
    const i64 item = thread_index();
    const int lane = threadIdx.x % WARP, mine = item < count ? region[item] : -1;
    const int before = __shfl_up_sync(ALL_LANES, mine, 1);
    const bool starts_run = lane == 0 || before != mine;
    const u32 later_runs = __ballot_sync(ALL_LANES, starts_run) >> lane >> 1;
    const int rest_of_run = later_runs ? __ffs(later_runs) : WARP - lane;
    for (i64 c = 0; c <= channels; ++c) {
        i64 sum = c == channels ? 1 : mine < 0 ? 0 : values[c * count + item];
        for (int reach = 1; reach < WARP; reach *= 2) {
            const i64 later = __shfl_down_sync(ALL_LANES, sum, reach);
            if (reach < rest_of_run) sum += later;
        }
        // Atomic: integers give one total in any order.
        if (starts_run && mine >= 0) atomicAdd((u64*)&sums[mine * (channels + 1) + c], (u64)sum);
    }
}
