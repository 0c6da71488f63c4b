"""The twin of ``kernels/join_modes.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._union_find import unite

RUN = 512  # pixels whose modes stay in the first-level cache while each coordinate is compared


@twin
def join_modes(
    count: int,
    start: int,
    floor: int,
    modes: np.ndarray,
    width: int,
    shape: np.ndarray,
    axes: int,
    weights: np.ndarray,
    limit: float,
    parent: np.ndarray,
) -> None:
    squares, close, chosen = np.empty(RUN * width, np.float32), np.empty(RUN, np.bool_), np.empty(RUN, np.uint32)
    steps, scales = np.empty((axes, RUN * width), np.float32), np.empty(RUN * width, np.float32)
    for i in range(RUN * width):
        scales[i] = weights[i % width]
        for axis in range(axes):
            steps[axis, i] = i % width == axis

    for first in range(start, start + count, RUN):
        stop, stride = min(first + RUN, start + count), 1
        for axis in range(axes - 1, -1, -1):
            begin, period = max(first, floor + stride), stride * shape[axis]
            run = stop - begin if period > stride else 0
            for i in range(run * width):
                gap = modes[at(begin * width + i)] - modes[at((begin - stride) * width + i)] + steps[axis, i]
                squares[i] = gap * gap * scales[i]
            for i in range(run):
                distance = np.float32(0)
                for k in range(width):
                    distance += squares[at(i * width + k)]
                close[i] = distance < limit
            for edge in range(-(begin % period), run, period):  # nothing comes before these pixels
                for i in range(max(edge, 0), min(edge + stride, run)):
                    close[i] = False
            # Two pixels need no joining if they have the parents of the two before them, which are joined.
            found, joined, mine, theirs = np.int64(0), False, np.int32(0), np.int32(0)
            for i in range(run):
                a, b = parent[at(begin + i)], parent[at(begin + i - stride)]
                chosen[at(found)] = begin + i
                found += close[i] & ~(joined & (a == mine) & (b == theirs))
                joined, mine, theirs = close[i], a, b
            for i in range(found):
                unite(parent, chosen[i], chosen[i] - stride)
            stride = period
