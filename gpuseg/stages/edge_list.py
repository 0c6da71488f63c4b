"""Felzenszwalb and Huttenlocher's segmentation of any weighted graph."""

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.forest import find_regions, raster_labels, singletons
from gpuseg.stages.merge import REFUSED, Edges, by_evidence, by_size, merge, select


def segment_edges(backend: Backend, ends: Array, weights: Array, nodes: int, scale: float, min_size: int) -> Array:
    """Return each node's ``int32`` region, from 0 in order of the regions' first nodes.

    ``ends`` is ``(edges, 2)`` integers, and ``weights`` are neither negative nor NaN. Loops and repeats are harmless.
    Equal weights are taken in the order listed, which matters only to ``min_size``.
    """
    xp = backend.xp
    edges = Edges(xp.ascontiguousarray(ends, np.int32), xp.ascontiguousarray(weights, np.float64) + 0.0)  # never -0.0
    forest, order = singletons(backend, xp.ones(nodes, np.int32), scale), backend.argsort(edges.weights)
    fate = merge(backend, edges, order, by_evidence(scale), forest)
    if min_size > 1:
        merge(backend, edges, select(backend, order, fate == REFUSED), by_size(min_size), forest)
    regions = find_regions(backend, forest, xp.arange(nodes, dtype=np.int32))
    return raster_labels(backend, regions.first, 0).take(regions.of_node)


def neighbour_edges(backend: Backend, indices: Array, distances: Array) -> Edges:
    """Return the edges from each point to its ``(points, k)`` neighbours, point by point and nearest first."""
    ends = backend.xp.empty((*indices.shape, 2), np.int32)
    ends[..., 0], ends[..., 1] = backend.xp.arange(len(indices), dtype=np.int32)[:, None], indices
    return Edges(ends.reshape(-1, 2), distances.ravel())
