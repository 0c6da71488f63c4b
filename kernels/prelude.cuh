// prelude.cuh: types and thread indices for every kernel. NVRTC has no <stdint.h> or INFINITY.
//
// A kernel's first argument is `count`, its number of work items. It is launched in blocks of BLOCK threads,
// with at least one thread an item, unless it includes grid_barrier.cuh.
#pragma once

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned int u32;
typedef unsigned char u8;

constexpr int BLOCK = 256;
[[maybe_unused]] constexpr int WARP = 32;
[[maybe_unused]] constexpr u32 ALL_LANES = 0xffffffffu;

__device__ __forceinline__ i64 thread_index() { return (i64)blockIdx.x * BLOCK + threadIdx.x; }
__device__ __forceinline__ double infinite() { return __longlong_as_double(0x7ff0000000000000LL); }
