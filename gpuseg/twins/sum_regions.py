"""The twin of ``kernels/sum_regions.cu``."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin


@twin
def sum_regions(count: int, region: np.ndarray, values: np.ndarray, channels: int, sums: np.ndarray) -> None:
    start, work = 0, 0
    while start < count:  # a run of items in one region adds up in a register
        mine, stop = region[at(start)], start + 1
        while stop < count and region[at(stop)] == mine:
            stop += 1
        row = mine * (channels + 1)
        for channel in range(channels):
            total = 0
            for item in range(channel * count + start, channel * count + stop):
                total += values[at(item)]
            sums[at(row + channel)] += total
        sums[at(row + channels)] += stop - start
        start, work = stop, pace(work + CACHE_MISS + channels * (stop - start))
