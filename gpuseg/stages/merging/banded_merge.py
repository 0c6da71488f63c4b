"""The merge of a whole grid, a band of weights at a time, with exactly the result of taking all its edges in order.

This is for grids whose tiles settle little, such as volumes: waiting spreads through most of a tile. Here no edge
is stored until its band's turn, and then only if it could still merge two regions, which few can.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.stages.merging.forest import Forest, find_regions, raster_labels
from gpuseg.stages.merging.grid import Offset, steps_on
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.merging.merge import Edges, Rule, merge

PIXELS_PER_EDGE = 2  # a wider band lists more edges in vain, and each band costs a pass over the grid
SMALLEST_BAND = 1 << 16  # edges
SAMPLES = 1 << 14


def banded_bytes(channels: int) -> int:
    """Return the memory that each pixel needs, its planes included."""
    return 68 + 8 * channels


class BandedGrid:
    """The edges of contiguous ``(channels, *shape)`` planes, which are NaN where missing. None is below ``floor``."""

    def __init__(self, backend: Backend, planes: Array, offsets: Sequence[Offset], floor: float = 0.0) -> None:
        shape = planes.shape[1:]
        offsets, steps = steps_on(shape, offsets)
        self._backend, self._floor, self._pixels, self._directions = backend, floor, math.prod(shape), len(offsets)
        self._reach, self._keys = _reach(backend, shape, offsets), backend.xp.empty(self._pixels, np.int32)
        self._grid = planes, len(planes), self._pixels, backend.adopt(steps), self._keys
        self._row, self._band_edges = shape[-1], max(self._pixels // PIXELS_PER_EDGE, SMALLEST_BAND)
        self._is_sampled = self._pixels * self._directions > self._band_edges
        if self._is_sampled:
            self._sample_ends, self._sample_weights = self._sample(planes.reshape(len(planes), -1), steps)

    def merge(self, rule: Rule, forest: Forest) -> None:
        """Run every edge through a rule, lightest first and then by id."""
        backend, low, wanted = self._backend, self._floor, self._band_edges
        slabs = backend.bands(self._pixels, self._directions)
        while self._directions:
            self._find_live_roots(slabs, rule, forest, low)
            high = self._band_end(rule, low, wanted)
            if high == low:  # a great many ties, which need no sorting and so may go in parts
                high, step = math.nextafter(low, math.inf), -(-self._band_edges // self._directions)
                for part in pairwise([*range(0, self._pixels, step), self._pixels]):
                    edges = self._edges([slice(*part)], rule, low, high)
                    merge(backend, edges, backend.xp.arange(len(edges.weights), dtype=np.int64), rule, forest)
            else:
                edges = self._edges(slabs, rule, low, high)
                merge(backend, edges, backend.argsort(edges.weights), rule, forest)
                # Where many edges were left out as repeats, the next band may be wider.
                wanted = int(self._band_edges * np.clip(wanted / max(len(edges.weights), 1), 1, 2))
            del edges
            if (low := high) == math.inf:
                break

    def _sample(self, planes: Array, steps: np.ndarray) -> tuple[Array, np.ndarray]:
        """Return random edges' ends, and on the host their weights, with NaN for those that do not exist."""
        backend, xp, rng = self._backend, self._backend.xp, np.random.default_rng(0)
        pixel, direction = rng.integers(self._pixels, size=SAMPLES), rng.integers(self._directions, size=SAMPLES)
        ends = backend.adopt(np.stack([pixel, np.minimum(pixel + steps[direction], self._pixels - 1)]))
        inside = (CPU.adopt(self._reach.take(ends[0])) >> direction) & 1  # host syncs: the sample
        differences = CPU.adopt(xp.stack([plane.take(ends[0]) - plane.take(ends[1]) for plane in planes]))
        with np.errstate(over="ignore"):
            weights = np.maximum(np.sqrt(sum(row * row for row in differences)), self._floor)
        return ends, np.where(inside, weights, np.nan)

    def _find_live_roots(self, slabs: list[slice], rule: Rule, forest: Forest, low: float) -> None:
        def find(slab: slice) -> None:
            count = slab.stop - slab.start
            self._backend.launch("live_roots", count, slab.start, *forest, low, rule.min_size, self._keys)

        self._backend.map(find, slabs)

    def _band_end(self, rule: Rule, low: float, wanted: int) -> float:
        """Return the weight before which about so many edges are open. No label depends on it."""
        if not self._is_sampled:
            return math.inf
        a, b = CPU.adopt(self._keys.take(self._sample_ends))  # host sync: the sample
        is_open = (a != b) & ((a & b if rule.min_size else a | b) >= 0) & (self._sample_weights >= low)
        weights, share = self._sample_weights[is_open], SAMPLES * wanted // (self._pixels * self._directions)
        return float(np.partition(weights, share)[share]) if len(weights) > share else math.inf

    def _edges(self, slabs: list[slice], rule: Rule, low: float, high: float) -> Edges:
        """Return the open edges from ``low`` up to but without ``high``, in order of id."""
        backend, xp = self._backend, self._backend.xp
        squares = 0.0 if low == self._floor else _least_square(low), _least_square(high)
        test = self._directions, self._reach, self._row, min(rule.min_size, 1), *squares

        def in_slab(slab: slice) -> Edges:
            count = slab.stop - slab.start
            marks, found = xp.empty(count, np.int32), xp.empty(count, np.int32)
            backend.launch("mark_edges", count, slab.start, *self._grid, *test, marks, found)
            stops = xp.cumsum(found, dtype=np.int32)
            total = int(stops[-1])  # host sync: one count
            edges = Edges(xp.empty((total, 2), np.int32), xp.empty(total, np.float64))
            backend.launch(
                "list_edges", count if total else 0, slab.start, *self._grid, marks, stops, self._floor, *edges
            )
            return edges

        return Edges(*backend.map_joined(in_slab, slabs))


def grid_labels(backend: Backend, forest: Forest, shape: Sequence[int], start_label: int) -> Array:
    """Return the labels of a forest whose nodes are a grid's pixels."""
    regions = find_regions(backend, forest, backend.xp.arange(len(forest.parent), dtype=np.int32))
    return lookup(backend, raster_labels(backend, regions.first, start_label), regions.of_node).reshape(shape)


def _reach(backend: Backend, shape: Sequence[int], offsets: Sequence[Offset]) -> Array:
    """Return, for each pixel, a bit for each offset that stays on the grid."""
    reach = backend.xp.full((), -1, np.int32)
    for axis, length in enumerate(shape):
        along = np.full(length, -1, np.int32)
        for direction, offset in enumerate(offsets):
            if offset[axis]:
                along[-1 if offset[axis] > 0 else 0] &= ~(1 << direction)
        reach = reach[..., None] & backend.adopt(along)
    return reach.ravel()


def _least_square(weight: float) -> float:
    """Return the least number whose rounded root is at least this weight."""
    square = weight * weight
    while math.sqrt(square) < weight:
        square = math.nextafter(square, math.inf)
    while square and math.sqrt(below := math.nextafter(square, 0)) >= weight:
        square = below
    return square
