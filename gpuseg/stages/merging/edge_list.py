"""Felzenszwalb and Huttenlocher's segmentation of any weighted graph."""

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.criterion import Criterion
from gpuseg.stages.merging.forest import find_regions, raster_labels
from gpuseg.stages.merging.merge import REFUSED, Edges, merge, select


def segment_edges(
    backend: Backend, ends: Array, weights: Array, nodes: int, scale: float, min_size: int, counts: Array = None
) -> Array:
    """Return each node's ``int32`` region, from 0 in order of the regions' first nodes.

    ``ends`` is ``(edges, 2)`` integers, and ``weights`` are neither negative nor NaN. Loops and repeats are harmless.
    Equal weights are taken in the order listed, which matters only to ``min_size``. ``counts`` are what each node
    adds to a region's size for ``min_size``, as ``int32``, if that is not 1.
    """
    xp = backend.xp
    edges = Edges(xp.ascontiguousarray(ends, np.int32), xp.ascontiguousarray(weights, np.float64) + 0.0)  # never -0.0
    return segment_graph(backend, edges, nodes, Criterion(scale, min_size), counts)


def segment_graph(backend: Backend, edges: Edges, nodes: int, criterion: Criterion, counts: Array = None) -> Array:
    """Like :func:`segment_edges`, by any criterion."""
    xp, (by_evidence, by_size) = backend.xp, criterion.rules(backend)
    edges, forest = criterion.floored(backend, edges), criterion.forest(backend, xp.ones(nodes, np.int32))
    order = backend.argsort(edges.weights)
    fate = merge(backend, edges, order, by_evidence, forest)
    if criterion.min_size > 1:
        if counts is not None:
            regions = find_regions(backend, forest, xp.arange(nodes, dtype=np.int32))
            sizes = xp.zeros(len(regions.first), np.int32)
            xp.add.at(sizes, regions.of_node, counts)
            forest.size[regions.roots] = sizes[1:]
        merge(backend, edges, select(backend, order, fate == REFUSED), by_size, forest)
    regions = find_regions(backend, forest, xp.arange(nodes, dtype=np.int32))
    return raster_labels(backend, regions.first, 0).take(regions.of_node)


def in_node_order(backend: Backend, edges: Edges, nodes: int) -> Edges:
    """Return the edges in order of their lesser node and then their greater."""
    xp, first, second = backend.xp, edges.ends[:, 0], edges.ends[:, 1]
    order = backend.argsort(xp.minimum(first, second).astype(np.int64) * nodes + xp.maximum(first, second))
    return Edges(edges.ends.take(order, axis=0), edges.weights.take(order))


def neighbour_edges(backend: Backend, indices: Array, distances: Array) -> Edges:
    """Return the edges from each point to its ``(points, k)`` neighbours, point by point and nearest first.

    An edge is left out if it is sure to be listed already: it is shorter than an earlier point's longest.
    """
    xp, (points, k) = backend.xp, indices.shape
    if not k:
        return Edges(xp.empty((0, 2), np.int32), xp.empty(0, np.float64))
    longest = xp.ascontiguousarray(distances[:, -1])
    is_new = (indices > xp.arange(points, dtype=np.int32)[:, None]) | (distances >= longest.take(indices))
    kept = xp.flatnonzero(is_new)  # host sync: one count
    return Edges(xp.stack([(kept // k).astype(np.int32), indices.take(kept)], axis=1), distances.take(kept))
