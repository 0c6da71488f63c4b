// describe_runs.cu: adds runs of pixels to the statistics of each channel in some regions, in raster order.
// Values count from the first of their run or region, and squared deviations merge as in Chan, Golub and LeVeque's
// update, so neither an offset nor an outlier costs precision.
// Threads: a warp per region and channel. Each lane describes a run, and then all lanes take those results in order.
// Memory: the runs are as in pool_runs.cu. statistics is (all regions, channels) of Statistics, and starts as zeros.
#include "run_values.cuh"

struct Statistics {
    double pixels, origin, sum, squares, least, most;
};

__device__ __forceinline__ Statistics described(const RunValues& pixels, i64 length) {
    Statistics run = {(double)length, pixels[0], 0, 0, pixels[0], pixels[0]};
    for (i64 pixel = 1; pixel < length; ++pixel) {
        const double value = pixels[pixel], gap = value - run.origin;
        run.sum += gap;
        run.squares += gap * gap;
        run.least = value < run.least ? value : run.least;
        run.most = value > run.most ? value : run.most;
    }
    run.squares -= run.sum * run.sum / run.pixels;
    return run;
}

__device__ __forceinline__ Statistics merged(const Statistics& a, const Statistics& b) {
    if (a.pixels == 0) return b;
    const double sum = b.sum + b.pixels * (b.origin - a.origin), gap = sum * a.pixels - a.sum * b.pixels;
    const double between = gap * gap / (a.pixels * b.pixels * (a.pixels + b.pixels));
    return {a.pixels + b.pixels, a.origin, a.sum + sum, a.squares + (b.squares + between),
            b.least < a.least ? b.least : a.least, b.most > a.most ? b.most : a.most};
}

__device__ __forceinline__ Statistics of_lane(const Statistics& mine, int lane) {
    const auto get = [lane](double value) { return __shfl_sync(ALL_LANES, value, lane); };
    return {get(mine.pixels), get(mine.origin), get(mine.sum), get(mine.squares), get(mine.least), get(mine.most)};
}

extern "C" __global__ void __launch_bounds__(BLOCK)
describe_runs(i64 count, const i64* starts, const int* region, i64 low, i64 high, const i64* order, const i64* firsts,
              const u8* values, i64 type, i64 channels, i64 inner, double* statistics) {
    if (thread_index() >= count) return;
    const i64 item = low * channels + thread_index() / WARP, mine = item / channels, stop = firsts[mine + 1];
    const int lane = threadIdx.x % WARP;
    Statistics total = ((Statistics*)statistics)[item];
    for (i64 first = firsts[mine]; first < stop; first += WARP) {
        Statistics part = {};
        if (first + lane < stop) {
            const i64 run = order[first + lane];
            const RunValues pixels(values, type, channels, inner, starts[run], item % channels);
            part = described(pixels, starts[run + 1] - starts[run]);
        }
        for (int other = 0; other < WARP && first + other < stop; ++other) total = merged(total, of_lane(part, other));
    }
    __syncwarp();
    if (lane == 0) ((Statistics*)statistics)[item] = total;
}
