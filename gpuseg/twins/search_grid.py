"""The twin of ``kernels/search_grid.cu``."""

import math

import numpy as np

from gpuseg.twins._boxes import box_after, squared_gap
from gpuseg.twins._jit import at, twin
from gpuseg.twins._nearest import distance_between, offer


@twin
def search_grid(
    count: int,
    points: np.ndarray,
    width: int,
    order: np.ndarray,
    boxes: np.ndarray,
    leaves: int,
    run: int,
    k: int,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    for point in range(count):
        worst, done = np.inf, leaves + point // run
        top = done
        while done:
            box = top
            while box:
                close = math.sqrt(squared_gap(boxes, width, box, points, point * width)) <= worst
                if close and box < leaves:
                    box *= 2
                    continue
                first = (box - leaves) * run
                for other in range(first, min(first + run, count) if close else first):
                    distance = distance_between(points, width, point, other)
                    if distance <= worst and other != point:
                        offer(indices, distances, point * k, k, order[at(other)], distance)
                        worst = distances[at(point * k + k - 1)]
                box = box_after(box, top)
            top, done = done ^ 1, done >> 1
