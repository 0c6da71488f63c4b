"""The twin of ``kernels/resample_axis.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin

SHORTEST_RUN = 16  # fewer positions than this do not repay a vector loop


@twin
def resample_axis(
    count: int,
    source: np.ndarray,
    length: int,
    inner: int,
    kept: int,
    first: np.ndarray,
    weights: np.ndarray,
    taps: int,
    out: np.ndarray,
) -> None:
    if inner < SHORTEST_RUN and (inner > 1 or kept < SHORTEST_RUN):
        _one_by_one(count, source, length, inner, kept, first, weights, taps, out)
    elif inner > 1:
        _across_rows(count, source, length, inner, kept, first, weights, taps, out)
    else:
        _along_rows(count, source, length, kept, first, weights, taps, out)


@twin
def _one_by_one(
    count: int,
    source: np.ndarray,
    length: int,
    inner: int,
    kept: int,
    first: np.ndarray,
    weights: np.ndarray,
    taps: int,
    out: np.ndarray,
) -> None:
    """For a picture too thin for a vector loop."""
    for line in range(count // (kept * inner)):
        for i in range(inner):
            for position in range(kept):
                total, start = np.float32(0), (line * length + first[position]) * inner + i
                for tap in range(taps):
                    total += source[at(start + tap * inner)] * weights[at(tap * kept + position)]
                out[at((line * kept + position) * inner + i)] = total


@twin
def _across_rows(
    count: int,
    source: np.ndarray,
    length: int,
    inner: int,
    kept: int,
    first: np.ndarray,
    weights: np.ndarray,
    taps: int,
    out: np.ndarray,
) -> None:
    for row in range(count // inner):
        position, target = row % kept, row * inner
        for i in range(inner):
            out[at(target + i)] = 0
        for tap in range(taps):
            weight, start = weights[tap * kept + position], (row // kept * length + first[position] + tap) * inner
            for i in range(inner):
                out[at(target + i)] += source[at(start + i)] * weight


@twin
def _along_rows(
    count: int,
    source: np.ndarray,
    length: int,
    kept: int,
    first: np.ndarray,
    weights: np.ndarray,
    taps: int,
    out: np.ndarray,
) -> None:
    run_from = np.ones(kept, np.int64)  # how many positions from each on have windows one step apart
    for position in range(kept - 2, -1, -1):
        if first[position + 1] == first[position] + 1:
            run_from[position] += run_from[position + 1]
    for row in range(count // kept):
        position = 0
        while position < kept:
            run, start, target = run_from[at(position)], row * length + first[at(position)], row * kept + position
            if run < SHORTEST_RUN:
                total = np.float32(0)
                for tap in range(taps):
                    total += source[at(start + tap)] * weights[at(tap * kept + position)]
                out[at(target)] = total
                position += 1
                continue
            for i in range(run):
                out[at(target + i)] = 0
            for tap in range(taps):
                for i in range(run):
                    out[at(target + i)] += source[at(start + tap + i)] * weights[at(tap * kept + position + i)]
            position += run
