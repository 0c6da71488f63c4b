"""The twin of ``kernels/blur_axis.cu``."""

import numpy as np

from gpuseg.twins._interrupt import pace
from gpuseg.twins._jit import at, inline, twin

SHORT_LINE = 16
RUN = 1024  # elements that stay in the first-level cache while each tap is added


@inline
def reflect(position: int, length: int) -> int:
    if 0 <= position < length:
        return position
    position = (-1 - position if position < 0 else position) % (2 * length)
    return position if position < length else 2 * length - 1 - position


@twin
def blur_axis(
    count: int,
    source: np.ndarray,
    length: int,
    inner: int,
    skip: int,
    kept: int,
    taps: np.ndarray,
    radius: int,
    out: np.ndarray,
) -> None:
    work = 0
    if inner == 1 and length <= SHORT_LINE:  # every line is reflected alike, so the long loop goes across them
        for block in range(0, count // kept, RUN // kept):
            lines = range(block, min(block + RUN // kept, count // kept))
            for position in range(kept):
                for line in lines:
                    out[at(line * kept + position)] = source[at(line * length + skip + position)] * taps[0]
                for r in range(radius, 0, -1):
                    left, right = reflect(skip + position - r, length), reflect(skip + position + r, length)
                    for line in lines:
                        pair = source[at(line * length + left)] + source[at(line * length + right)]
                        out[at(line * kept + position)] += pair * taps[r]
            work = pace(work + (radius + 1) * RUN)
        return
    for outer in range(count // (kept * inner)):
        line, position = outer * length * inner, skip
        while position < skip + kept:
            # Away from the ends, neighbouring positions make one contiguous run.
            clear = min(length - radius, skip + kept) - position if position >= radius else 1
            positions = max(min(clear, RUN // inner), 1)
            centre, target = line + position * inner, (outer * kept + position - skip) * inner
            tap = taps[0]
            for i in range(positions * inner):
                out[at(target + i)] = source[at(centre + i)] * tap
            for r in range(radius, 0, -1):
                left = line + reflect(position - r, length) * inner
                right = line + reflect(position + r, length) * inner
                tap = taps[r]
                for i in range(positions * inner):
                    out[at(target + i)] += (source[at(left + i)] + source[at(right + i)]) * tap
            position += positions
            work = pace(work + (radius + 1) * (positions * inner + 8))
