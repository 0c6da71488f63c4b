"""Points sorted into the cells of a grid, with nested boxes around runs of them.

The cells are far finer than the points and lie along a Z-order curve, so runs are small where points are dense.
Only the speed of a search depends on the grid, never its result. ``kernels/boxes.cuh`` describes the boxes.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend

GRID_AXES = 12  # the grid divides at most this many axes, the widest ones
CODE_BITS = 62
SAMPLE = 1024  # points that set the grid's extent


class PointGrid(NamedTuple):
    #: ``(n, d) float64``, in the order of their cells.
    points: Array
    #: ``int32``, the index that each of those had.
    order: Array
    #: ``(2 * leaves, 2, d) float64`` corners.
    boxes: Array
    #: The number of smallest boxes, a power of two.
    leaves: int
    #: The points in each of them.
    run: int


def point_grid(backend: Backend, points: Array, run: int) -> PointGrid:
    xp, (count, width) = backend.xp, points.shape
    order = cell_order(backend, points)
    points = points.take(order, axis=0)
    used = -(-count // run)
    leaves = 1 << (used - 1).bit_length()
    runs = xp.empty((width, used * run))
    runs[:, :count], runs[:, count:] = points.T, points[-1:].T
    runs = runs.reshape(width, used, run)
    boxes = xp.full((2 * leaves, 2, width), np.inf)
    boxes[:, 1] = -np.inf
    boxes[leaves : leaves + used, 0], boxes[leaves : leaves + used, 1] = runs.min(axis=2).T, runs.max(axis=2).T
    for first in (leaves >> level for level in range(1, leaves.bit_length())):
        left, right = boxes[2 * first : 4 * first : 2], boxes[2 * first + 1 : 4 * first : 2]
        xp.minimum(left[:, 0], right[:, 0], out=boxes[first : 2 * first, 0])
        xp.maximum(left[:, 1], right[:, 1], out=boxes[first : 2 * first, 1])
    return PointGrid(points, order.astype(np.int32), boxes, leaves, run)


def cell_order(backend: Backend, points: Array) -> Array:
    """Return an ``int64`` order of the points in which most that are close stay close. Every device agrees."""
    xp, count = backend.xp, len(points)
    sample = xp.sort(points[:: max(count // SAMPLE, 1)], axis=0)
    trim = len(sample) // 256  # a few far outliers must not put all other points into one cell
    low, extent = sample[trim], sample[-1 - trim] - sample[trim]
    if points.shape[1] > GRID_AXES:
        axes = backend.argsort(extent + 0.0)[-GRID_AXES:]
        points, low = points.take(axes, axis=1), low.take(axes)
    width = points.shape[1]
    bits, side = min(CODE_BITS // width, 24), xp.maximum(extent.max(), 1e-140)
    cells = points - (low - side / 2)
    cells *= 2.0 ** (bits - 1) / side
    cells = xp.ascontiguousarray(xp.clip(cells, 0, 2**bits - 1, out=cells), np.int64)
    codes = xp.empty(count, np.int64)
    backend.launch("cell_codes", count, cells, width, bits, codes)
    return backend.argsort(codes)
