"""The twin of ``kernels/settle_modes.cu``. Better modes are always settled first, so one launch is enough."""

import math

import numpy as np

from gpuseg.backend.sources import constant
from gpuseg.twins._boxes import box_after, squared_gap
from gpuseg.twins._interrupt import pace
from gpuseg.twins._jit import at, twin
from gpuseg.twins._nearest import distance_between

KEPT, DROPPED = constant("settle_modes.cu", "KEPT"), constant("settle_modes.cu", "DROPPED")


@twin
def settle_modes(
    count: int,
    points: np.ndarray,
    width: int,
    order: np.ndarray,
    boxes: np.ndarray,
    leaves: int,
    run: int,
    place: np.ndarray,
    radius: float,
    state: np.ndarray,
) -> None:
    work = 0
    for mode in range(count):
        work = pace(work)
        point, verdict, box = place[mode], KEPT, 1
        while box and verdict == KEPT:
            work += 8 * width
            close = math.sqrt(squared_gap(boxes, width, box, points, point * width)) <= radius
            if close and box < leaves:
                box *= 2
                continue
            first = (box - leaves) * run
            for other in range(first, min(first + run, count) if close else first):
                if state[at(order[at(other)])] == KEPT and distance_between(points, width, point, other) <= radius:
                    verdict = DROPPED
            box = box_after(box, 1)
        state[mode] = verdict
