// pool_runs.cu: the sum (reduction 0), least (1) or greatest (2) value of each channel in some regions.
// A run is reduced from left to right, and a region's runs in raster order. A value that is not finite spoils its result.
// Threads: a warp per region and channel. Each lane reduces a run, and then all lanes take those results in order.
// Memory: starts is (runs + 1) and region (runs); order and firsts group the runs by region; totals is
// (high - low, channels), for the regions from low up to high, and starts as the reduction's identity.
#include "run_values.cuh"

__device__ __forceinline__ double combined(double total, double value, i64 reduction) {
    if (reduction == 0) return total + value;
    return ((reduction == 1 ? value < total : value > total) ? value : total) + value * 0.0;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
pool_runs(i64 count, const i64* starts, const int* region, i64 low, i64 high, const i64* order, const i64* firsts,
          const u8* values, i64 type, i64 channels, i64 inner, i64 reduction, double* totals) {
    if (thread_index() >= count) return;
    const i64 item = thread_index() / WARP, mine = low + item / channels, stop = firsts[mine + 1];
    const int lane = threadIdx.x % WARP;
    double total = totals[item];
    for (i64 first = firsts[mine]; first < stop; first += WARP) {
        double part = 0;
        if (first + lane < stop) {
            const i64 run = order[first + lane], length = starts[run + 1] - starts[run];
            const RunValues pixels(values, type, channels, inner, starts[run], item % channels);
            part = pixels[0];
            for (i64 pixel = 1; pixel < length; ++pixel) part = combined(part, pixels[pixel], reduction);
        }
        for (int other = 0; other < WARP && first + other < stop; ++other)
            total = combined(total, __shfl_sync(ALL_LANES, part, other), reduction);
    }
    __syncwarp();
    if (lane == 0) totals[item] = total;
}
