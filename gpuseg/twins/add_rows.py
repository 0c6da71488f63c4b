"""The twin of ``kernels/add_rows.cu``."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin


@twin
def add_rows(count: int, width: int, group: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    work = 0
    for row in range(count // width):
        target, work = group[row] * width, pace(work + CACHE_MISS + width)
        for column in range(width):
            sums[at(target + column)] += rows[at(row * width + column)]
