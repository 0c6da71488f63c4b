"""What is known of labelled regions and their borders. The device sums it up, and the small result is on the host."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.stages.filters.cues import CHROMA_GAIN, Cues
from gpuseg.stages.filters.resampling import nearest
from gpuseg.stages.merging.forest import find_regions, singletons
from gpuseg.stages.regions.borders import Crossings, crossings, distinct_pairs, region_sums

UNIT = 256  # cues are added up as whole numbers of 1 / UNIT
BINS = 24
BAND_RANGE, CHROMA_RANGE, TEXTURE_RANGE = (0, 255), (-127 * CHROMA_GAIN, 153 * CHROMA_GAIN), (0, 96)
TEXTURE_SHARE = 0.35  # of a histogram; the rest is colour

#: The weights of local contrast, prominence and the step in colour across a border, and their means in photographs.
CUE_WEIGHTS, TYPICAL_CUES = np.array([0.48, 0.3, 0.22]), np.array([1.05, 0.85, 22.0])
#: A cue is divided by its mean in this image to this power, and by its typical mean to the rest.
ADAPTATION = 0.25


class RegionGraph(NamedTuple):
    """NumPy arrays. Node ``i`` is the region labelled ``i + 1``."""

    #: ``(edges, 2) int32``, the lesser node first.
    ends: np.ndarray
    #: ``float64``: how many pairs of pixels face each other across each border, each counted by its face's area.
    length: np.ndarray
    #: ``float64``: the mean evidence for a boundary along each border. It is about 1 on an ordinary one.
    strength: np.ndarray
    #: ``float64`` pixels.
    size: np.ndarray
    #: ``(nodes, bins) float32``: the histograms of all planes side by side. A row adds up to the region's size.
    histograms: np.ndarray
    #: The pixels on a cut across a square, or cube, of the image's size. Borders grow with it.
    girth: float = 1.0

    def relative(self, values: np.ndarray, most: float = math.inf) -> np.ndarray:
        """Divide the edges' values by their mean along all borders, unless that is 0, or by ``most`` if it is less."""
        total = (values * self.length).sum()
        return values / min(total / self.length.sum(), most) if total else values

    def unlikeness(self) -> np.ndarray:
        """Return the Hellinger distance across each edge, up to a factor."""
        roots = np.sqrt(self.histograms / self.size[:, None].astype(np.float32))
        return np.linalg.norm(roots[self.ends[:, 0]] - roots[self.ends[:, 1]], axis=1).astype(np.float64)

    def roughness(self) -> np.ndarray:
        """Return each region's total of the texture plane, whose range counts as 1."""
        return (self.histograms[:, -BINS:] * np.linspace(0, 1 / TEXTURE_SHARE, BINS)).sum(axis=1)

    def condensed(self, group: np.ndarray) -> "RegionGraph":
        """Return the graph between groups of nodes, which are ``int32`` and consecutive from 0."""
        from scipy.sparse import csr_array

        ends, groups = group.take(self.ends), int(group.max()) + 1
        kept = np.flatnonzero(ends[:, 0] != ends[:, 1])
        ends, edge_of = distinct_pairs(CPU, ends[kept], groups)
        length = np.bincount(edge_of, self.length[kept]).astype(np.float64)
        strength = np.bincount(edge_of, (self.length * self.strength)[kept]) / length
        members = csr_array((np.ones(len(group), np.float32), group, np.arange(len(group) + 1))).T
        return RegionGraph(ends, length, strength, np.bincount(group, self.size), members @ self.histograms, self.girth)


class Borders(NamedTuple):
    """Where the edges of a region graph lie. These arrays stay on the device."""

    #: ``(crossings, 2) int32`` positions in raster order.
    pixels: Array
    #: Each crossing's edge.
    edge: Array


