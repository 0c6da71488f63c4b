"""The twin of ``kernels/bend_and_mix.cu``."""

import numpy as np

from gpuseg.twins._interrupt import pace
from gpuseg.twins._jit import at, twin
from gpuseg.twins._simd import copy_pair

RUN = 512  # pixels that stay in the first-level cache between the two steps


@twin
def bend_and_mix(
    count: int, planes: np.ndarray, curve: np.ndarray, knots: int, density: float, matrix: np.ndarray, out: np.ndarray
) -> None:
    bent, places, ends, work = np.empty((3, RUN)), np.empty(RUN, np.uint32), np.empty(2 * RUN), 0
    for start in range(0, count, RUN):
        run, work = min(RUN, count - start), pace(work + 8 * RUN)
        for channel in range(3):
            for i in range(run):
                position = planes[at(channel * count + start + i)] * density
                knot = np.int32(min(position if position > 0 else 0.0, knots - 2.0))
                places[i], bent[channel, i] = knot, position - knot
            for i in range(run):  # one load for both ends is several times faster than two gathers
                copy_pair(curve, places[i], ends, 2 * i)
            for i in range(run):
                bent[channel, i] = ends[2 * i] + (ends[2 * i + 1] - ends[2 * i]) * bent[channel, i]
        for channel in range(3):
            a, b, c, d = matrix[4 * channel], matrix[4 * channel + 1], matrix[4 * channel + 2], matrix[4 * channel + 3]
            for i in range(run):
                out[at(channel * count + start + i)] = a * bent[0, i] + b * bent[1, i] + c * bent[2, i] + d
