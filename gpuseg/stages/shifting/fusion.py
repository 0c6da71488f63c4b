"""From modes to regions: join pixels, fuse regions of like colour, and absorb the small ones."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.forest import LAST_PLACE, Forest, find_regions, singletons
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.merging.merge import Edges, by_size, merge
from gpuseg.stages.regions.borders import crossings, distinct_pairs, region_sums
from gpuseg.stages.shifting.modes import Modes

SPECK = 30  # pixels. Small regions are absorbed in stages: up to this size, then up to 30 times that, and so on.


class Patchwork(NamedTuple):
    """Regions, from number 1, and which of them share a side. Number 0 gathers the missing pixels."""

    #: ``(regions, channels + 1) int64``: the colours of the pixels' modes added up, and the pixels counted.
    sums: Array
    #: Each region's first pixel in raster order.
    first: Array
    #: ``(edges, 2) int32``. A pair may be listed many times.
    ends: Array
    #: ``int32``. How many pairs of pixels each edge stands for.
    lengths: Array
    #: The region that each of the starting regions is now part of.
    of_start: Array


class Offers(NamedTuple):
    """The edges across which regions under some size may be absorbed."""

    edges: Edges
    #: ``(edges, 2)``. Ties go by the two regions' first pixels, the earlier first.
    firsts: Array
    size: int


def join_pixels(backend: Backend, modes: Modes, closeness: float) -> tuple[Array, Patchwork]:
    """Join the pixels that share a side and whose modes are under ``closeness`` radii apart.

    Returns each pixel's region, and the graph of those regions.
    """
    xp, shape, width = backend.xp, modes.points.shape[:-1], modes.points.shape[-1]
    pixels, points = math.prod(shape), modes.points.reshape(-1, width)
    forest = Forest(xp.arange(pixels, dtype=np.int32), xp.empty(pixels, np.int32), None)
    grid = backend.adopt(np.array((1,) * (modes.axes - len(shape)) + shape, np.int64))
    rule = points, width, grid, modes.axes, backend.adopt(modes.weights), closeness**2, forest.parent

    # Bands of whole rows share no pixel, so they are joined side by side, and their first rows afterwards.
    row = pixels // next((length for length in shape if length > 1), 1)
    band = max(backend.tile_pixels(pixels, 1) // row, 1) * row

    def join_band(start: int) -> None:
        stop = min(start + band, pixels)
        backend.launch("join_modes", stop - start, start, start, *rule)
        forest.size[start:stop] = ~xp.isnan(points[start:stop, modes.axes])

    backend.map(join_band, range(0, pixels, band))
    for start in range(band, pixels, band):
        backend.launch("join_modes", row, start, 0, *rule)

    regions = find_regions(backend, forest, xp.arange(pixels, dtype=np.int32))
    labels, count = regions.of_node.reshape(shape), len(regions.first)
    sums = None
    for part in backend.bands(pixels, 4 * width):
        planes = xp.ascontiguousarray(points[part, modes.axes :].T)
        colours = xp.rint(xp.where(xp.isnan(planes[0]), 0, planes)).astype(np.int32)
        sums = region_sums(backend, regions.of_node[part], count, colours, onto=sums)
    ends = crossings(backend, labels, 1).regions
    return labels, Patchwork(sums, regions.first, ends, xp.ones(len(ends), np.int32), xp.arange(count, dtype=np.int32))


def fuse_similar(backend: Backend, graph: Patchwork, closeness: float, lightness: float = 1) -> Patchwork:
    """Fuse all neighbours whose mean colours are under ``closeness`` apart at once, until no such pair is left.

    The first channel counts ``lightness`` times.
    """
    while len(pairs := similar_pairs(backend, graph, closeness, lightness)):
        graph = contract(backend, graph, joined(backend, graph, pairs))
    return graph


def similar_pairs(backend: Backend, graph: Patchwork, closeness: float, lightness: float = 1) -> Array:
    """Return the ends of the edges that one round of :func:`fuse_similar` fuses."""
    means = _mean_colours(backend, graph, lightness)

    def close(band: slice) -> tuple[Array, ...]:
        return _chosen(backend, _gaps(backend, means, graph.ends[band]) < closeness, graph.ends[band])

    return _from_bands(backend, graph, close)[0]


def joined(backend: Backend, graph: Patchwork, pairs: Array) -> Forest:
    """Return a forest of a graph's regions, in which each of these ``(n, 2) int32`` pairs is in one tree."""
    forest = forest_of(backend, graph)
    backend.launch("join_pairs", len(pairs), pairs, forest.parent)
    return forest


def absorb_small(backend: Backend, graph: Patchwork, min_size: int, closeness: float, lightness: float) -> Patchwork:
    """Merge each region under ``min_size`` pixels into its most similar neighbour.

    Specks go by mean colour alone. Absorbing them evens out texture, so each later stage first fuses again, with
    the first channel counting ``lightness`` times; and it prefers a long shared boundary.
    """
    offers = speck_offers(backend, graph, min_size)
    graph = absorb(backend, for_later_stages(graph, min_size), offers)
    del offers
    return absorb_in_stages(backend, graph, min_size, closeness, lightness)


def for_later_stages(graph: Patchwork, min_size: int) -> Patchwork:
    """Return a graph without its edges, if no stage follows the specks'."""
    return graph if min_size > SPECK else graph._replace(ends=graph.ends[:0], lengths=graph.lengths[:0])


