"""The connected pieces of labelled regions, found from the runs of one label along the last axis."""

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.boxes import Box
from gpuseg.stages.merging.forest import Forest, find_regions, raster_labels, singletons
from gpuseg.stages.merging.grid import forward_offsets
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.merging.merge import Edges, by_size, merge
from gpuseg.stages.regions.borders import crossings, neighbours_where


def connected_pieces(backend: Backend, labels: Array, connectivity: int, min_size: int = 0) -> Array:
    """Give each connected piece of each region a label of its own, from 1 in raster order. Label 0 stays.

    Pieces under ``min_size`` pixels join the neighbour whose label is nearest, as by Felzenszwalb's clean-up.
    """
    xp, labels = backend.xp, backend.xp.ascontiguousarray(labels)
    begins = xp.ones(labels.shape, bool)
    xp.not_equal(labels[..., 1:], labels[..., :-1], out=begins[..., 1:])
    first = backend.flatnonzero(begins).astype(np.int32)  # host sync: one count
    length = xp.concatenate([first[1:], xp.full(1, labels.size, np.int32)]) - first
    run_of = _number_runs(backend, begins, first)

    def touch(here: Box, there: Box) -> Array:  # two runs that touch do so where one of them begins
        return (labels[here] == labels[there]) & (begins[here] | begins[there])

    across = [offset for offset in forward_offsets(labels.ndim, connectivity) if any(offset[:-1])]
    pairs = lookup(backend, run_of, neighbours_where(backend, labels.shape, across, touch))
    runs = Forest(xp.arange(len(first), dtype=np.int32), (labels.take(first) != 0).astype(np.int32), None)
    backend.launch("join_pairs", len(pairs), pairs, runs.parent)
    del pairs
    pieces = find_regions(backend, runs, first)
    piece_of, first = pieces.of_node, pieces.first
    if min_size > 1:
        forest = singletons(backend, xp.zeros(len(first), np.int32))
        xp.add.at(forest.size, piece_of, length)
        forest.size[:1] = 0
        _absorb(backend, labels, run_of, piece_of, connectivity, min_size, forest)
        pieces = find_regions(backend, forest, first)
        piece_of, first = pieces.of_node.take(piece_of), pieces.first
    return lookup(backend, raster_labels(backend, first, 1).take(piece_of), run_of).reshape(labels.shape)


def _number_runs(backend: Backend, begins: Array, first: Array) -> Array:
    """Return each pixel's run, from 0, given the places where runs begin."""
    xp, flat = backend.xp, begins.ravel()
    run_of, bands = xp.empty(flat.size, np.int32), backend.bands(flat.size, 2)
    earlier = xp.searchsorted(first, backend.adopt(np.array([band.start for band in bands], np.int32))) - 1

    def number(index: int) -> None:
        band = bands[index]
        run_of[band] = xp.cumsum(flat[band], dtype=np.int32) + earlier[index : index + 1].astype(np.int32)

    backend.map(number, range(len(bands)))
    return run_of


def _absorb(
    backend: Backend, labels: Array, run_of: Array, piece_of: Array, connectivity: int, min_size: int, forest: Forest
) -> None:
    """Run the edges beside small pieces through the clean-up rule. They weigh the difference of their labels."""
    pixels = crossings(backend, labels, connectivity).pixels
    ends = lookup(backend, piece_of, lookup(backend, run_of, pixels))
    small = lookup(backend, forest.size, ends) < min_size
    near = backend.flatnonzero(small[:, 0] | small[:, 1])  # host sync: one count
    ends, pixels = ends.take(near, axis=0), pixels.take(near, axis=0).astype(np.int64)
    sides = labels.take(pixels).astype(np.float64)
    edges = Edges(ends, abs(sides[:, 0] - sides[:, 1]))
    merge(backend, edges, backend.argsort(edges.weights, pixels[:, 0] << 31 | pixels[:, 1]), by_size(min_size), forest)
