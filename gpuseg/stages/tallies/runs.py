"""Labels as runs: stretches of one region along a line, in raster order.

Threads divide the regions among them, and each adds its regions' runs in raster order. So no sums are merged, and
floats round in the same way however the work is divided.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend

LONGEST_RUN = 4096  # pixels; sums within a run then neither overflow nor lose precision
_SMALLEST_SHARE = 1 << 19  # numbers touched by one task
_LARGEST_SHARE = 1 << 21  # numbers in one task's rows, which then stay in the cache
_MOST_SHARES = 16  # unless labels are in raster order, each looks through all the runs
_SAMPLES = 1024


class Stack(NamedTuple):
    """Labels, and the row that each has in a table."""

    backend: Backend
    #: ``(images, depth, height, width)`` integers, C-contiguous.
    labels: Array
    start_label: int
    #: On the host: each image's first row, and then the number of rows.
    first_rows: np.ndarray

    @property
    def regions(self) -> int:
        return int(self.first_rows[-1])

    @property
    def lines(self) -> Array:
        return self.labels.reshape(-1, self.labels.shape[-1])

    def bands(self, work_per_pixel: int = 1) -> list[slice]:
        """Divide the lines for ``backend.map``."""
        return self.backend.bands(len(self.lines), self.lines.shape[1] * work_per_pixel)

    def rows_of(self, labels: Array, lines: Callable[[], Array]) -> Array:
        """Return the ``int32`` rows of some labels, or -1. ``lines()`` says where they lie, if that matters."""
        xp = self.backend.xp
        if self.start_label > np.iinfo(labels.dtype).max:
            return xp.full(labels.shape, -1, np.int32)
        if self.start_label < 0 or labels.dtype.itemsize < 4:
            labels = labels.astype(np.int64 if labels.dtype.itemsize >= 4 or self.start_label < -(2**30) else np.int32)
        rows = (labels - self.start_label).astype(np.int32, copy=False)
        if len(self.labels) > 1:
            first_rows = self.backend.adopt(self.first_rows.astype(np.int32))
            rows += first_rows.take(lines() // math.prod(self.labels.shape[1:3]))
        xp.copyto(rows, np.int32(-1), where=labels < self.start_label)
        return rows

    def rows_in(self, band: slice) -> Array:
        """Return the row of each pixel in some lines, or -1."""
        return self.rows_of(self.lines[band], lambda: self.backend.xp.arange(band.start, band.stop)[:, None])


class Runs(NamedTuple):
    #: ``int64``: each run's first pixel, and then the number of pixels.
    starts: Array
    #: ``int32``: each run's row, or -1 if it is left out.
    region: Array


def find_runs(stack: Stack, present: Array | None = None) -> Runs:
    """Return the runs. Pixels at which ``present`` is False are left out."""
    backend, lines, width = stack.backend, stack.lines, stack.lines.shape[1]
    present = None if present is None else present.reshape(lines.shape)

    def find(band: slice) -> Sequence[Array]:
        kept = None if present is None else present[band]
        starts = run_starts(backend, lines[band], *([] if kept is None else [kept]))
        region = stack.rows_of(lines[band].take(starts), lambda: band.start + starts // width)
        if kept is not None:
            region = backend.xp.where(kept.take(starts), region, np.int32(-1))
        starts += band.start * width
        if band.stop == len(lines):
            return backend.xp.concatenate([starts, backend.xp.full(1, lines.size, np.int64)]), region
        return starts, region

    return Runs(*backend.map_joined(find, stack.bands(2)))


def run_starts(backend: Backend, *planes: Array) -> Array:
    """Return the places at which a line starts or any of these ``(lines, width)`` arrays changes."""
    is_start, flat = backend.xp.empty(planes[0].shape, bool), [plane.ravel() for plane in planes]
    later = is_start.reshape(-1)[1:]
    backend.xp.not_equal(flat[0][1:], flat[0][:-1], out=later)
    for other in flat[1:]:
        later |= other[1:] != other[:-1]
    is_start[:, ::LONGEST_RUN] = True
    return backend.flatnonzero(is_start)  # host sync: one count


def each_share(stack: Stack, work_per_pixel: int, function: Callable[[int, int], Any]) -> list[Any]:
    """Return ``function(low, high)`` for ranges of rows that cover the table, and have about as many pixels each."""
    backend, pixels, cuts = stack.backend, stack.labels.size, {0, stack.regions}
    shares = min(backend.useful_tasks(), pixels * work_per_pixel // _SMALLEST_SHARE, _MOST_SHARES)
    if shares > 1:
        shares = min(max(shares, stack.regions * work_per_pixel // _LARGEST_SHARE), _MOST_SHARES)
        places = (backend.xp.arange(_SAMPLES) * (pixels * (math.sqrt(5) - 1) / 2)).astype(np.int64) % pixels
        rows = sorted(stack.rows_of(stack.labels.take(places), lambda: places // stack.labels.shape[-1]).tolist())
        rows = [row for row in rows if row >= 0]
        cuts.update(rows[len(rows) * share // shares] for share in range(1, shares) if rows)
    return backend.map(lambda ends: function(*ends), list(itertools.pairwise(sorted(cuts))))
