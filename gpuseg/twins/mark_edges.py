"""The twin of ``kernels/mark_edges.cu``. It keeps repeated pairs, so that its loops have no branches and vectorise."""

import numpy as np

from gpuseg.twins._jit import at, twin

RUN = 256  # pixels whose marks stay in the first-level cache while each direction is tried


@twin
def mark_edges(
    count: int,
    first: int,
    planes: np.ndarray,
    channels: int,
    pixels: int,
    steps: np.ndarray,
    keys: np.ndarray,
    directions: int,
    reach: np.ndarray,
    row: int,
    either: int,
    low: float,
    high: float,
    marks: np.ndarray,
    found: np.ndarray,
) -> None:
    sums, bits, totals, opened = (
        np.empty(RUN),
        np.empty(RUN, np.int32),
        np.empty(RUN, np.int32),
        np.empty(RUN, np.int32),
    )
    for item in range(0, count, RUN):
        run, start = min(RUN, count - item), first + item
        for i in range(run):
            bits[i] = totals[i] = 0
        for direction in range(directions):
            step, bit, any_open = steps[direction], np.int32(1 << direction), np.int32(0)
            inside = min(run, pixels - start - step)
            for i in range(inside):
                a, b = keys[at(start + i)], keys[at(start + i + step)]
                is_live = np.int32(a & b if either else a | b) >= 0
                opened[i] = np.int32(reach[at(start + i)] & bit) if is_live & (a != b) else np.int32(0)
                any_open = np.int32(any_open | opened[i])
            if not any_open:
                continue
            for i in range(inside):
                sums[i] = 0.0
            for channel in range(channels):
                here = channel * pixels + start
                for i in range(inside):
                    difference = planes[at(here + i)] - planes[at(here + i + step)]
                    sums[i] += difference * difference
            for i in range(inside):
                mark = np.int32(opened[i] * ((low <= sums[i]) & (sums[i] < high)))
                bits[i] |= mark
                totals[i] += mark != 0
        for i in range(run):
            marks[at(item + i)], found[at(item + i)] = bits[i], totals[i]
