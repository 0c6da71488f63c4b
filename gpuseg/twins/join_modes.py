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
    squares, close = np.empty(RUN * width, np.float32), np.empty(RUN, np.uint32)
    steps, scales = np.empty((axes, RUN * width), np.float32), np.empty(RUN * width, np.float32)
    for i in range(RUN * width):
        scales[i] = weights[i % width]
        for axis in range(axes):
            steps[axis, i] = i % width == axis

    first, columns = start, shape[axes - 1]
    while first < start + count:
        stop, stride = min(first + RUN, start + count, (first // columns + 1) * columns), 1
        for axis in range(axes - 1, -1, -1):
            at_edge = first // stride % shape[axis] == 0
            begin = max(first + at_edge if axis == axes - 1 else stop if at_edge else first, floor + stride)
            for i in range((stop - begin) * width):
                gap = modes[at(begin * width + i)] - modes[at((begin - stride) * width + i)] + steps[axis, i]
                squares[i] = gap * gap * scales[i]
            found = np.int64(0)
            for i in range(stop - begin):
                distance = np.float32(0)
                for k in range(width):
                    distance += squares[at(i * width + k)]
                close[at(found)] = begin + i
                found += distance < limit
            for i in range(found):
                unite(parent, close[i], close[i] - stride)
            stride *= shape[axis]
        first = stop
