"""A finished segmentation that lies in scratch space."""

import bisect
import itertools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gpuseg.backend.devices import CPU
from gpuseg.boxes import Box, Tiling, box_shape, overlap, within
from gpuseg.tiled.scratch import Scratch, Stored

#: A box's first pixel, which stands for it in a dictionary.
Corner: TypeAlias = tuple[int, ...]


def corner(box: Box) -> Corner:
    return tuple(side.start for side in box)


class Labels:
    """Slices like an array, with a start and a stop for each axis."""

    def __init__(self, scratch: Scratch, tiling: Tiling, regions: int, start_label: int) -> None:
        self.shape, self.regions, self.largest = tiling.shape, regions, start_label + regions - 1
        self.dtype = np.dtype(np.int32 if self.largest <= np.iinfo(np.int32).max else np.int64)
        #: Is told how many pixels each slice had.
        self.on_read: Callable[[int], object] = lambda pixels: None
        self._scratch, self._cuts = scratch, tiling.cuts
        self._tiles: dict[Corner, tuple[Stored, Stored]] = {}

    def add(self, tile: Box, numbers: Stored, label_of: np.ndarray) -> None:
        """Give the pixels of a tile, which have numbers of its own, the labels of those numbers."""
        self._tiles[corner(tile)] = numbers, self._scratch.keep(CPU.adopt(label_of).astype(self.dtype, copy=False))

    def __getitem__(self, box: Box) -> np.ndarray:
        labels = np.empty(box_shape(box), self.dtype)
        touched = [
            itertools.pairwise(cuts[bisect.bisect(cuts, side.start) - 1 : bisect.bisect_left(cuts, side.stop) + 1])
            for side, cuts in zip(box, self._cuts, strict=True)
        ]
        for sides in itertools.product(*touched):
            tile = tuple(itertools.starmap(slice, sides))
            part, (numbers, label_of) = overlap(tile, box), map(self._scratch.view, self._tiles[corner(tile)])
            _paint(labels[within(part, box)], label_of, numbers[within(part, tile)])
        self.on_read(labels.size)
        return labels


def _paint(labels: np.ndarray, label_of: np.ndarray, numbers: np.ndarray) -> None:
    def paint(box: Box) -> None:
        labels[box] = label_of.take(numbers[box])

    CPU.map(paint, Tiling.contiguous(CPU, labels.shape, 2).boxes if labels.size else [])
