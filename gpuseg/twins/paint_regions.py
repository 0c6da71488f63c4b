"""The twin of ``kernels/paint_regions.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def paint_regions(count: int, region: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for pixel in range(count):
        out[pixel] = table[at(region[pixel])]
