"""The twin of ``kernels/nearest_in_grid.cu``."""

import math

import numpy as np

from gpuseg.twins._boxes import box_after, squared_gap
from gpuseg.twins._interrupt import pace
from gpuseg.twins._jit import at, twin


@twin
def nearest_in_grid(
    count: int,
    queries: np.ndarray,
    size: int,
    points: np.ndarray,
    width: int,
    order: np.ndarray,
    boxes: np.ndarray,
    leaves: int,
    run: int,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    work = 0
    for query in range(count):
        work = pace(work)
        own, done = query * width, 1
        while done < leaves:
            left = squared_gap(boxes, width, 2 * done, queries, own)
            done = 2 * done + (squared_gap(boxes, width, 2 * done + 1, queries, own) < left)
        least, best, top = np.inf, 0, done
        while done:
            box = top
            while box:
                work += 8 * width
                close = squared_gap(boxes, width, box, queries, own) <= least
                if close and box < leaves:
                    box *= 2
                    continue
                first = (box - leaves) * run
                for other in range(first, min(first + run, size) if close else first):
                    squared = 0.0
                    for axis in range(width):
                        gap = points[at(other * width + axis)] - queries[at(own + axis)]
                        squared += gap * gap
                    if squared < least or (squared == least and order[at(other)] < best):
                        least, best = squared, order[at(other)]
                box = box_after(box, top)
            top, done = done ^ 1, done >> 1
        indices[query], distances[query] = best, math.sqrt(least)
