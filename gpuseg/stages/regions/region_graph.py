"""The region adjacency graph of some labels, with the sums that describe its regions and their borders.

All of it stays on the device. Its sums are of integers, so they are the same in any order.
``kernels/region_sums.cuh`` gives their columns.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.sources import constant
from gpuseg.stages.filters.cues import CELL_CUES, CHROMA_GAIN, VALUE_STEPS, Cues, band_share
from gpuseg.stages.filters.resampling import nearest
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.borders import Crossings, crossings, distinct_pairs, region_sizes, region_sums
from gpuseg.stages.regions.merge_tree import root_labels

SIZE, CELLS, CELL_SUMS, BINS, JOINT_BINS, LENGTH, GIVEN, LEVEL_SUMS, LEVEL_CUES = (
    constant("region_sums.cuh", name)
    for name in ("SIZE", "CELLS", "CELL_SUMS", "BINS", "JOINT_BINS", "LENGTH", "GIVEN", "LEVEL_SUMS", "LEVEL_CUES")
)
COARSE_SUMS, COARSE_LEVEL = constant("region_sums.cuh", "COARSE_SUMS"), 2
BAND_RANGE, CHROMA_RANGE, TEXTURE_RANGE = (0, 255), (-127 * CHROMA_GAIN, 153 * CHROMA_GAIN), (0, 96)
#: The centres of the joint histogram's bins, in lightness and in each chroma. Colours crowd near grey.
JOINT_CENTRES = (20, 75, 128, 180, 235), (-90, -20, 20, 120), (-130, -45, 0, 45, 110, 220)
FACE_STEPS = 16  # a face of a cube with a pixel's volume has this area
MOST_PARTS = 16  # of the borders, for threads; each part costs a look at every crossing
GIVEN_STEPS = 1 << 12  # a caller's strengths, from 0 to 1, are added up in these steps


class RegionGraph(NamedTuple):
    """Region ``i`` is the one labelled ``i``. Region 0 holds the pixels that are left out, and borders on none.

    The graphs of several images, laid end to end, are merged as one with the result that each would have alone.
    """

    #: ``(borders, 2) int32``.
    ends: Array
    #: ``int64``, a row for each border, and two for each region.
    border_sums: Array
    sums: Array
    outlines: Array
    #: ``int32``, a row for each region.
    histograms: Array
    #: For each region, the pixels present in its image, as ``float64``; and a ``uint32`` that settles ties.
    frame: Array
    keys: Array
    #: Of the cues. A graph without cues has none of either.
    levels: int
    lights: int
    is_volume: bool
    #: As ``kernels/describe_borders.cu`` lists them.
    measures: Array

    @property
    def planes(self) -> int:
        return (self.sums.shape[1] - CELL_SUMS - CELL_CUES) // 2

    def mean_colours(self) -> Array:
        """Return each region's mean in each plane but texture, as ``float64``."""
        return self.sums[:, CELL_SUMS + CELL_CUES :][:, : self.planes - 1] / self.sums[:, CELLS, None].clip(1, None)


