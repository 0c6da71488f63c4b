"""From modes to regions: join pixels, fuse regions of like colour, and absorb the small ones."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.forest import Forest, find_regions, singletons
from gpuseg.stages.merge import Edges, by_size, merge
from gpuseg.stages.modes import Modes
from gpuseg.stages.regions import crossings, distinct_pairs, region_sums


class RegionGraph(NamedTuple):
    """Regions, from number 1, and which of them share a side. Number 0 gathers the missing pixels."""

    #: ``(regions, channels + 1) int64``: the colours of the pixels' modes added up, and the pixels counted.
    sums: Array
    #: Each region's first pixel in raster order.
    first: Array
    #: ``(edges, 2) int32``. A pair may be listed many times.
    ends: Array
    #: The region that each of the starting regions is now part of.
    of_start: Array


def join_pixels(backend: Backend, modes: Modes, closeness: float) -> tuple[Array, RegionGraph]:
    """Join the pixels that share a side and whose modes are under ``closeness`` radii apart.

    Returns each pixel's region, and the graph of those regions.
    """
    xp, shape, width = backend.xp, modes.points.shape[:-1], modes.points.shape[-1]
    pixels, points = math.prod(shape), modes.points.reshape(-1, width)
    forest = Forest(xp.arange(pixels, dtype=np.int32), xp.empty(pixels, np.int32), None)
    colours = xp.empty((width - modes.axes, pixels), np.int32)
    grid = backend.adopt(np.array((1,) * (modes.axes - len(shape)) + shape, np.int64))
    rule = points, width, grid, modes.axes, backend.adopt(modes.weights), closeness**2, forest.parent

    # Bands of whole rows share no pixel, so they are joined side by side, and their first rows afterwards.
    row = pixels // shape[0]
    band = max(backend.tile_pixels(pixels, 1) // row, 1) * row

    def join_band(start: int) -> None:
        stop = min(start + band, pixels)
        backend.launch("join_modes", stop - start, start, start, *rule)
        planes = xp.ascontiguousarray(points[start:stop, modes.axes :].T)
        missing = xp.isnan(planes[0])
        forest.size[start:stop], colours[:, start:stop] = ~missing, xp.rint(xp.where(missing, 0, planes))

    backend.map(join_band, range(0, pixels, band))
    for start in range(band, pixels, band):
        backend.launch("join_modes", row, start, 0, *rule)

    regions = find_regions(backend, forest, xp.arange(pixels, dtype=np.int32))
    labels, count = regions.of_node.reshape(shape), len(regions.first)
    sums, ends = region_sums(backend, labels, count, colours), crossings(backend, labels, 1).regions
    return labels, RegionGraph(sums, regions.first, ends, xp.arange(count, dtype=np.int32))


def fuse_similar(backend: Backend, graph: RegionGraph, closeness: float) -> RegionGraph:
    """Fuse all neighbours whose mean colours are under ``closeness`` apart at once, until no such pair is left."""
    while True:
        close = backend.xp.flatnonzero(_colour_gaps(backend, graph) < closeness)  # host sync: one count
        if not len(close):
            return graph
        forest = _forest(backend, graph)
        backend.launch("join_pairs", len(close), graph.ends.take(close, axis=0), forest.parent)
        graph = _contract(backend, graph, forest)


def absorb_small(backend: Backend, graph: RegionGraph, min_size: int) -> Forest:
    """Merge across the boundaries of regions under ``min_size`` pixels, the most similar mean colours first."""
    xp, forest = backend.xp, _forest(backend, graph)
    small = forest.size < min_size
    ends = graph.ends.take(
        xp.flatnonzero(small.take(graph.ends[:, 0]) | small.take(graph.ends[:, 1])), axis=0
    )  # host sync
    edges = Edges(ends, _colour_gaps(backend, graph._replace(ends=ends)))
    a, b = graph.first.take(ends).astype(np.int64).T  # ties go by the two regions' first pixels, the earlier first
    order = backend.argsort(edges.weights, ties=xp.minimum(a, b) << 31 | xp.maximum(a, b))
    merge(backend, edges, order, by_size(min_size), forest)
    return forest


def _colour_gaps(backend: Backend, graph: RegionGraph) -> Array:
    xp, channels = backend.xp, graph.sums.shape[1] - 1
    means, gaps = graph.sums[:, :-1] / xp.maximum(graph.sums[:, -1:], 1), xp.empty(len(graph.ends), np.float64)
    backend.launch("pair_distances", len(gaps), graph.ends, means, channels, gaps)
    return gaps


def _forest(backend: Backend, graph: RegionGraph) -> Forest:
    size = graph.sums[:, -1].astype(np.int32)
    size[0] = 0
    return singletons(backend, size)


def _contract(backend: Backend, graph: RegionGraph, forest: Forest) -> RegionGraph:
    xp, regions = backend.xp, find_regions(backend, forest, graph.first)
    sums = xp.zeros((len(regions.first), graph.sums.shape[1]), np.int64)
    xp.add.at(sums, regions.of_node, graph.sums)
    ends = regions.of_node.take(graph.ends)
    ends = ends.take(xp.flatnonzero(ends[:, 0] != ends[:, 1]), axis=0)  # host sync: one count
    if len(ends) > 5 * len(sums):  # a plane holds at most three distinct pairs a region
        ends = distinct_pairs(backend, ends, len(sums))[0]
    return RegionGraph(sums, regions.first, ends, regions.of_node.take(graph.of_start))
