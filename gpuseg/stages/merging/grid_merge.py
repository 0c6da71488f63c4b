"""Felzenszwalb's merge on the grid of a picture's pixels, with its channels together or apart.

Images are merged in tiles. Volumes, images that tiles cannot settle, and large images that a GPU takes whole are
merged in bands of weight.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.boxes import Box, Tiling, grow, within
from gpuseg.inputs import Picture
from gpuseg.stages.filters.smoothing import blur, blur_present, gaussian_taps
from gpuseg.stages.filters.stack import Stack
from gpuseg.stages.merging.banded_merge import BandedGrid, banded_bytes, grid_labels
from gpuseg.stages.merging.criterion import Criterion
from gpuseg.stages.merging.forest import Forest
from gpuseg.stages.merging.grid import Offset, forward_offsets, grid_edges
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.merging.merge import Edges, Rule
from gpuseg.stages.merging.tiled_merge import BoxGraph, TooMuchDeferred, merge_in_tiles

EVERY_CHANNEL = slice(None)
BLUR_TILES = 4  # margins are read twice, so a box that is only blurred is several tiles large
MOST_DEFERRED = 1.6  # edges a pixel; past this, bands of weights are faster than tiles, and smaller
LARGEST_SORTED = 1 << 22  # pixels; in a larger tile, bands repay their passes over it by sorting half the edges
FEW_CHANNELS = 4  # bands hold the whole smoothed image, which is too much with more


class Smoothed:
    """A picture that is blurred as it is read, by one sigma for each of its last axes."""

    def __init__(self, picture: Picture | Stack, sigmas: Sequence[float]) -> None:
        self.picture, self.axes = picture, len(sigmas)
        taps = {sigma: picture.backend.adopt(gaussian_taps(sigma)) for sigma in set(sigmas)}
        self._taps = tuple(taps[sigma] for sigma in sigmas)
        self.radii = [len(along) - 1 for along in self._taps]
        self.least_tile = math.prod(max(2 * radius, 1) for radius in self.radii)

    def offsets(self, connectivity: int) -> list[Offset]:
        """Return the steps to a pixel's later neighbours along the axes that are blurred."""
        stacked = (0,) * (len(self.picture.shape) - self.axes)
        return [stacked + offset for offset in forward_offsets(self.axes, connectivity)]

    def read(self, box: Box, channels: slice = EVERY_CHANNEL) -> Array:
        picture, axes = self.picture, self.axes
        radii = [0] * (len(box) - axes) + self.radii
        with_margin = tuple(grow(box, radius, picture.shape)[axis] for axis, radius in enumerate(radii))
        smooth = blur if picture.complete else blur_present
        return smooth(
            picture.backend, picture.read(with_margin)[channels], self._taps, within(box, with_margin)[-axes:]
        )

    def whole(self) -> Array:
        """Return all of it, blurred box by box."""
        backend, shape, channels = self.picture.backend, self.picture.shape, self.picture.channels
        pixels = max(BLUR_TILES * backend.tile_pixels(math.prod(shape), 128 * channels), self.least_tile)
        if len(boxes := Tiling.even(shape, pixels).boxes) == 1:
            return self.read(boxes[0])
        planes = backend.xp.empty((channels, *shape), np.float64)

        def fill(box: Box) -> None:
            planes[:, *box] = self.read(box)

        backend.map(fill, boxes)
        return planes


class GridJob(NamedTuple):
    graph_of: BoxGraph
    rules: tuple[Rule, Rule]
    #: How far beyond a box ``graph_of`` reads.
    margin: int
    #: In smaller tiles than this many pixels, the margins would be most of the work.
    least_tile: int


