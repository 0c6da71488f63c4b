"""The twin of ``kernels/locate_runs.cu``."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, inline, twin
from gpuseg.twins._run_values import own_runs

FAR = 1 << 40


@inline
def _add_axis(sums: np.ndarray, place: int, total: int, first: int, stop: int) -> None:
    sums[at(place)] += total
    sums[at(place + 1)] = max(sums[at(place + 1)], FAR - first)
    sums[at(place + 2)] = max(sums[at(place + 2)], stop)


@twin
def locate_runs(
    count: int,
    starts: np.ndarray,
    region: np.ndarray,
    low: int,
    high: int,
    depth: int,
    height: int,
    width: int,
    front: int,
    top: int,
    axes: int,
    columns: int,
    sums: np.ndarray,
) -> None:
    line_stop = y = z = work = 0
    first, stop = own_runs(region, low, high)
    for run in range(first, stop):
        if not low <= region[run] < high:
            continue
        start, length, row = starts[run], starts[run + 1] - starts[run], region[run] * columns
        if start >= line_stop:
            line = start // width
            line_stop, y, z = (line + 1) * width, top + line % height, front + line // height % depth
        x, steps = start - line_stop + width, length * (length - 1) >> 1
        total = x * length + steps
        sums[at(row)] += length
        if axes:
            _add_axis(sums, row + 1, total, x, x + length)
            _add_axis(sums, row + 4, y * length, y, y + 1)
        if axes == 3:
            _add_axis(sums, row + 7, z * length, z, z + 1)
        if columns > 1 + 3 * axes:
            row += 1 + 3 * axes
            sums[at(row)] += x * (total + steps) + steps * (2 * length - 1) // 3
            sums[at(row + 1)] += y * total
            sums[at(row + 2)] += y * y * length
            if axes == 3:
                sums[at(row + 3)] += z * total
                sums[at(row + 4)] += z * y * length
                sums[at(row + 5)] += z * z * length
        work = pace(work + CACHE_MISS)
