"""The twin of ``kernels/trace_runs.cu``."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin
from gpuseg.twins._run_values import own_runs

_BITS = 16  # of each count within a run
#: By the neighbours on the outline at a pixel's sides and at its corners, a 1 in the count of its kind of step.
_STEP = np.zeros((5, 5), np.int64)
_STEP[2:4, :3], _STEP[[0, 1], [2, 3]], _STEP[1, 1:3] = 1, 1 << _BITS, 1 << 2 * _BITS


@twin
def trace_runs(
    count: int,
    starts: np.ndarray,
    region: np.ndarray,
    low: int,
    high: int,
    height: int,
    width: int,
    outline: np.ndarray,
    steps: np.ndarray,
) -> None:
    down, line_stop, shift, work = width + 2, 0, 0, 0
    first, stop = own_runs(region, low, high)
    for run in range(first, stop):
        if not low <= region[run] < high:
            continue
        if starts[run] >= line_stop:
            line = starts[run] // width
            line_stop, shift = (line + 1) * width, (line + 2 * (line // height) + 1) * down + 1 - line * width
        found = 0
        for here in range(starts[run] + shift, starts[run + 1] + shift):
            mine = outline[at(here)]
            if mine < 0:
                continue
            sides = corners = 0
            for way in (-1, 1):
                sides += (outline[at(here + way)] == mine) + (outline[at(here + way * down)] == mine)
                corners += (outline[at(here + way - down)] == mine) + (outline[at(here + way + down)] == mine)
            found += _STEP[at(sides), at(corners)]
        for step in range(3):
            steps[at(3 * region[run] + step)] += found >> step * _BITS & (1 << _BITS) - 1
        work = pace(work + CACHE_MISS + starts[run + 1] - starts[run])
