"""The twin of ``kernels/region_sums.cuh`` and ``kernels/merge_round.cuh``."""

import numpy as np

from gpuseg.twins._jit import at, inline

CONTRAST, SLOPE, RIDGE, GRAIN, CELL_CUES, RATIO_STEPS, VALUE_STEPS = 0, 1, 2, 3, 5, 512, 8
SIZE, COARSE_SUMS, COARSE_CELLS, CELLS, CELL_SUMS, BINS, JOINT_BINS = 0, 1, 6, 7, 8, 24, 120
LENGTH, GIVEN, LEVEL_SUMS, JUMP, LEVEL_CUES = 0, 1, 2, 3, 4

FEATURES, PRICE_STEPS, PRICE_ZERO = 70, 1 << 16, 1 << 30
CHEAPEST, HOOKED, SURVIVING = 0, 1, 2


@inline
def offer(price: int, key: int) -> np.uint64:
    return np.uint64(price) << np.uint64(32) | np.uint64(key)


@inline
def root_of(parent: np.ndarray, region: int) -> int:
    while parent[at(region)] != region:
        region = parent[at(region)]
    return region