def region_graph(
    backend: Backend,
    labels: Array,
    cues: Cues,
    connectivity: int,
    boundaries: Array | None = None,
    spacing: Sequence[float] = (1.0,),
) -> tuple[RegionGraph, Borders]:
    """Describe ``int32`` regions, labelled from 1 with none absent. A map of ``boundaries`` replaces the cues' own.

    Regions are neighbours if they share a side. A diagonal counts only where nothing else links its two ends.
    """
    xp, regions = backend.xp, int(labels.max())  # host sync: one count
    found = crossings(backend, labels, 1)
    size = CPU.adopt(region_sums(backend, labels, regions + 1, xp.empty((0, labels.size), np.int32))[:, 0])
    ends, edge = distinct_pairs(backend, found.regions, regions + 1)
    if connectivity > 1 and size[0]:
        found = _with_bridges(backend, labels, connectivity, found, CPU.adopt(ends), regions)
        ends, edge = distinct_pairs(backend, found.regions, regions + 1)

    cells = _cells_across(backend, found.pixels, labels.shape, cues.planes.shape[1:])
    if boundaries is None:
        values = _cues_across(backend, cues, cells, found.regions[:, 0] < found.regions[:, 1])
    else:
        values = xp.maximum(boundaries.take(found.pixels[:, 0]), boundaries.take(found.pixels[:, 1]))[None] * UNIT
    values = xp.rint(values * UNIT).astype(np.int32)
    if max(spacing) == 1:
        sums = CPU.adopt(region_sums(backend, edge, len(ends), values))  # host sync
    else:
        sums = _sums_by_area(backend, Borders(found.pixels, edge), len(ends), values, labels.shape, spacing)
    length, size = sums[:, -1].astype(np.float64), size[1:].astype(np.float64)
    means = sums[:, :-1] / (UNIT * length[:, None])

    histograms = _histograms(backend, labels, cues, size, found.regions, cells)
    graph = RegionGraph(
        CPU.adopt(ends) - np.int32(1), length, length, size, histograms, size.sum() ** (1 - 1 / labels.ndim)
    )
    strength = _strength(means, length, cues.shares[:-1]) if boundaries is None else graph.relative(means[:, 0])
    return graph._replace(strength=strength), Borders(found.pixels, edge)


def linked_groups(nodes: int, ends: np.ndarray) -> np.ndarray:
    """Return the connected piece of each node of a graph on the host, in order of the pieces' first nodes."""
    forest, every = singletons(CPU, np.ones(nodes, np.int32)), np.arange(nodes, dtype=np.int32)
    CPU.launch("join_pairs", len(ends), np.ascontiguousarray(ends, np.int32), forest.parent)
    return find_regions(CPU, forest, every).of_node - 1  # on a CPU, a piece's root is its first node


def _sums_by_area(
    backend: Backend, borders: Borders, edges: int, values: Array, shape: tuple[int, ...], spacing: Sequence[float]
) -> np.ndarray:
    """Like :func:`region_sums`, with each crossing weighted by its face's area, where a pixel's volume is 1."""
    step, axes = borders.pixels[:, 1] - borders.pixels[:, 0], len(shape)
    group = borders.edge * np.int32(axes)
    for axis in range(1, axes):
        group += (step < math.prod(shape[axis:])).astype(np.int32)
    sums = CPU.adopt(region_sums(backend, group, edges * axes, values))  # host sync
    areas = math.prod(spacing) ** (1 / axes) / np.array(spacing)
    return (sums.reshape(edges, axes, len(values) + 1) * areas[:, None]).sum(axis=1)


def _with_bridges(
    backend: Backend, labels: Array, connectivity: int, sides: Crossings, ends: np.ndarray, regions: int
) -> Crossings:
    """Add the diagonal crossings between parts of the image that no side joins."""
    xp, piece = backend.xp, linked_groups(regions + 1, ends)
    if piece.max() <= 1:  # piece 0 is what is left out
        return sides
    every = crossings(backend, labels, connectivity)
    pieces = backend.adopt(piece).take(every.regions)
    bridges = xp.flatnonzero(pieces[:, 0] != pieces[:, 1])  # host sync: one count
    return Crossings(*(xp.concatenate([old, new.take(bridges, axis=0)]) for old, new in zip(sides, every, strict=True)))