def region_graph(
    backend: Backend,
    labels: Array,
    cues: Cues | None,
    connectivity: int,
    spacing: Sequence[float],
    boundaries: Array | None = None,
    groups: Array | None = None,
) -> RegionGraph:
    """Describe ``int32`` regions, labelled from 1 with none absent. ``boundaries`` is a caller's map, from 0 to 1.

    Regions are neighbours if they share a side. A diagonal counts only where nothing else links its two ends.
    Given each region's group, only those of one group are neighbours.
    """
    xp, regions = backend.xp, int(labels.max()) + 1  # host sync: one count
    planes, levels, lights = (cues.planes, len(cues.halvings), cues.lights) if cues else (0, 0, 0)
    sums = xp.zeros((regions, CELL_SUMS + CELL_CUES + 2 * planes), np.int64)
    histograms = xp.zeros((regions, planes * BINS + JOINT_BINS * (planes > lights + 1)), np.int32)
    bits = 3 if labels.size < 1 << 28 else 0  # a cell's shares in a histogram, whose totals have 31 bits

    def count_cells() -> None:
        sums[:, SIZE] = region_sizes(backend, labels, regions)
        if cues:
            _sum_cells(backend, _at_cells(backend, labels, cues.shape), cues.level(0), lights, bits, sums, histograms)
            coarse = cues.level(min(COARSE_LEVEL, levels - 1))
            values = xp.moveaxis(coarse[..., :CELL_CUES], -1, 0).astype(np.int32, order="C")
            owners = _at_cells(backend, labels, coarse.shape[:-1])
            sums[:, COARSE_SUMS:CELLS] = region_sums(backend, owners, regions, values)

    def find_borders() -> tuple[Crossings, Array, Array]:
        found = _crossings_within(backend, labels, 1, groups)
        return found, *distinct_pairs(backend, found.regions, regions)

    jobs: list[Callable[[], Any]] = [find_borders, count_cells]
    found, ends, border = backend.map(lambda job: job(), jobs)[0]
    may_be_apart = connectivity > 1 and (groups is not None or int(sums[0, SIZE]))  # host sync: one count
    if may_be_apart and (more := bridges(backend, labels, connectivity, ends, regions, groups)):
        found = Crossings(*(xp.concatenate(both) for both in zip(found, more, strict=True)))
        ends, border = distinct_pairs(backend, found.regions, regions)
    if cues and cues.shape != labels.shape:
        _sum_missed_cells(backend, found, labels.shape, cues, bits, sums, histograms)
    border_sums = _sum_borders(backend, found, border, len(ends), labels.shape, spacing, cues)
    ratio, given = math.prod(cues.shape) / labels.size if cues else 1.0, 1.0
    if boundaries is not None:
        strengths = xp.maximum(boundaries.take(found.pixels[:, 0]), boundaries.take(found.pixels[:, 1]))
        totals = region_sums(backend, border, len(ends), xp.rint(strengths[None] * GIVEN_STEPS).astype(np.int32))
        border_sums[:, GIVEN] = totals[:, 0] * border_sums[:, LENGTH] // totals[:, 1]
        given = int(totals[:, 0].sum()) / max(len(border), 1) or 1.0  # host sync: their mean along all borders

    unsigned = xp.ascontiguousarray(border_sums[:, : LEVEL_SUMS + levels * LEVEL_CUES])
    outlines = xp.zeros((regions, unsigned.shape[1]), np.int64)
    for side in xp.ascontiguousarray(ends.T):
        backend.launch("add_rows", unsigned.size, unsigned.shape[1], side, unsigned, outlines)

    measures = backend.adopt(np.array([ratio, FACE_STEPS, band_share(lights), given, 1 << bits], np.float64))
    frame = xp.zeros(regions) + sums[1:, SIZE].sum()
    keys = xp.arange(regions, dtype=np.uint32) * np.uint32(2654435761)
    is_volume = sum(length > 1 for length in labels.shape) == 3
    return RegionGraph(ends, border_sums, sums, outlines, histograms, frame, keys, levels, lights, is_volume, measures)


def linked_labels(backend: Backend, regions: int, ends: Array) -> Array:
    """Label the connected components of a graph, from 1 in order of their first regions. Region 0 is left out."""
    parent = backend.xp.arange(regions, dtype=np.int32)
    backend.launch("join_pairs", len(ends), backend.xp.ascontiguousarray(ends, np.int32), parent)
    return root_labels(backend, parent)


def _crossings_within(backend: Backend, labels: Array, connectivity: int, groups: Array | None) -> Crossings:
    found = crossings(backend, labels, connectivity)
    if groups is None:
        return found
    sides = lookup(backend, groups, found.regions)
    kept = backend.flatnonzero(sides[:, 0] == sides[:, 1])  # host sync: one count
    return Crossings(*(array.take(kept, axis=0) for array in found))


def bridges(
    backend: Backend, labels: Array, connectivity: int, ends: Array, regions: int, groups: Array | None = None
) -> Crossings | None:
    """Return the diagonal crossings between parts of the image that ``ends`` leave apart, if there are such parts."""
    part = linked_labels(backend, regions, ends)
    if int(part.max()) <= 1:  # host sync: one count
        return None
    every = _crossings_within(backend, labels, connectivity, groups)
    sides = lookup(backend, part, every.regions)
    apart = backend.flatnonzero(sides[:, 0] != sides[:, 1])  # host sync: one count
    return Crossings(*(array.take(apart, axis=0) for array in every))


def _at_cells(backend: Backend, labels: Array, cells: tuple[int, ...]) -> Array:
    """Return the label at the centre of each cell of a coarser grid."""
    for axis, (length, shorter) in enumerate(zip(labels.shape, cells, strict=True)):
        if shorter != length:
            labels = labels.take(backend.adopt(nearest(shorter, length)), axis=axis)
    return labels


