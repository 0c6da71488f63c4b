"""The twin of ``kernels/sum_windows.cu``. It walks all parts of the boxes at once."""

import numpy as np

from gpuseg.backend.sources import constant
from gpuseg.twins._boxes import box_after
from gpuseg.twins._interrupt import pace
from gpuseg.twins._jit import at, twin

RUN, WARP = constant("sum_windows.cu", "RUN"), constant("prelude.cuh", "WARP")


@twin
def sum_windows(
    count: int,
    centres: np.ndarray,
    width: int,
    squared_radius: float,
    runs: np.ndarray,
    whole: np.ndarray,
    boxes: np.ndarray,
    totals: np.ndarray,
    leaves: int,
    parts: int,
    sums: np.ndarray,
) -> None:
    squared, work = np.empty(RUN), 0
    for window in range(count // (WARP * parts)):
        row, box, work = window * (width + 1), 1, pace(work)
        while box:
            work += 16 * width
            least, most = 0.0, 0.0
            for axis in range(width):
                centre, low = centres[at(window * width + axis)], 2 * box * width + axis
                below, above = boxes[at(low)] - centre, centre - boxes[at(low + width)]
                gap, span = max(below, above, 0.0), min(below, above)
                least, most = least + gap * gap, most + span * span
            if most <= squared_radius:
                for axis in range(width + 1):
                    sums[at(row + axis)] += totals[at(box * (width + 1) + axis)]
            elif least <= squared_radius and box < leaves:
                box *= 2
                continue
            elif least <= squared_radius:
                start = (box - leaves) * width * RUN
                for place in range(RUN):
                    squared[place] = 0.0
                for axis in range(width):
                    centre, first = centres[at(window * width + axis)], at(start + axis * RUN)
                    for place in range(RUN):
                        gap = runs[first + at(place)] - centre
                        squared[place] += gap * gap
                inside = at(0)
                for place in range(RUN):
                    inside += at(squared[place] <= squared_radius)
                sums[at(row + width)] += inside
                for axis in range(width if inside else 0):
                    total, first = at(0), at(start + axis * RUN)
                    for place in range(RUN):
                        total += whole[first + at(place)] * at(squared[place] <= squared_radius)
                    sums[at(row + axis)] += total
            box = box_after(box, 1)
