"""The twin of ``kernels/run_values.cuh``."""

import numpy as np

from gpuseg.twins._jit import inline

#: The types that kernels read. They get the bytes, and a place in this list.
VALUE_TYPES = tuple(map(np.dtype, (np.uint8, np.uint16, np.int16, np.float32, np.float64)))


@inline
def first_value(pixel: int, channels: int, inner: int) -> int:
    """Return the place of a pixel's first channel, among ``(outer, channels, inner)`` values."""
    if inner == 1:
        return pixel * channels
    return pixel if pixel < inner else pixel + pixel // inner * inner * (channels - 1)