def _cells_across(backend: Backend, pixels: Array, shape: tuple[int, ...], cells: tuple[int, ...]) -> Array:
    """Return, for each crossing, the two cells whose centres lie either side of it."""
    if shape == cells:
        return pixels
    found, stride = backend.xp.zeros(pixels.shape, np.int64), 1
    for length, count in zip(reversed(shape), reversed(cells), strict=True):
        rest = pixels // length
        place, pixels = (pixels - rest * length).astype(np.int64), rest
        middle, step = (place[:, 0] + place[:, 1] + 1) * count, (place[:, 1] - place[:, 0]) * length
        found[:, 0] += ((middle - step) // (2 * length)).clip(0, count - 1) * stride
        found[:, 1] += ((middle + step) // (2 * length)).clip(0, count - 1) * stride
        stride *= count
    return found


def _cues_across(backend: Backend, cues: Cues, cells: Array, rising: Array) -> Array:
    """Return each crossing's contrast and prominence, and its step in each colour towards the greater label."""
    xp = backend.xp
    near, far = xp.where(rising, cells[:, 0], cells[:, 1]), xp.where(rising, cells[:, 1], cells[:, 0])
    near, far = near.astype(np.int64, copy=False), far.astype(np.int64, copy=False)
    colours = cues.planes[:-1].reshape(len(cues.planes) - 1, -1)
    means = [(cue.take(near) + cue.take(far))[None] * 0.5 for cue in (cues.contrast, cues.prominence)]
    return xp.concatenate([*means, colours.take(far, axis=1) - colours.take(near, axis=1)])


def _strength(means: np.ndarray, length: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    """Combine the cues' means. Steps are added with their signs, so those within a texture cancel."""
    cues = np.column_stack([means[:, :2], np.sqrt((means[:, 2:] ** 2 * shares).sum(axis=1))])
    in_image = (cues * length[:, None]).sum(axis=0) / max(length.sum(), 1)
    usual = TYPICAL_CUES * np.maximum(in_image / TYPICAL_CUES, 1e-3) ** ADAPTATION
    return (cues * (CUE_WEIGHTS / usual)).sum(axis=1)


def _histograms(backend: Backend, labels: Array, cues: Cues, size: np.ndarray, beside: Array, cells: Array) -> Array:
    """Count the cells whose centres each region holds, or if it holds none, the ``cells`` that are ``beside`` it."""
    xp, planes = backend.xp, cues.planes
    bands = len(planes) - 1
    ranges = np.array(
        [*([BAND_RANGE, CHROMA_RANGE, CHROMA_RANGE] if bands == 3 else [BAND_RANGE] * bands), TEXTURE_RANGE]
    )
    low, scale = (backend.adopt(row.astype(np.float32)) for row in (ranges[:, 0], (BINS - 1) / np.ptp(ranges, axis=1)))
    counts = xp.zeros((len(size) + 1, len(planes), BINS), np.int32)

    def count(region: Array, values: Array) -> None:
        backend.launch("count_bins", region.size, region, values, len(values), low, scale, BINS, counts)

    sampled = labels
    for axis, (length, shorter) in enumerate(zip(labels.shape, planes.shape[1:], strict=True)):
        if shorter != length:
            sampled = sampled.take(backend.adopt(nearest(shorter, length)), axis=axis)
    count(sampled, planes)
    if sampled is not labels:
        missed = xp.flatnonzero((~counts[:, 0].any(axis=1)).take(beside))  # host sync: one count
        count(beside.take(missed), planes.reshape(len(planes), math.prod(planes.shape[1:])).take(cells.take(missed), 1))

    found = CPU.adopt(counts[1:]).astype(np.float32)  # host sync: the histograms
    found *= (size / np.maximum(found[:, 0].sum(axis=1), 1)).astype(np.float32)[:, None, None]
    found *= np.array([(1 - TEXTURE_SHARE) / bands] * bands + [TEXTURE_SHARE], np.float32)[:, None]
    return found.reshape(len(size), len(planes) * BINS)
