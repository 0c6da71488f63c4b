// lanes.cuh: running sums within a warp or a block. Every thread of the warp, or block, must call them.
#pragma once
#include "prelude.cuh"

[[maybe_unused]] constexpr int WARPS = BLOCK / WARP;

__device__ __forceinline__ int lane_index() { return threadIdx.x % WARP; }
__device__ __forceinline__ int warp_index() { return threadIdx.x / WARP; }

// Returns a bit for each lane that has this lane's key, or none if the key is negative.
__device__ __forceinline__ u32 lanes_with(int key) {
    const u32 peers = __match_any_sync(ALL_LANES, key);
    return key < 0 ? 0 : peers;
}

// Returns how many lanes further on the next of the peers is, or 0 if there is none.
__device__ __forceinline__ int gap_to_next(u32 peers) { return __ffs(peers >> lane_index() >> 1); }

// Returns this lane's value plus those of its earlier peers. Each turn doubles how far back a lane has looked.
__device__ inline int running_sum(u32 peers, int value) {
    int before = WARP - 1 - __clz(peers & ((1u << lane_index()) - 1));
    while (__any_sync(ALL_LANES, before >= 0)) {
        const int from = max(before, 0);
        const int more = __shfl_sync(ALL_LANES, value, from), further = __shfl_sync(ALL_LANES, before, from);
        if (before >= 0) value += more, before = further;
    }
    return value;
}

// Turns LENGTH counts in shared memory into the LENGTH + 1 places at which they would start and end, side by side.
template <int LENGTH> __device__ void counts_to_starts(int* counts) {
    constexpr int EACH = LENGTH / BLOCK;
    __shared__ int of_warp[WARPS];
    int *mine = counts + threadIdx.x * EACH, total = 0;
    __syncthreads();
    for (int k = 0; k < EACH; ++k) total += mine[k];
    int start = running_sum(ALL_LANES, total) - total;
    if (lane_index() == WARP - 1) of_warp[warp_index()] = start + total;
    __syncthreads();
    for (int warp = 0; warp < warp_index(); ++warp) start += of_warp[warp];
    for (int k = 0; k < EACH; ++k) {
        const int count = mine[k];
        mine[k] = start;
        start += count;
    }
    if (threadIdx.x == BLOCK - 1) counts[LENGTH] = start;
    __syncthreads();
}
