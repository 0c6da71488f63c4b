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


def grow(box: Box, margin: int, shape: Sequence[int]) -> Box:
    """Return a box widened on every side, as far as the image goes."""
    return tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, length))
        for side, length in zip(box, shape, strict=True)
    )


def within(inner: Box, outer: Box) -> Box:
    """Return a box as counted from the corner of one that contains it."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


def places(backend: Backend, box: Box, shape: Sequence[int]) -> Array:
    """Return the position of each pixel of a box in the image's raster order."""
    xp = backend.xp
    place = xp.arange(box[0].start, box[0].stop, dtype=np.int32)
    for side, length in zip(box[1:], shape[1:], strict=True):
        place = place[..., None] * length + xp.arange(side.start, side.stop, dtype=np.int32)
    return place


class Tiling:
    """An image divided into boxes of nearly equal size and sides, with at most about ``pixels`` in each."""

    def __init__(self, shape: tuple[int, ...], pixels: int) -> None:
        self.shape, self.counts = shape, [1] * len(shape)
        while math.prod(shape) > pixels * math.prod(self.counts):
            self.counts[max(range(len(shape)), key=lambda axis: shape[axis] / self.counts[axis])] += 1
        sides = [
            [slice(-(-i * length // count), -(-(i + 1) * length // count)) for i in range(count)]
            for length, count in zip(shape, self.counts, strict=True)
        ]
        self.boxes: list[Box] = list(itertools.product(*sides))

    def tile_at(self, place: Array) -> Array:
        """Return the index of the box that holds each position in raster order."""
        place, tile = place.astype(np.int64), 0
        for axis, (length, count) in enumerate(zip(self.shape, self.counts, strict=True)):
            coordinate = place // math.prod(self.shape[axis + 1 :]) % length
            tile = tile * count + coordinate * count // length
        return tile
