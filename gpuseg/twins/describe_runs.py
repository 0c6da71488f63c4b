"""The twin of ``kernels/describe_runs.cu``."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin
from gpuseg.twins._run_values import VALUE_TYPES, first_value, own_runs


def describe_runs(
    count: int,
    starts: np.ndarray,
    region: np.ndarray,
    low: int,
    high: int,
    order: np.ndarray,
    firsts: np.ndarray,
    values: np.ndarray,
    type: int,
    channels: int,
    inner: int,
    statistics: np.ndarray,
) -> None:
    (first, stop), rows = own_runs(region, low, high), statistics.reshape(-1, 6)
    _describe(starts[first:], region[first:stop], low, high, values.view(VALUE_TYPES[type]), channels, inner, rows)


@twin
def _describe(
    starts: np.ndarray,
    region: np.ndarray,
    low: int,
    high: int,
    values: np.ndarray,
    channels: int,
    inner: int,
    rows: np.ndarray,
) -> None:
    step, work = channels if inner == 1 else 1, 0
    for run in range(len(region)):
        if not low <= region[run] < high:
            continue
        first, length = first_value(starts[run], channels, inner), starts[run + 1] - starts[run]
        pixels = np.float64(length)
        for channel in range(channels):
            place, row = first + channel * inner, at(region[run] * channels + channel)
            origin = least = most = np.float64(values[at(place)])
            total = squares = 0.0
            last = place + (length - 1) * step
            while place != last:  # a counted loop would be unrolled, and its two ends mispredicted
                place += step
                value = np.float64(values[at(place)])
                total += value - origin
                squares += (value - origin) * (value - origin)
                least, most = value if value < least else least, value if value > most else most
            squares -= total * total / pixels
            before = rows[row, 0]
            if before:
                total += pixels * (origin - rows[row, 1])
                gap = total * before - rows[row, 2] * pixels
                squares = rows[row, 3] + (squares + gap * gap / (before * pixels * (before + pixels)))
                origin, total = rows[row, 1], rows[row, 2] + total
                least = least if least < rows[row, 4] else rows[row, 4]
                most = most if most > rows[row, 5] else rows[row, 5]
            rows[row, 0], rows[row, 1], rows[row, 2] = before + pixels, origin, total
            rows[row, 3], rows[row, 4], rows[row, 5] = squares, least, most
        work = pace(work + CACHE_MISS + channels * length)
