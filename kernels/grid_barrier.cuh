// grid_barrier.cuh: a barrier for all threads of a launch.
//
// A kernel that includes this file is launched cooperatively, so that all of its blocks are resident at once:
// as many as fit on each multiprocessor, and MAX_BLOCKS at most. It strides over its work.
#pragma once
#include "prelude.cuh"

constexpr int BLOCKS_PER_SM = 4;
constexpr int MAX_BLOCKS = 1024;

__device__ __forceinline__ i64 thread_count() { return (i64)gridDim.x * BLOCK; }

// `arrivals` starts at 0 and only grows. Writes made before the barrier are visible to all threads after it.
__device__ inline void grid_barrier(u32* arrivals) {
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        // Atomic: one ticket a block. The last ticket of this round is one short of a multiple of the grid's size.
        const u32 everyone = (atomicAdd(arrivals, 1u) / gridDim.x + 1) * gridDim.x;
        while (*(volatile u32*)arrivals < everyone) __nanosleep(20);
        __threadfence();
    }
    __syncthreads();
}