def absorb_in_stages(
    backend: Backend, graph: Patchwork, min_size: int, closeness: float, lightness: float
) -> Patchwork:
    """The stages of :func:`absorb_small` that follow the specks'."""

    size = SPECK
    while size < min_size and len(graph.ends):
        size = min(size * SPECK, min_size)
        graph = distinct(backend, fuse_similar(backend, graph, closeness, lightness))
        graph = absorb(backend, graph, _offers(backend, graph, size, lightness, by_length=True))
    return graph


def speck_offers(backend: Backend, graph: Patchwork, min_size: int) -> Offers:
    return _offers(backend, graph, min(SPECK, min_size), 1, by_length=False)


def _offers(backend: Backend, graph: Patchwork, size: int, lightness: float, by_length: bool) -> Offers:
    """An offer costs its gap in colour, and if ``by_length``, less across a long boundary."""
    means, sizes = _mean_colours(backend, graph, lightness), _sizes(backend, graph)

    def beside_small(band: slice) -> tuple[Array, ...]:
        small = lookup(backend, sizes, graph.ends[band]) < size
        ends, lengths = _chosen(backend, small[:, 0] | small[:, 1], graph.ends[band], graph.lengths[band])
        gaps = _gaps(backend, means, ends)
        return ends, gaps / backend.xp.sqrt(lengths * 1.0) if by_length else gaps, lookup(backend, graph.first, ends)

    ends, costs, firsts = _from_bands(backend, graph, beside_small)
    return Offers(Edges(ends, costs), firsts, size)


def absorb(backend: Backend, graph: Patchwork, offers: Offers) -> Patchwork:
    forest = forest_of(backend, graph)
    take_offers(backend, offers, forest)
    return contract(backend, graph, forest)


def take_offers(backend: Backend, offers: Offers, forest: Forest) -> tuple[Array, Array]:
    """Run edges through the clean-up rule, cheapest first. Returns their order, and their fates in that order."""
    xp, firsts = backend.xp, offers.firsts
    if firsts.dtype == np.int64 and len(firsts) and int(firsts.max()) > LAST_PLACE:  # host sync: one number
        firsts = xp.searchsorted(xp.sort(firsts.ravel()), firsts)  # ranks sort alike, and two of them fit in one key
    firsts = firsts.astype(np.int64, copy=False)
    ties = xp.minimum(firsts[:, 0], firsts[:, 1]) << 31 | xp.maximum(firsts[:, 0], firsts[:, 1])
    order = backend.argsort(offers.edges.weights, ties)
    return order, merge(backend, offers.edges, order, by_size(offers.size), forest)


def _mean_colours(backend: Backend, graph: Patchwork, lightness: float) -> Array:
    (regions, width), sums = graph.sums.shape, graph.sums
    means = backend.xp.empty((regions, width - 1), np.float64)

    def divide(band: slice) -> None:
        backend.launch("mean_rows", means[band].size, width - 1, sums[band], float(lightness), means[band])

    backend.map(divide, backend.bands(regions, 2 * width))
    return means


def _gaps(backend: Backend, means: Array, ends: Array) -> Array:
    gaps = backend.xp.empty(len(ends), np.float64)
    backend.launch("pair_distances", len(ends), ends, means, means.shape[1], gaps)
    return gaps


def forest_of(backend: Backend, graph: Patchwork) -> Forest:
    return singletons(backend, _sizes(backend, graph))


def _sizes(backend: Backend, graph: Patchwork) -> Array:
    size = backend.xp.minimum(graph.sums[:, -1], np.iinfo(np.int32).max).astype(np.int32)
    size[0] = 0
    return size


def contract(backend: Backend, graph: Patchwork, forest: Forest) -> Patchwork:
    """Return the graph whose regions are a forest's trees."""
    xp, regions = backend.xp, find_regions(backend, forest, graph.first)
    sums = xp.zeros((len(regions.first), graph.sums.shape[1]), np.int64)
    backend.launch("add_rows", graph.sums.size, sums.shape[1], regions.of_node, graph.sums, sums)

    def still_apart(band: slice) -> tuple[Array, ...]:
        ends = lookup(backend, regions.of_node, graph.ends[band])
        return _chosen(backend, ends[:, 0] != ends[:, 1], ends, graph.lengths[band])

    ends, lengths = _from_bands(backend, graph, still_apart)
    graph = Patchwork(sums, regions.first, ends, lengths, lookup(backend, regions.of_node, graph.of_start))
    # A plane holds at most three distinct pairs a region, so past this many, most edges are repeats.
    return distinct(backend, graph) if len(graph.ends) > 8 * len(sums) else graph


def _chosen(backend: Backend, chosen: Array, *arrays: Array) -> tuple[Array, ...]:
    kept = backend.flatnonzero(chosen)  # host sync: one count
    return tuple(array.take(kept, axis=0) for array in arrays)


def _from_bands(backend: Backend, graph: Patchwork, function: Callable[[slice], tuple[Array, ...]]) -> list[Array]:
    """Return the arrays that a function makes from each band of a graph's edges, laid end to end."""
    return backend.map_joined(function, backend.bands(len(graph.ends), 4))


def distinct(backend: Backend, graph: Patchwork) -> Patchwork:
    """Return a graph with one edge for each pair of regions."""
    ends, pair_of = distinct_pairs(backend, graph.ends, len(graph.sums))
    lengths = backend.xp.zeros(len(ends), np.int32)
    backend.xp.add.at(lengths, pair_of, graph.lengths)
    return graph._replace(ends=ends, lengths=lengths)
