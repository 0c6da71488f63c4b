"""The twin of ``kernels/sum_subsets.cu``. The width is a multiple of four."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._simd import DOUBLE_LANES as LANES
from gpuseg.twins._simd import load, plus, store


@twin
def sum_subsets(
    count: int, first: int, width: int, groups: int, rows: int, bits: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    out[first * width : first * width + count] = 0
    for group in range(groups):  # one group's sums stay in the nearest cache
        for lane in range(0, width, LANES):
            for row in range(first, first + count // width):
                subset = load(sums, (group * 256 + bits[at(group * rows + row)]) * width + lane)
                store(out, row * width + lane, plus(load(out, row * width + lane), subset))
