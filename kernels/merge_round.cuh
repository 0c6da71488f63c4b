// merge_round.cuh: what the kernels of one round of region merging share. See gpuseg/stages/regions/merger.py.
#pragma once
#include "region_sums.cuh"

[[maybe_unused]] constexpr int FEATURES = 70;
[[maybe_unused]] constexpr int PRICE_STEPS = 65536;
[[maybe_unused]] constexpr int PRICE_ZERO = 1073741824;  // prices are stored with this added, so that none is negative

// The round's tally, which starts as zeros.
[[maybe_unused]] constexpr int CHEAPEST = 0;  // 2 * PRICE_ZERO - 1 less the lowest price
[[maybe_unused]] constexpr int HOOKED = 1;
[[maybe_unused]] constexpr int SURVIVING = 2;

// What a region is offered across a border. It prefers the least: the cheapest, and then the neighbour's least key.
__device__ __forceinline__ u64 offer(int price, u32 key) { return (u64)price << 32 | key; }

__device__ __forceinline__ int root_of(const int* parent, int region) {
    while (parent[region] != region) region = parent[region];
    return region;
}
