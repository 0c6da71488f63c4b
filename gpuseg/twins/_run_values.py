"""The twin of ``kernels/run_values.cuh``, and the search for a thread's own runs."""

import numpy as np

from gpuseg.twins._jit import at, inline, twin

#: The types that kernels read. They get the bytes, and a place in this list.
VALUE_TYPES = tuple(map(np.dtype, (np.uint8, np.uint16, np.int16, np.float32, np.float64)))
_CHUNK = 1024


@inline
def first_value(pixel: int, channels: int, inner: int) -> int:
    """Return the place of a pixel's first channel, among ``(outer, channels, inner)`` values."""
    if inner == 1:
        return pixel * channels
    return pixel if pixel < inner else pixel + pixel // inner * inner * (channels - 1)


@twin
def own_runs(region: np.ndarray, low: int, high: int) -> tuple[int, int]:
    """Return a range of runs that holds all those of the regions from ``low`` up to ``high``. The search vectorises."""
    first, stop, least, span = len(region), 0, np.uint32(low), np.uint32(high - low)
    for start in range(0, len(region), _CHUNK):
        end, nearest = min(start + _CHUNK, len(region)), span
        for run in range(at(start), at(end)):
            nearest = min(nearest, np.uint32(np.uint32(region[run]) - least))
        if nearest < span:
            first, stop = min(first, start), end
    return first, stop