def working_bytes(axes: int, channels: int) -> int:
    """Return the memory that each pixel of a tile needs while the tile is merged."""
    return 64 * (3**axes // 2) + 24 * channels


def kept_bytes(axes: int, channels: int, by_channel: bool) -> int:
    """Return the memory that each pixel needs for as long as the merge lasts."""
    if axes == 3:
        return banded_bytes(channels) + 8 * channels * by_channel
    in_bands = banded_bytes(channels) if channels <= FEW_CHANNELS else 0
    return max(16 * (3**axes // 2), in_bands) + 4 * channels * by_channel


def describe_grid(
    smoothed: Smoothed, connectivity: int, criterion: Criterion, channels: slice = EVERY_CHANNEL
) -> GridJob:
    """Return the graph along the axes that are blurred. The picture is only read box by box."""
    backend, offsets = smoothed.picture.backend, smoothed.offsets(connectivity)

    def graph_of(box: Box) -> tuple[Edges, Forest]:
        planes = smoothed.read(box, channels)
        return criterion.floored(backend, grid_edges(backend, planes, offsets)), _forest(backend, planes, criterion)

    return GridJob(graph_of, criterion.rules(backend), max(smoothed.radii), smoothed.least_tile)


def merge_grid(smoothed: Smoothed, connectivity: int, criterion: Criterion, start_label: int) -> Array:
    """Return the labels that the distance between whole colours gives."""
    picture = smoothed.picture
    if smoothed.axes < 3 and not LARGEST_SORTED < math.prod(picture.shape) <= _tile_pixels(smoothed):
        # Smooth rings, and chains of ties, wait from side to side of every tile, as volumes do.
        most_deferred = MOST_DEFERRED * math.prod(picture.shape) if picture.channels <= FEW_CHANNELS else math.inf
        with suppress(TooMuchDeferred):
            return _in_tiles(smoothed, describe_grid(smoothed, connectivity, criterion), start_label, most_deferred)
    return merge_in_bands(picture.backend, smoothed.whole(), smoothed.offsets(connectivity), criterion, start_label)


def merge_by_channel(smoothed: Smoothed, connectivity: int, criterion: Criterion, start_label: int) -> Array:
    """Return the connected pieces in which every channel's own regions agree. Only then are small ones absorbed."""
    backend, xp, alone = smoothed.picture.backend, smoothed.picture.backend.xp, criterion._replace(min_size=0)
    # A scale of 0 merges just the edges of no weight.
    agreeing = Criterion(0.0, criterion.min_size)
    if smoothed.axes == 3:
        planes, offsets = smoothed.whole(), smoothed.offsets(connectivity)
        own_labels = xp.empty(planes.shape, np.float64)
        for channel, plane in enumerate(planes):
            own_labels[channel] = xp.where(
                xp.isnan(plane), np.nan, merge_in_bands(backend, plane[None], offsets, alone, 1)
            )
        return merge_in_bands(backend, planes, offsets, agreeing, start_label, first_on=own_labels)

    by_channel = [
        _in_tiles(smoothed, describe_grid(smoothed, connectivity, alone, slice(channel, channel + 1)), 1)
        for channel in range(smoothed.picture.channels)
    ]
    job = describe_grid(smoothed, connectivity, agreeing)

    def graph_of(box: Box) -> tuple[Edges, Forest]:
        # An edge that has no weight already is within a region of every channel.
        (ends, weights), forest = job.graph_of(box)
        parted = xp.zeros(len(weights), bool)
        for labels in by_channel:
            regions = lookup(backend, labels[box], ends)
            parted |= regions[:, 0] != regions[:, 1]
        return Edges(ends, xp.where(parted, weights, 0.0)), forest

    return _in_tiles(smoothed, job._replace(graph_of=graph_of), start_label)


def merge_in_bands(
    backend: Backend,
    planes: Array,
    offsets: Sequence[Offset],
    criterion: Criterion,
    start_label: int,
    first_on: Array | None = None,
) -> Array:
    """Return the labels of planes that are all at hand. ``first_on`` takes their place until small regions are due."""
    forest, (by_evidence, by_size) = _forest(backend, planes, criterion), criterion.rules(backend)
    BandedGrid(backend, planes if first_on is None else first_on, offsets, criterion.floor).merge(by_evidence, forest)
    if criterion.min_size > 1:
        BandedGrid(backend, planes, offsets, criterion.floor).merge(by_size, forest)
    return grid_labels(backend, forest, planes.shape[1:], start_label)


def _forest(backend: Backend, planes: Array, criterion: Criterion) -> Forest:
    return criterion.forest(backend, (~backend.xp.isnan(planes[0])).astype(np.int32).ravel())


def _tile_pixels(smoothed: Smoothed) -> int:
    picture = smoothed.picture
    return picture.backend.tile_pixels(math.prod(picture.shape), working_bytes(smoothed.axes, picture.channels))


def _in_tiles(smoothed: Smoothed, job: GridJob, start_label: int, most_deferred: float = math.inf) -> Array:
    tiling = Tiling.even(smoothed.picture.shape, max(_tile_pixels(smoothed), job.least_tile))
    return merge_in_tiles(smoothed.picture.backend, tiling, job.graph_of, job.rules, start_label, most_deferred)
