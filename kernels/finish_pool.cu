// finish_pool.cu: turns the totals of pool_runs.cu into results, and notes whether a value that is not finite spoiled one.
// A sum (divisor 0) stays as it is. A mean is divided by its region's area (divisor 2), and a least or greatest value by
// 1 (divisor 1); both are NaN if the region is empty.
// Threads: one per region and channel.
// Memory: totals and results are (count / channels, channels), and areas is (count / channels). results holds doubles if
// is_wide, and else floats. spoiled is one flag, which starts as 0.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
finish_pool(i64 count, i64 channels, const double* totals, const i64* areas, i64 divisor, i64 is_wide, u8* results,
            int* spoiled) {
    const i64 item = thread_index();
    if (item >= count) return;
    const i64 area = divisor ? areas[item / channels] : 1;
    const double total = totals[item], nan = infinite() * 0.0;
    const double result = total / (!area ? nan : divisor == 2 ? (double)area : 1.0);
    if (area && total - total != 0) atomicMax(spoiled, 1);  // atomic: any thread may raise the flag
    if (is_wide) ((double*)results)[item] = result;
    else ((float*)results)[item] = (float)result;
}
