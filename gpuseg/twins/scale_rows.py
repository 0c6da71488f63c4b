"""The twin of ``kernels/scale_rows.cu``. The width is a multiple of four."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._simd import DOUBLE_LANES as LANES
from gpuseg.twins._simd import load, spread, store, times


@twin
def scale_rows(count: int, width: int, factor: float, scale: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    for row in range(count // width):
        multiplier = spread(factor * scale[at(row)])
        for here in range(row * width, (row + 1) * width, LANES):
            store(out, here, times(multiplier, load(x, here)))
