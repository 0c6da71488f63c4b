"""The twin of ``kernels/nearest_in_grid.cu``."""

import math

import numpy as np

from gpuseg.twins._boxes import box_after, squared_gap
from gpuseg.twins._interrupt import pace
from gpuseg.twins._jit import at, twin

FEW = 128  # points; up to this many, trying all of them in vector loops beats descending the boxes
RUN = 64  # queries that go through those loops together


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
    if size <= FEW:
        _try_all(count, queries, points.reshape(size, width).take(order.argsort(), axis=0), indices, distances)
    else:
        _descend(count, queries, size, points, width, order, boxes, leaves, run, indices, distances)


@twin
def _try_all(count: int, queries: np.ndarray, points: np.ndarray, indices: np.ndarray, distances: np.ndarray) -> None:
    (size, width), work = points.shape, 0
    planes, squared, least, best = np.zeros(width * RUN), np.empty(RUN), np.empty(RUN), np.empty(RUN, np.int64)
    for start in range(0, count, RUN):
        run, work = min(RUN, count - start), pace(work + RUN * size * width)
        for i in range(RUN):
            least[i], best[i] = np.inf, 0
        for axis in range(width):
            for i in range(run):
                planes[at(axis * RUN + i)] = queries[at((start + i) * width + axis)]
        for other in range(size):
            for i in range(RUN):  # a short last run has leftovers of the one before
                squared[i] = 0.0
            for axis in range(width):
                value = points[other, axis]
                for i in range(RUN):
                    gap = value - planes[at(axis * RUN + i)]
                    squared[i] += gap * gap
            for i in range(RUN):
                best[i] = other if squared[i] < least[i] else best[i]
                least[i] = min(least[i], squared[i])
        for i in range(run):
            indices[at(start + i)], distances[at(start + i)] = best[i], math.sqrt(least[i])


@twin
def _descend(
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
