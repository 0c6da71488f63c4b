"""Evidence for boundaries at scales that double: colour, texture, slope, ridges, grain and local contrast.

Only additions, products, quotients and square roots are used, in a fixed order, so every device gets the same bits.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.sources import constant
from gpuseg.boxes import Box, Tiling, box_shape, grow, within
from gpuseg.stages.filters.colour import to_lab
from gpuseg.stages.filters.resampling import halve, soften

CELL_CUES, RATIO_STEPS, VALUE_STEPS = (
    constant("region_sums.cuh", name) for name in ("CELL_CUES", "RATIO_STEPS", "VALUE_STEPS")
)
CHROMA_GAIN = 2.0
LARGEST_COLOUR = 32767 // VALUE_STEPS
NOISE_VARIANCE = 60.0  # a step much smaller than its root counts for little, however smooth its surroundings
FINEST_SIGMA = 1.5
HALVED_SIGMA = 1.28  # after halving a grid, this blur brings FINEST_SIGMA back, in the new grid's cells
#: How far the cues of the finest level, and of a coarser one, reach beyond a cell.
FINEST_MARGIN, MARGIN = 10, 4
SMALLEST_SIDE = 96  # of a tile, whose margins would otherwise be most of the work
MOST_LEVELS = 7


class Cues(NamedTuple):
    #: ``(cells, CELL_CUES + planes) int16``, level after level in raster order: each cell's cues, and its
    #: value in each plane. The planes are lightness and two chromas, or the picture's own bands; and then texture.
    cells: Array
    #: ``(levels, axes)``: how many times each axis of the finest grid has been halved.
    halvings: tuple[tuple[int, ...], ...]
    #: The finest grid.
    shape: tuple[int, ...]
    #: How many planes are lightness or bands.
    lights: int

    @property
    def planes(self) -> int:
        return self.cells.shape[1] - CELL_CUES

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [_halved(self.shape, level) for level in self.halvings]

    @property
    def starts(self) -> list[int]:
        """Each level's first cell, and then the number of cells."""
        return [0, *accumulate(map(math.prod, self.shapes))]

    def level(self, index: int) -> Array:
        """Return one level as ``(*shape, CELL_CUES + planes)``."""
        return self.cells[slice(*self.starts[index : index + 2])].reshape(*self.shapes[index], -1)


def band_share(lights: int) -> float:
    """Return how much each band counts in a sum of squares. Bands repeat each other, so many count less."""
    return 1 / math.sqrt(max(lights, 1))


