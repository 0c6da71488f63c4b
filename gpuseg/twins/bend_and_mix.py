"""The twin of ``kernels/bend_and_mix.cu``."""

import numpy as np

from gpuseg.twins._interrupt import pace
from gpuseg.twins._jit import at, twin

RUN = 512  # pixels that stay in the first-level cache between the two steps


@twin
def bend_and_mix(
    count: int, planes: np.ndarray, curve: np.ndarray, knots: int, density: float, matrix: np.ndarray, out: np.ndarray
) -> None:
    bent, work = np.empty((3, RUN)), 0
    for start in range(0, count, RUN):
        run, work = min(RUN, count - start), pace(work + 8 * RUN)
        for channel in range(3):
            for i in range(run):
                position = planes[at(channel * count + start + i)] * density
                knot = np.int32(min(position if position > 0 else 0.0, knots - 2.0))
                low, high = curve[np.uint32(knot)], curve[np.uint32(knot + 1)]
                bent[channel, i] = low + (high - low) * (position - knot)
        for channel in range(3):
            a, b, c, d = matrix[4 * channel], matrix[4 * channel + 1], matrix[4 * channel + 2], matrix[4 * channel + 3]
            for i in range(run):
                out[at(channel * count + start + i)] = a * bent[0, i] + b * bent[1, i] + c * bent[2, i] + d
