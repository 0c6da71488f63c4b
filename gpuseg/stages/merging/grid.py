"""The graph that joins each pixel to its neighbours."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.merge import Edges

Offset = tuple[int, ...]

NARROW = 4  # pixels; in such rows many edges are loops, which sort fastest with no weight


def forward_offsets(axes: int, connectivity: int) -> list[Offset]:
    """Return the steps to a pixel's later neighbours, in lexicographic order."""
    steps = itertools.product((-1, 0, 1), repeat=axes)
    return [step for step in steps if step > (0,) * axes and sum(map(abs, step)) <= connectivity]


def steps_on(shape: Sequence[int], offsets: Sequence[Offset]) -> tuple[list[Offset], np.ndarray]:
    """Return the offsets that fit in a grid, and how far each goes in its raster order."""
    offsets = [offset for offset in offsets if all(abs(step) < side for step, side in zip(offset, shape, strict=True))]
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return offsets, np.array(offsets, np.int64).reshape(-1, len(shape)) @ strides


def grid_edges(backend: Backend, planes: Array, offsets: Sequence[Offset]) -> Edges:
    """Return the edges of ``(channels, *shape)`` planes, weighted by colour distance, pixel by pixel.

    Edges that leave the grid or touch a missing (NaN) pixel are loops.
    """
    xp, shape = backend.xp, planes.shape[1:]
    offsets, steps = steps_on(shape, offsets)
    steps, pixels, directions = backend.adopt(steps), math.prod(shape), len(offsets)
    ends, weights = xp.empty((*shape, directions, 2), np.int32), xp.empty((*shape, directions), np.float64)
    backend.launch("edge_weights", weights.size, planes, len(planes), pixels, steps, directions, ends, weights)
    for direction, offset in enumerate(offsets):
        for axis, step in enumerate(offset):
            if axis and step:  # these wrapped round to another row
                wrapped = (slice(None),) * axis + (-1 if step > 0 else 0, ..., direction)
                ends[*wrapped, :] = 0
                if shape[axis] <= NARROW:
                    weights[wrapped] = 0
    return Edges(ends.reshape(-1, 2), weights.ravel())
