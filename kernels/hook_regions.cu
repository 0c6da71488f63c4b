// hook_regions.cu: hooks each region onto the neighbour of its best offer, if that is within the round's limit, and
// the neighbour either makes the same choice or is far larger. A region only ever hooks onto a larger one.
// Threads: one per live border. Only one border holds a region's best offer, so no two threads write one place.
// Memory: sums is (regions, width). tops is the highest merge inside each region. hooked gets the regions, in any order.
#include "merge_round.cuh"

constexpr int FAR_LARGER = 4;

extern "C" __global__ void __launch_bounds__(BLOCK)
hook_regions(i64 count, const int* live, const int* ends, const int* prices, const i64* sums, i64 width,
             const u32* keys, const u64* best, const int* tops, int last_limit, int rise, int this_round,
             int* parent, int* heights, int* rounds, int* hooked, int* tally) {
    const i64 item = thread_index();
    if (item >= count) return;
    const i64 border = live[item];
    const int price = prices[border], lowest = PRICE_ZERO - tally[CHEAPEST] + (PRICE_ZERO - 1);
    if (price > max(last_limit + rise, (lowest + rise - 1) / rise * rise)) return;
    const int a = ends[2 * border], b = ends[2 * border + 1];
    const i64 size_a = sums[a * width + SIZE], size_b = sums[b * width + SIZE];
    const bool a_is_smaller = size_a != size_b ? size_a < size_b : keys[a] < keys[b];
    const int small = a_is_smaller ? a : b, large = a_is_smaller ? b : a;
    if (best[small] != offer(price, keys[large])) return;
    if (best[large] != offer(price, keys[small]) && max(size_a, size_b) < FAR_LARGER * min(size_a, size_b)) return;
    parent[small] = large;
    heights[small] = max(price, max(tops[a], tops[b]));
    rounds[small] = this_round;
    hooked[atomicAdd(&tally[HOOKED], 1)] = small;  // atomic: each takes a place of its own
}
