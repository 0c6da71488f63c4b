// region_sums.cuh: the layout of the cue pyramid, and of the sums in a region graph.
#pragma once
#include "prelude.cuh"

// A cell holds these cues, and then its value in each plane, in 16-bit fixed point.
[[maybe_unused]] constexpr int CONTRAST = 0;
[[maybe_unused]] constexpr int SLOPE = 1;
[[maybe_unused]] constexpr int RIDGE = 2;
[[maybe_unused]] constexpr int GRAIN = 3;  // two numbers: the cosine and sine of twice the direction of the slope
[[maybe_unused]] constexpr int CELL_CUES = 5;
[[maybe_unused]] constexpr int RATIO_STEPS = 512;  // of contrast and grain
[[maybe_unused]] constexpr int VALUE_STEPS = 8;

// A region's sums: its pixels; its cells' cues at a coarse level, and their number; and at the finest level, the
// number of its cells, each column of them, and each plane's squares.
[[maybe_unused]] constexpr int SIZE = 0;
[[maybe_unused]] constexpr int COARSE_SUMS = 1;
[[maybe_unused]] constexpr int COARSE_CELLS = 6;
[[maybe_unused]] constexpr int CELLS = 7;
[[maybe_unused]] constexpr int CELL_SUMS = 8;

// A region's histograms: BINS for each plane, and for a colour picture, JOINT_BINS of whole colours.
[[maybe_unused]] constexpr int BINS = 24;
[[maybe_unused]] constexpr int JOINT_BINS = 120;

// A border's sums: its length and a caller's boundary strengths; LEVEL_CUES for each level; and then each level's step
// in each plane, from the border's first region to its second. A region's outline adds up all but the steps.
[[maybe_unused]] constexpr int LENGTH = 0;
[[maybe_unused]] constexpr int GIVEN = 1;
[[maybe_unused]] constexpr int LEVEL_SUMS = 2;
[[maybe_unused]] constexpr int JUMP = 3;  // after contrast, slope and ridge: how far the colours either side differ
[[maybe_unused]] constexpr int LEVEL_CUES = 4;

// Integers give one total in any order.
__device__ __forceinline__ void add_to(i64* total, i64 value) { atomicAdd((u64*)total, (u64)value); }
