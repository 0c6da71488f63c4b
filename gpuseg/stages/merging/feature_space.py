"""Felzenszwalb's merge on pixels as points (position, colour), each joined to its nearest neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.criterion import Criterion
from gpuseg.stages.merging.edge_list import neighbour_edges, segment_graph
from gpuseg.stages.merging.merge import Edges
from gpuseg.stages.points.neighbours import nearest_neighbours


class FeatureGraph(NamedTuple):
    shape: tuple[int, ...]
    #: Each node's pixel, as a place in raster order.
    pixels: Array
    edges: Edges


def feature_bytes(axes: int, channels: int, n_neighbors: int) -> int:
    """Return the memory that each pixel needs."""
    return 40 * (axes + channels) + 56 * n_neighbors


def feature_graph(
    backend: Backend, planes: Array, spacing: Sequence[float], n_neighbors: int, pixels_per_level: float
) -> FeatureGraph:
    """Join the pixels of ``(channels, *shape)`` planes that are not NaN. Weights are in levels of colour."""
    xp, shape = backend.xp, planes.shape[1:]
    pixels = xp.flatnonzero(~xp.isnan(planes[0]))  # host sync: one count
    if len(pixels) < 2:
        return FeatureGraph(shape, pixels, Edges(xp.empty((0, 2), np.int32), xp.empty(0, np.float64)))
    # The search measures in pixels, in which the grid's equal distances are equal to the last bit.
    points, rest = xp.empty((len(pixels), len(shape) + len(planes)), np.float64), pixels
    for axis in reversed(range(len(shape))):
        points[:, axis], rest = rest % shape[axis] * spacing[axis], rest // shape[axis]
    for column, plane in enumerate(planes, start=len(shape)):
        points[:, column] = plane.take(pixels) * pixels_per_level
    ends, weights = neighbour_edges(backend, *nearest_neighbours(backend, points, min(n_neighbors, len(pixels) - 1)))
    return FeatureGraph(shape, pixels, Edges(ends, weights / pixels_per_level))


def merge_features(backend: Backend, graph: FeatureGraph, criterion: Criterion, start_label: int) -> Array:
    """Return the labels of the picture that a graph was made from."""
    xp, nodes = backend.xp, len(graph.pixels)
    region = xp.full(graph.shape, -1, np.int32)
    if nodes:
        region.ravel()[graph.pixels] = segment_graph(backend, graph.edges, nodes, criterion)
    fits = start_label + max(int(region.max()), 0) <= np.iinfo(np.int32).max  # host sync: one count
    return region.astype(np.int32 if fits else np.int64, copy=False) + start_label