def without_equal_colours(planes: Array) -> Array:
    """Return one plane of three that are equal, so that grey counts the same however it is stored."""
    if len(planes) != 3:
        return planes
    few = planes[:, *(slice(None, None, length // 8 + 1) for length in planes.shape[1:])]
    return planes[:1] if all((part[1:] == part[:1]).all() for part in (few, planes)) else planes  # host sync: one flag


def colour_planes(backend: Backend, planes: Array) -> Array:
    """Return ``float32`` working values as they are compared: three channels in CIELAB, and others as they are."""
    if len(planes) == 3:
        planes = to_lab(backend, planes.astype(np.float64, order="C")).astype(np.float32)
        planes[1:] *= CHROMA_GAIN
    return backend.xp.ascontiguousarray(planes.clip(-LARGEST_COLOUR, LARGEST_COLOUR))


def find_cues(backend: Backend, planes: Array, spacing: Sequence[float], levels: int = MOST_LEVELS) -> Cues:
    """Measure the cues of a sketch's planes, whose cells are this far apart along each axis."""
    planes = without_equal_colours(planes)
    shape, lights = planes.shape[1:], 1 if len(planes) == 3 else len(planes)
    # Only the axes whose cells are thinnest are halved, so that thick slices wait for the others to catch up.
    halvings = tuple(
        tuple(max(level - round(math.log2(step / min(spacing))), 0) for step in spacing) for level in range(levels + 1)
    )
    cues = Cues(None, halvings[:-1], shape, lights)
    cues = cues._replace(cells=backend.xp.empty((cues.starts[-1], CELL_CUES + len(planes) + 1), np.int16))
    read = partial(_finest_moments, backend, planes, lights)
    for level in range(levels):
        axes = [axis for axis, count in enumerate(halvings[level + 1]) if count > halvings[level][axis]]
        coarser = _measure_level(backend, read, cues, level, axes)
        read = partial(_part_of, backend, coarser)
    return cues


def squared_slope(backend: Backend, planes: Array) -> Array:
    out = backend.xp.empty(planes.shape, np.float32)
    backend.launch("squared_slope", out.size, planes, *(1, 1, *planes.shape[1:])[-3:], out)
    return out


def _measure_level(backend: Backend, read: Callable[[Box], Array], cues: Cues, level: int, axes: list[int]) -> Array:
    """Fill in one level, given the planes and their squares. Returns those of the next, which halves these axes."""
    xp, cells, planes = backend.xp, cues.level(level), cues.planes
    shape, steps = cells.shape[:-1], [int(axis in axes) for axis in range(len(cues.shape))]
    sigma, margin = (HALVED_SIGMA, MARGIN) if level else (FINEST_SIGMA, FINEST_MARGIN)
    coarser = xp.empty((2 * planes, *_halved(shape, steps)), np.float32)

    def measure(box: Box) -> None:
        wider = grow(box, margin, shape)
        sharp, inner = read(wider), within(box, wider)
        moments = soften(backend, sharp, sigma)
        packed = xp.empty((*box_shape(wider), CELL_CUES + planes), np.int16)
        terms = planes, *(1, *box_shape(wider))[-2:], band_share(cues.lights), FINEST_SIGMA**2, NOISE_VARIANCE
        slopes = squared_slope(backend, moments[:planes])
        backend.launch("pack_cues", moments[0].size, sharp, moments, slopes, *terms, packed)
        cells[box] = packed[inner]
        if level + 1 < len(cues.halvings):
            target = (slice(side.start >> step, -(-side.stop >> step)) for side, step in zip(box, steps, strict=True))
            coarser[:, *target] = halve(backend, moments, inner, axes)

    tile = max(backend.tile_pixels(math.prod(shape), 40 * planes), SMALLEST_SIDE ** len(shape))
    # Tiles begin at even places, so that each makes whole cells of the next level.
    cuts = [sorted({*(cut & ~1 for cut in axis[:-1]), axis[-1]}) for axis in Tiling.even(shape, tile).cuts]
    backend.map(measure, Tiling(cuts).boxes)
    return coarser


def _part_of(backend: Backend, planes: Array, box: Box) -> Array:
    return backend.xp.ascontiguousarray(planes[:, *box])


def _finest_moments(backend: Backend, planes: Array, lights: int, box: Box) -> Array:
    """Return a box's colours and texture, and then their squares."""
    xp, colours = backend.xp, colour_planes(backend, planes[:, *box])
    count = len(colours) + 1
    moments = xp.empty((2 * count, *colours.shape[1:]), np.float32)
    moments[: count - 1], moments[count - 1 : count] = colours, _texture(backend, colours[:lights])
    xp.multiply(moments[:count], moments[:count], out=moments[count:])
    return moments


def _texture(backend: Backend, planes: Array) -> Array:
    """Return the local mean slope. Its eighth root stands in for a logarithm, which devices round differently."""
    xp, (first, *others) = backend.xp, squared_slope(backend, planes)
    slope = xp.sqrt(sum(others, first) * (1 / len(planes)) if others else first)[None]
    return (xp.sqrt(xp.sqrt(xp.sqrt(soften(backend, slope, FINEST_SIGMA) + 2.55))) - 2.55**0.125) * 160


def _halved(shape: Sequence[int], times: Sequence[int]) -> tuple[int, ...]:
    return tuple(-(-length >> count) for length, count in zip(shape, times, strict=True))