def _sum_cells(
    backend: Backend, region: Array, cells: Array, lights: int, bits: int, sums: Array, histograms: Array
) -> None:
    planes = cells.shape[-1] - CELL_CUES
    ranges = np.array([BAND_RANGE] * lights + [CHROMA_RANGE] * (planes - lights - 1) + [TEXTURE_RANGE]) * VALUE_STEPS
    scale = ((BINS - 1) << (bits + 16)) / np.ptp(ranges, axis=1)
    low, scale = (backend.adopt(np.rint(row).astype(np.int32)) for row in (ranges[:, 0], scale))
    values = (np.arange(256) - 127.5) * 32 / VALUE_STEPS
    joint = np.array([np.interp(values, centres, 16 * np.arange(len(centres))) for centres in JOINT_CENTRES], np.int32)
    binning = low, scale, backend.adopt(joint), bits
    backend.launch("sum_cells", region.size, region, cells, planes, *binning, sums, histograms, histograms.shape[1])


def _sum_missed_cells(
    backend: Backend, found: Crossings, shape: tuple[int, ...], cues: Cues, bits: int, sums: Array, histograms: Array
) -> None:
    """Describe each region that holds no cell's centre by the cells along its border."""
    missed = backend.flatnonzero((sums[:, CELLS] == 0).take(found.regions))  # host sync: one count
    pixel, cell = found.pixels.take(missed).astype(np.int64), 0
    for axis, (length, shorter) in enumerate(zip(shape, cues.shape, strict=True)):
        cell = cell * shorter + pixel // math.prod(shape[axis + 1 :]) % length * shorter // length
    _sum_cells(backend, found.regions.take(missed), cues.cells.take(cell, axis=0), cues.lights, bits, sums, histograms)


def _sum_borders(
    backend: Backend,
    found: Crossings,
    border: Array,
    borders: int,
    shape: tuple[int, ...],
    spacing: Sequence[float],
    cues: Cues | None,
) -> Array:
    xp, lacking = backend.xp, 3 - len(shape)
    cues = cues or Cues(xp.empty((0, CELL_CUES), np.int16), (), shape, 0)
    levels, places = len(cues.halvings), backend.adopt(_cell_places(shape, cues._replace(cells=None)))
    areas = np.maximum(np.rint(FACE_STEPS * math.prod(spacing) ** (1 / len(shape)) / np.array(spacing)), 1)
    grid = backend.adopt(np.array([*(1,) * lacking, *shape, *(1,) * lacking, *areas], np.int64))
    sums = xp.zeros((borders, LEVEL_SUMS + levels * (LEVEL_CUES + cues.planes)), np.int64)
    # Each thread takes the crossings of its own borders, so no two add to one row.
    parts = min(len(backend.bands(len(border), 8 * levels + 1)), MOST_PARTS, borders)

    def add(part: int) -> None:
        pixels, regions, own = *found, border
        if parts > 1:
            chosen = backend.flatnonzero((own >= borders * part // parts) & (own < borders * (part + 1) // parts))
            pixels, regions, own = (array.take(chosen, axis=0) for array in (pixels, regions, own))
        pixels = xp.where(regions[:, :1] < regions[:, 1:], pixels, pixels[:, ::-1])
        backend.launch("sum_borders", len(own), pixels, own, grid, places, cues.cells, levels, cues.planes, sums)

    backend.map(add, range(parts))
    return sums


@lru_cache(maxsize=16)
def _cell_places(shape: tuple[int, ...], cues: Cues) -> np.ndarray:
    """Return ``kernels/sum_borders.cu``'s table of the cells at each coordinate, and either side of its far face."""
    shapes, tables = np.array(cues.shapes, np.int64).reshape(-1, len(shape)), []
    for axis, (length, cells) in enumerate(zip(shape, cues.shape, strict=True)):
        side = 2.0 ** np.array([level[axis] for level in cues.halvings])
        centres = (np.arange(length)[:, None, None] + [[0.5], [1], [1]]) * cells / length / side + [[0], [-0.5], [0.5]]
        places = np.floor(centres).astype(np.int64).clip(0, shapes[:, axis] - 1) * shapes[:, axis + 1 :].prod(axis=1)
        tables.append(places if axis else places + np.array(cues.starts[:-1], np.int64))
    return np.concatenate([np.zeros((3 - len(shape), 3, len(shapes)), np.int64), *tables])
