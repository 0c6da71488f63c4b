"""Felzenszwalb and Huttenlocher's segmentation of any weighted graph."""

import math

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.criterion import Criterion
from gpuseg.stages.merging.forest import Forest, find_regions, raster_labels
from gpuseg.stages.merging.merge import REFUSED, Edges, by_size, merge, select

STRAY_SHARE = 0.2  # of a typical node's region


def segment_edges(
    backend: Backend, ends: Array, weights: Array, nodes: int, scale: float, min_size: int | None, counts: Array = None
) -> Array:
    """Return each node's ``int32`` region, from 0 in order of the regions' first nodes.

    ``ends`` is ``(edges, 2)`` integers, and ``weights`` are neither negative nor NaN. Loops and repeats are harmless.
    Equal weights are taken in the order listed, which matters only to ``min_size``. Towards that, each node counts as
    its ``int32`` entry of ``counts``, if given. With a ``min_size`` of None, the regions that join another are those
    far smaller than a typical node's.
    """
    xp = backend.xp
    edges = Edges(xp.ascontiguousarray(ends, np.int32), xp.ascontiguousarray(weights, np.float64) + 0.0)  # never -0.0
    forest, order, fate = _merge_by_evidence(backend, edges, nodes, Criterion(scale, 1))
    if min_size is None:
        min_size = _stray_size(backend, forest)
    elif counts is not None:
        regions = find_regions(backend, forest, xp.arange(nodes, dtype=np.int32))
        sizes = xp.zeros(len(regions.first), np.int32)
        xp.add.at(sizes, regions.of_node, counts)
        forest.size[regions.roots] = sizes[1:]
    return _merge_small_and_label(backend, edges, forest, order, fate, min_size)


def segment_graph(backend: Backend, edges: Edges, nodes: int, criterion: Criterion) -> Array:
    """Like :func:`segment_edges`, by any criterion."""
    edges = criterion.floored(backend, edges)
    forest, order, fate = _merge_by_evidence(backend, edges, nodes, criterion)
    return _merge_small_and_label(backend, edges, forest, order, fate, criterion.min_size)


def _merge_by_evidence(backend: Backend, edges: Edges, nodes: int, criterion: Criterion) -> tuple[Forest, Array, Array]:
    """Return the regions, the edges' order, and what became of each edge in that order."""
    forest, order = criterion.forest(backend, backend.xp.ones(nodes, np.int32)), backend.argsort(edges.weights)
    return forest, order, merge(backend, edges, order, criterion.rules(backend)[0], forest)


def _merge_small_and_label(
    backend: Backend, edges: Edges, forest: Forest, order: Array, fate: Array, min_size: int
) -> Array:
    if min_size > 1:
        merge(backend, edges, select(backend, order, fate == REFUSED), by_size(min_size), forest)
    regions = find_regions(backend, forest, backend.xp.arange(len(forest.parent), dtype=np.int32))
    return raster_labels(backend, regions.first, 0).take(regions.of_node)


def _stray_size(backend: Backend, forest: Forest) -> int:
    """Return a share of the size of the median node's region, and at most the root of the number of nodes."""
    xp, nodes = backend.xp, len(forest.parent)
    sizes = select(backend, forest.size, forest.parent == xp.arange(nodes, dtype=np.int32))
    sizes = sizes.take(backend.argsort(sizes))
    typical = int(sizes[xp.argmax(xp.cumsum(sizes) > nodes // 2)])  # host sync: one number
    return math.ceil(min(STRAY_SHARE * typical, math.sqrt(nodes)))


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
