// absorb_regions.cu: adds the sums, outlines and histograms of the regions that were just hooked to those of their roots.
// Threads: one per hooked region; count is only a bound on their number. No root is among them.
// Memory: sums is (regions, width), outlines is (regions, outline_width) and histograms is (regions, bins).
#include "merge_round.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
absorb_regions(i64 count, const int* hooked, const int* tally, const int* parent, const int* heights, int this_round,
               i64* sums, i64 width, i64* outlines, i64 outline_width, int* histograms, i64 bins, int* tops,
               int* changed_in) {
    const i64 item = thread_index();
    if (item >= count || item >= tally[HOOKED]) return;
    const int region = hooked[item], root = root_of(parent, region);
    // Atomics: many regions may join one root, and integers give one total in any order.
    for (i64 i = 0; i < width; ++i) add_to(sums + root * width + i, sums[region * width + i]);
    for (i64 i = 0; i < outline_width; ++i)
        add_to(outlines + root * outline_width + i, outlines[region * outline_width + i]);
    for (i64 i = 0; i < bins; ++i)
        if (const int found = histograms[region * bins + i]) atomicAdd(histograms + root * bins + i, found);
    atomicMax(&tops[root], heights[region]);
    changed_in[root] = this_round;
}
