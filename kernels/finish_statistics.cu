// finish_statistics.cu: turns the sums of describe_runs.cu into the mean, standard deviation, least and greatest value.
// All four are NaN for a region with no pixel.
// Threads: one per region and channel.
// Memory: statistics is (count / channels, channels, 6), and columns is (4, channels, count / channels).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
finish_statistics(i64 count, i64 channels, const double* statistics, double* columns) {
    const i64 item = thread_index();
    if (item >= count) return;
    const double* row = statistics + 6 * item;
    const double pixels = row[0] > 0 ? row[0] : infinite() * 0.0, one = pixels / pixels;
    double* out = columns + item % channels * (count / channels) + item / channels;
    out[0] = row[4] == row[5] ? row[4] * one : (row[1] * pixels + row[2]) / pixels;
    out[count] = sqrt((row[3] < 0 ? 0.0 : row[3]) / pixels);
    out[2 * count] = row[4] * one;
    out[3 * count] = row[5] * one;
}
