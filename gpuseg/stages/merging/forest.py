"""Regions as a disjoint-set forest, and their numbering."""

from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend

LAST_PLACE = np.iinfo(np.int32).max


class Forest(NamedTuple):
    """Three arrays over the nodes. Only a root's size and limit mean anything."""

    #: ``int32``. A root is its own parent.
    parent: Array
    #: ``int32`` pixels. 0 marks a node that is left out. A negative size marks a region that *waits*: edges that
    #: are not at hand may change it, so a merge decides nothing about it.
    size: Array
    #: ``float64``. The heaviest edge that the region accepts: the paper's ``Int(C) + k / |C|``.
    limit: Array


class Regions(NamedTuple):
    """A forest's trees, numbered from 1. Number 0 gathers the nodes that are left out."""

    #: Each node's region.
    of_node: Array
    #: Each region's root, from region 1 on.
    roots: Array
    #: The least place among each region's nodes, from region 0 on.
    first: Array


def singletons(backend: Backend, size: Array, limit: float = 0.0) -> Forest:
    """Return a forest in which each node is a region."""
    xp = backend.xp
    return Forest(xp.arange(len(size), dtype=np.int32), size, xp.full(len(size), limit, np.float64))


def hold(backend: Backend, forest: Forest, nodes: Array) -> None:
    """Make the regions of these nodes wait."""
    backend.launch("hold_regions", len(nodes), nodes, forest.parent, forest.size)


def find_regions(backend: Backend, forest: Forest, place: Array) -> Regions:
    """Number a forest's regions. ``place`` is each node's ``int32`` or ``int64`` position in raster order."""
    xp, nodes = backend.xp, len(forest.parent)

    def roots_in(band: slice) -> list[Array]:
        is_root = (forest.parent[band] == xp.arange(band.start, band.stop, dtype=np.int32)) & (forest.size[band] != 0)
        found = backend.flatnonzero(is_root)  # host sync: one count
        return [found + band.start if band.start else found]

    (roots,) = backend.map_joined(roots_in, backend.bands(nodes, 2))
    of_node = xp.zeros(nodes, np.int32)
    of_node[roots] = xp.arange(1, len(roots) + 1, dtype=np.int32)
    first = xp.full(len(roots) + 1, LAST_PLACE, np.int32)
    backend.launch("label_nodes", nodes, forest.parent, place.astype(np.int32, copy=False), of_node, first)
    if place.dtype == np.int64:  # the kernel's places have 32 bits
        first = xp.full(len(first), np.iinfo(np.int64).max, np.int64)
        xp.minimum.at(first.view(np.uint64), of_node, place.view(np.uint64))  # CuPy 14.2 lacks the signed kind
    return Regions(of_node, roots, first)


def raster_labels(backend: Backend, first: Array, start_label: int) -> Array:
    """Return each region's label: from ``start_label`` up in order of ``first``, and one less for region 0."""
    xp, count = backend.xp, len(first) - 1
    dtype = np.int32 if start_label + count - 1 <= np.iinfo(np.int32).max else np.int64
    labels = xp.full(count + 1, start_label - 1, dtype)
    labels[1:][backend.argsort(first[1:])] = xp.arange(start_label, start_label + count, dtype=dtype)
    return labels
