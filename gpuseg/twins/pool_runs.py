"""The twin of ``kernels/pool_runs.cu``. It reads the values in the order of memory."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, inline, twin
from gpuseg.twins._run_values import VALUE_TYPES, first_value, own_runs

_STREAMS = 8  # channels whose totals are kept in registers
_RUNS = 4096  # all channels of this many are taken in turn, while their totals are in the cache
_IN_A_ROW = tuple(map(at, range(_STREAMS)))


def pool_runs(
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
    reduction: int,
    totals: np.ndarray,
) -> None:
    loop = _by_pixel if inner == 1 and channels >= _STREAMS else _by_channel
    first, stop = own_runs(region, low, high)
    loop(reduction)(
        starts[first:], region[first:stop], low, high, values.view(VALUE_TYPES[type]), channels, inner, totals
    )


@inline
def _combined(total: float, value: float, reduction: int) -> float:
    if reduction == 0:
        return total + value
    return (value if (value < total if reduction == 1 else value > total) else total) + value * 0.0


@cache
def _by_pixel(reduction: int) -> Callable[..., None]:
    """Return the loop for many channels that lie side by side, which it takes as vectors."""

    def loop(
        starts: Any, region: Any, low: int, high: int, values: Any, channels: int, inner: int, totals: Any
    ) -> None:
        part, work = np.empty(channels), 0
        for run in range(len(region)):
            if not low <= region[run] < high:
                continue
            start, stop = starts[run], starts[run + 1]
            first, row = at(start * channels), at((region[run] - low) * channels)
            for channel in range(at(channels)):
                part[channel] = values[first + channel]
            for pixel in range(start + 1, stop):
                first = at(pixel * channels)
                for channel in range(at(channels)):
                    part[channel] = _combined(part[channel], np.float64(values[first + channel]), reduction)
            for channel in range(at(channels)):
                totals[row + channel] = _combined(totals[row + channel], part[channel], reduction)
            work = pace(work + CACHE_MISS + channels * (stop - start))

    return twin(loop)


@inline
def _read(values: np.ndarray, place: Any, offsets: Any) -> Any:
    a, b, c, d, e, f, g, h = offsets
    low = values[place + a], values[place + b], values[place + c], values[place + d]
    high = values[place + e], values[place + f], values[place + g], values[place + h]
    return _widened(low) + _widened(high)


@inline
def _write(values: np.ndarray, place: Any, eight: Any) -> None:
    a, b, c, d, e, f, g, h = _IN_A_ROW
    values[place + a], values[place + b], values[place + c], values[place + d] = eight[:4]
    values[place + e], values[place + f], values[place + g], values[place + h] = eight[4:]


@inline
def _widened(four: Any) -> Any:
    return np.float64(four[0]), np.float64(four[1]), np.float64(four[2]), np.float64(four[3])


@inline
def _each_combined(a: Any, b: Any, reduction: int) -> Any:
    return (
        _combined(a[0], b[0], reduction),
        _combined(a[1], b[1], reduction),
        _combined(a[2], b[2], reduction),
        _combined(a[3], b[3], reduction),
        _combined(a[4], b[4], reduction),
        _combined(a[5], b[5], reduction),
        _combined(a[6], b[6], reduction),
        _combined(a[7], b[7], reduction),
    )


@cache
def _by_channel(reduction: int) -> Callable[..., None]:
    """Return the loop that takes eight channels in each pass, so that the end of a run is mispredicted once for all."""

    def loop(
        starts: Any, region: Any, low: int, high: int, values: Any, channels: int, inner: int, totals: Any
    ) -> None:
        step, work, part = at(channels if inner == 1 else 1), 0, np.empty(_STREAMS)
        groups = -(-channels // _STREAMS)
        for turn in range(-(-len(region) // _RUNS) * groups):
            first, group = turn // groups * _RUNS, turn % groups * _STREAMS
            o = np.minimum(np.arange(group, group + _STREAMS), channels - 1) * inner  # spare streams repeat the last
            offsets = at(o[0]), at(o[1]), at(o[2]), at(o[3]), at(o[4]), at(o[5]), at(o[6]), at(o[7])
            for run in range(at(first), at(min(first + _RUNS, len(region)))):
                if not low <= region[run] < high:
                    continue
                place, length = at(first_value(starts[run], channels, inner)), starts[run + at(1)] - starts[run]
                eight = _read(values, place, offsets)
                last = place + at(length - 1) * step
                while place != last:  # a counted loop would be unrolled, and its two ends mispredicted
                    place += step
                    eight = _each_combined(eight, _read(values, place, offsets), reduction)
                row = at((region[run] - low) * channels + group)
                if group + _STREAMS <= channels:  # a loop would read `part` as a vector, and wait for its stores
                    _write(totals, row, _each_combined(_read(totals, row, _IN_A_ROW), eight, reduction))
                else:
                    _write(part, at(0), eight)
                    for channel in range(at(channels - group)):
                        totals[row + channel] = _combined(totals[row + channel], part[channel], reduction)
                work = pace(work + CACHE_MISS + _STREAMS * length)

    return twin(loop)
