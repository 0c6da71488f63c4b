"""Boxes of pixels, and how an image is divided into them."""

import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gpuseg.backend import Array, Backend

#: One slice an axis, each with its start and stop.
Box: TypeAlias = tuple[slice, ...]


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def grow(box: Box, margin: int | Sequence[int], shape: Sequence[int]) -> Box:
    """Return a box widened on every side, as far as the image goes. Each axis may have its own margin."""
    margins = [margin] * len(box) if isinstance(margin, int) else margin
    return tuple(
        slice(max(side.start - width, 0), min(side.stop + width, length))
        for side, width, length in zip(box, margins, shape, strict=True)
    )


def shrink(box: Box, shape: Sequence[int]) -> Box:
    """Return a box without the pixels that touch the rest of the image."""
    return tuple(
        slice(side.start + (side.start > 0), side.stop - (side.stop < length))
        for side, length in zip(box, shape, strict=True)
    )


def within(inner: Box, outer: Box) -> Box:
    """Return a box as counted from the corner of one that contains it."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


def moved(box: Box, shift: Sequence[int]) -> Box:
    return tuple(slice(side.start + step, side.stop + step) for side, step in zip(box, shift, strict=True))


def with_neighbours(box: Box, offset: Sequence[int], shape: Sequence[int]) -> tuple[Box, Box]:
    """Return the pixels of a box that have a neighbour at ``offset``, and those neighbours."""
    starts = [max(side.start, -step) for side, step in zip(box, offset, strict=True)]
    stops = [min(side.stop, length - step) for side, length, step in zip(box, shape, offset, strict=True)]
    here = tuple(slice(start, max(start, stop)) for start, stop in zip(starts, stops, strict=True))
    return here, moved(here, offset)


def places(backend: Backend, box: Box, shape: Sequence[int]) -> Array:
    """Return the position of each pixel of a box in the image's raster order."""
    xp = backend.xp
    place = xp.arange(box[0].start, box[0].stop, dtype=np.int32)
    for side, length in zip(box[1:], shape[1:], strict=True):
        place = place[..., None] * length + xp.arange(side.start, side.stop, dtype=np.int32)
    return place


def overlap(a: Box, b: Box) -> Box:
    return tuple(slice(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a, b, strict=True))


def outer_places(place: Array, box: Box, shape: Sequence[int]) -> Array:
    """Turn positions in a box's own raster order into ``int64`` positions in the image's."""
    place, outer, stride = place.astype(np.int64), 0, 1
    for side, length in zip(reversed(box), reversed(shape), strict=True):
        outer = outer + (place % (side.stop - side.start) + side.start) * stride
        place, stride = place // (side.stop - side.start), stride * length
    return outer


def contains(box: Box, place: Array, shape: Sequence[int]) -> Array:
    """Return whether a box holds each of these positions in the image's raster order."""
    inside = place >= 0
    for side, length in zip(reversed(box), reversed(shape), strict=True):
        coordinate, place = place % length, place // length
        inside &= (coordinate >= side.start) & (coordinate < side.stop)
    return inside


class Tiling:
    """An image divided into boxes, in raster order. ``cuts`` has each axis's boundaries, both ends included."""

    def __init__(self, cuts: Sequence[Sequence[int]]) -> None:
        self.cuts, self.shape = cuts, tuple(axis[-1] for axis in cuts)
        sides = [[slice(*side) for side in itertools.pairwise(axis)] for axis in cuts]
        self.boxes: list[Box] = list(itertools.product(*sides))

    @classmethod
    def even(cls, shape: Sequence[int], pixels: int) -> "Tiling":
        """Divide an image into boxes of nearly equal size and sides, with at most about ``pixels`` in each."""
        counts = [1] * len(shape)
        while math.prod(shape) > pixels * math.prod(counts):
            counts[max(range(len(shape)), key=lambda axis: shape[axis] / counts[axis])] += 1
        return cls([_divide(length, count) for length, count in zip(shape, counts, strict=True)])

    @classmethod
    def contiguous(cls, backend: Backend, shape: Sequence[int], work_per_pixel: int) -> "Tiling":
        """Divide an image as ``backend.bands`` would its pixels. Each box is one stretch of the raster order."""
        cuts, parts = [], len(backend.bands(math.prod(shape), work_per_pixel))
        for length in shape:
            cuts.append(_divide(length, min(parts, length)))
            parts = -(-parts // length)
        return cls(cuts)

    @classmethod
    def regular(cls, shape: Sequence[int], sides: Sequence[int]) -> "Tiling":
        """Divide an image into boxes with these sides, but for the last along each axis."""
        return cls([[*range(0, length, side), length] for length, side in zip(shape, sides, strict=True)])

    @classmethod
    def of_box(cls, box: Box, pixels: int) -> "Tiling":
        """Like :meth:`even`, for one box of an image."""
        cuts = cls.even(box_shape(box), pixels).cuts
        return cls([[side.start + cut for cut in axis] for side, axis in zip(box, cuts, strict=True)])

    def grouped(self, side: int) -> tuple["Tiling", list[list[int]]]:
        """Return a coarser tiling, with at most ``side`` of these boxes along each axis of a box, and their indices."""
        counts = [len(axis) - 1 for axis in self.cuts]
        groups = Tiling([_divide(count, -(-count // side)) for count in counts])
        index = np.arange(len(self.boxes)).reshape(counts)
        coarse = Tiling([[axis[cut] for cut in kept] for axis, kept in zip(self.cuts, groups.cuts, strict=True)])
        return coarse, [index[group].ravel().tolist() for group in groups.boxes]


def _divide(length: int, parts: int) -> list[int]:
    return [part * length // parts for part in range(parts + 1)]
