"""Sums over labelled regions, and the graph of regions that touch.

Sums are of integers, so they are the same in any order, on any device.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from operator import mul
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.boxes import Box, Tiling, box_shape, with_neighbours, within
from gpuseg.stages.merging.grid import Offset, forward_offsets
from gpuseg.stages.merging.lookup import lookup


class Crossings(NamedTuple):
    """The pairs of neighbouring pixels that lie in different regions."""

    #: ``(crossings, 2) int32`` positions in raster order.
    pixels: Array
    #: ``(crossings, 2) int32``, the regions of those pixels.
    regions: Array


def small_numbers(backend: Backend, labels: Array) -> tuple[Array, int]:
    """Return any integer labels as ``int32`` numbers from 0 up, not all of them used, and a bound on them."""
    least, most = int(labels.min()), int(labels.max())  # host sync: two numbers
    if least >= 0 and most <= labels.size:
        return labels.astype(np.int32, order="C", copy=False), most + 1
    # Labels come in runs, so only the first of each is sorted.
    xp, flat = backend.xp, labels.ravel()
    starts = xp.concatenate([xp.zeros(1, np.int64), backend.flatnonzero(flat[1:] != flat[:-1]) + 1])
    distinct, numbers = xp.unique(flat.take(starts), return_inverse=True)
    lengths = xp.concatenate([starts[1:], xp.full(1, len(flat), np.int64)]) - starts
    return xp.repeat(numbers.astype(np.int32), lengths).reshape(labels.shape), len(distinct)  # host sync: one count


def region_sums(backend: Backend, region: Array, regions: int, values: Array, onto: Array | None = None) -> Array:
    """Add up ``(channels, *region.shape) int32`` values by ``int32`` region, from 0 to ``regions - 1``.

    Returns ``(regions, channels + 1) int64``, whose last column counts each region's items. Given earlier
    sums as ``onto``, it adds to those in place.
    """
    sums = backend.xp.zeros((regions, len(values) + 1), np.int64) if onto is None else onto
    backend.launch("sum_regions", region.size, region, values, len(values), sums)
    return sums


def region_sizes(backend: Backend, labels: Array, regions: int | None = None) -> Array:
    """Count the pixels of each ``int32`` label from 0 up. Without the number of regions, that takes a host sync."""
    regions = int(labels.max()) + 1 if regions is None else regions
    return region_sums(backend, labels, regions, backend.xp.empty((0, labels.size), np.int32))[:, 0]


def crossings(backend: Backend, labels: Array, connectivity: int) -> Crossings:
    """Return where ``int32`` labels change between neighbours. Label 0 is left out, and borders on nothing."""
    xp, offsets = backend.xp, forward_offsets(labels.ndim, connectivity)
    pixels = neighbours_where(backend, labels.shape, offsets, lambda here, there: labels[here] != labels[there])
    regions = lookup(backend, labels, pixels)
    if not regions.all():  # host sync: one flag
        kept = backend.flatnonzero(xp.minimum(regions[:, 0], regions[:, 1]) > 0)  # host sync: one count
        pixels, regions = pixels.take(kept, axis=0), regions.take(kept, axis=0)
    return Crossings(pixels, regions)


def neighbours_where(
    backend: Backend, shape: tuple[int, ...], offsets: Sequence[Offset], test: Callable[[Box, Box], Array]
) -> Array:
    """Return the ``(pairs, 2) int32`` places of the neighbours that pass a test, offset by offset in raster order."""
    xp, strides = backend.xp, [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]

    def find(task: tuple[Offset, Box]) -> Array:
        offset, box = task
        (here, there), passes = with_neighbours(box, offset, shape), xp.zeros(box_shape(box), bool)
        passes[within(here, box)] = test(here, there)
        pixel = backend.flatnonzero(passes).astype(np.int32)  # host sync: one count
        if first := sum(side.start * stride for side, stride in zip(box, strides, strict=True)):
            pixel += first
        return xp.stack([pixel, pixel + sum(map(mul, offset, strides))], axis=1)

    parts = backend.map(find, list(product(offsets, Tiling.contiguous(backend, shape, 1).boxes)))
    return xp.concatenate(parts) if parts else xp.empty((0, 2), np.int32)


def distinct_pairs(backend: Backend, ends: Array, regions: int) -> tuple[Array, Array]:
    """Return the distinct unordered pairs among ``(n, 2) int32`` ends, sorted, and each row's index among them."""
    xp = backend.xp
    keys = xp.minimum(ends[:, 0], ends[:, 1]).astype(np.int64) * regions + xp.maximum(ends[:, 0], ends[:, 1])
    order = backend.argsort(keys)
    keys = keys.take(order)
    is_new = xp.ones(len(keys), bool)
    is_new[1:] = keys[1:] != keys[:-1]
    pair_of = xp.empty(len(keys), np.int32)
    pair_of[order] = xp.cumsum(is_new, dtype=np.int32) - 1
    keys = keys.take(backend.flatnonzero(is_new))  # host sync: one count
    return xp.stack([keys // regions, keys % regions], axis=1).astype(np.int32), pair_of
