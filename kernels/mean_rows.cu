// mean_rows.cu: divides each row of sums by its count, or by 1 if that is 0, and weights the first channel.
// Threads: one per mean.
// Memory: sums is (count / channels, channels + 1), with the counts last. means is (count / channels, channels).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
mean_rows(i64 count, i64 channels, const i64* sums, double first_weight, double* means) {
    const i64 item = thread_index();
    if (item >= count) return;
    const i64 row = item / channels, items = sums[row * (channels + 1) + channels];
    const double mean = (double)sums[item + row] / (double)(items > 1 ? items : 1);
    means[item] = item == row * channels ? mean * first_weight : mean;
}
