"""The merge of a whole grid, tile by tile, with exactly the result of taking all its edges in order.

Each tile is merged with a *halo*: the ring of pixels around it, which wait. Whatever they cannot affect is final.
The regions that are left, and the edges that were deferred, make a much smaller graph, which one more merge finishes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.forest import Forest, find_regions, hold, raster_labels, singletons
from gpuseg.stages.merge import DEFERRED, SETTLED, Edges, Rule, merge, select
from gpuseg.tiles import Box, Tiling, grow, places, within

#: Gives the edges inside a box, in the order of their ids in the whole grid, and the forest that they start from.
BoxGraph = Callable[[Box], tuple[Edges, Forest]]


class Remainder(NamedTuple):
    """What a tile leaves to the last merge. Its nodes are the tile's regions, from number 0."""

    size: Array
    limit: Array
    #: Each region's first pixel, as a place in the whole grid.
    first: Array
    #: The regions that stand for halo pixels, and so belong to other tiles.
    halo: Array
    #: For each rule, the deferred edges, and ids that order their ties.
    edges: list[Edges]
    ids: list[Array]


def merge_in_tiles(
    backend: Backend, tiling: Tiling, graph_of: BoxGraph, rules: Sequence[Rule], start_label: int
) -> Array:
    """Return the labels of a grid whose edges are run through a rule and then through the clean-up rule."""
    xp = backend.xp
    regions = xp.empty(tiling.shape, np.int32)
    remainders = backend.map(lambda box: _merge_tile(backend, box, graph_of, rules, regions), tiling.boxes)
    starts = np.cumsum([0] + [len(remainder.size) for remainder in remainders]).tolist()
    label_of = _merge_remainders(backend, tiling, remainders, starts, rules, regions, start_label)
    labels = regions if label_of.dtype == regions.dtype else xp.empty(tiling.shape, label_of.dtype)

    def paint(tile: int) -> None:
        labels[tiling.boxes[tile]] = label_of[starts[tile] :].take(regions[tiling.boxes[tile]])

    backend.map(paint, range(len(tiling.boxes)))
    return labels


def _merge_tile(backend: Backend, box: Box, graph_of: BoxGraph, rules: Sequence[Rule], out: Array) -> Remainder:
    """Merge one tile, and write its own region numbers to ``out``."""
    xp, with_halo = backend.xp, grow(box, 1, out.shape)
    inside, place = within(box, with_halo), places(backend, with_halo, out.shape)
    edges, forest = graph_of(with_halo)
    nodes = xp.arange(place.size, dtype=np.int32).reshape(place.shape)
    # The rim is in other tiles' halos. It waits from the second rule on, so that their first rule's edges
    # find its regions as the first rule left them.
    halo, rim = _ring(backend, nodes, inside, 0), _ring(backend, nodes, inside, 1)

    order, deferred = backend.argsort(edges.weights), []
    for rule, waiting in zip(rules, (halo, rim), strict=False):
        hold(backend, forest, waiting)
        fate = merge(backend, edges, order, rule, forest)
        deferred.append(select(backend, order, fate == DEFERRED) if len(halo) else order[:0])
        if len(deferred) < len(rules):
            order = select(backend, order, fate != SETTLED)

    regions = find_regions(backend, forest, place)
    out[box] = regions.of_node.reshape(place.shape)[inside]
    ends = [edges.ends.take(ids, axis=0) for ids in deferred]
    return Remainder(
        size=xp.concatenate([xp.zeros(1, np.int32), abs(forest.size.take(regions.roots))]),
        limit=xp.concatenate([xp.zeros(1, np.float64), forest.limit.take(regions.roots)]),
        first=regions.first,
        halo=regions.of_node.take(halo),
        edges=[
            Edges(regions.of_node.take(pairs), edges.weights.take(ids))
            for pairs, ids in zip(ends, deferred, strict=True)
        ],
        ids=[_pair_ids(place.take(pairs), out.size) for pairs in ends],
    )


def _ring(backend: Backend, nodes: Array, inside: Box, depth: int) -> Array:
    """Return the nodes that lie ``depth`` in from each side that has a halo."""
    faces = [nodes.ravel()[:0]]
    for axis, side in enumerate(inside):
        for has_halo, layer in ((side.start > 0, depth), (side.stop < nodes.shape[axis], -1 - depth)):
            if has_halo:
                faces.append(nodes[(slice(None),) * axis + (layer, ...)].ravel())
    return backend.xp.concatenate(faces)


def _pair_ids(ends: Array, pixels: int) -> Array:
    """On a grid, edges in order of their two ends are in order of id."""
    return ends[:, 0].astype(np.int64) * pixels + ends[:, 1]


def _merge_remainders(
    backend: Backend,
    tiling: Tiling,
    remainders: list[Remainder],
    starts: list[int],
    rules: Sequence[Rule],
    regions: Array,
    start_label: int,
) -> Array:
    """Return the final label of every tile's regions, tile after tile."""
    xp = backend.xp
    if len(remainders) == 1:
        return raster_labels(backend, remainders[0].first, start_label)
    forest = singletons(backend, xp.concatenate([part.size for part in remainders]))
    forest = forest._replace(limit=xp.concatenate([part.limit for part in remainders]))
    first = xp.concatenate([part.first for part in remainders])

    halo = xp.concatenate([part.halo + start for part, start in zip(remainders, starts, strict=False)])
    halo = select(backend, halo, forest.size.take(halo) > 0)
    pixel = first.take(halo)
    forest.parent[halo] = regions.take(pixel) + backend.adopt(np.array(starts, np.int32)).take(tiling.tile_at(pixel))

    def gather(step: int) -> tuple[Edges, Array]:
        ends = xp.concatenate([part.edges[step].ends + start for part, start in zip(remainders, starts, strict=False)])
        weights = xp.concatenate([part.edges[step].weights for part in remainders])
        if not rules[step].min_size:
            return Edges(ends, weights), backend.argsort(weights)
        by_id = backend.argsort(xp.concatenate([part.ids[step] for part in remainders]))
        return Edges(ends, weights), by_id.take(backend.argsort(weights.take(by_id)))

    for rule, (edges, order) in zip(rules, backend.map(gather, range(len(rules))), strict=True):
        merge(backend, edges, order, rule, forest)
    final = find_regions(backend, forest, first)
    return raster_labels(backend, final.first, start_label).take(final.of_node)
