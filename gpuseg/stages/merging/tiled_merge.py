"""The merge of a whole grid, tile by tile, with exactly the result of taking all its edges in order.

A tile is merged together with its *halo*, the ring of pixels around it, which wait. Whatever the halo cannot affect
is final. The tile's regions and its deferred edges remain as a much smaller graph. The remainders of neighbouring
tiles are joined and merged in the same way, level by level, until one covers the image and nothing waits.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.boxes import Box, Tiling, contains, grow, places, shrink, within
from gpuseg.stages.merging.forest import Forest, find_regions, hold, raster_labels
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.merging.merge import DEFERRED, REFUSED, Edges, Rule, merge, select

GROUP_SIDE = 4  # boxes along each axis that make one box of the next level
FAIR_SAMPLE = 8  # tiles
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2

#: Gives the edges inside a box, in the order of their ids in the whole grid, and the forest that they start from.
BoxGraph = Callable[[Box], tuple[Edges, Forest]]


class Border(NamedTuple):
    """The nodes through which a box's graph meets its neighbours'."""

    #: Pixels just outside the box. Each is a node to itself.
    halo: Array
    #: The nodes of the pixels just inside, which are in the neighbours' halos, and those pixels' places.
    rim: Array
    rim_places: Array


class Remainder(NamedTuple):
    """What is left of a box's graph after its merge. The nodes are its regions."""

    size: Array
    limit: Array
    #: Each node's first pixel, as a place in the image's raster order.
    first: Array
    #: As in :class:`Border`.
    halo: Array
    rim: Array
    rim_places: Array
    #: The deferred edges, as in :class:`Edges`.
    ends: Array
    weights: Array
    #: Orders edges of equal weight.
    ids: Array
    #: False for an edge that has failed the first rule, and waits only for the second.
    untried: Array


class TooMuchDeferred(Exception):
    """The tiles settle so little that the caller asked to hear of it."""


def merge_in_tiles(
    backend: Backend,
    tiling: Tiling,
    graph_of: BoxGraph,
    rules: tuple[Rule, Rule],
    start_label: int,
    most_deferred: float = math.inf,
) -> Array:
    """Return the labels of a grid whose edges all go through the paper's rule, and then through the clean-up rule.

    Raises :class:`TooMuchDeferred` as soon as the tiles are on course to defer more than ``most_deferred`` edges.
    """

    def name(remainder: Remainder) -> Array:
        return raster_labels(backend, remainder.first, start_label)

    return merge_part(backend, tiling, tiling.shape, graph_of, rules, name, most_deferred)[1]


def merge_part(
    backend: Backend,
    tiling: Tiling,
    shape: tuple[int, ...],
    graph_of: BoxGraph,
    rules: tuple[Rule, Rule],
    name: Callable[[Remainder], Array],
    most_deferred: float = math.inf,
) -> tuple[Remainder, Array]:
    """Merge the box that a tiling covers, in a grid of this shape.

    Returns its remainder, and a grid in which each pixel of the box has what ``name`` gives for its node there.
    """
    tiles = tiling.boxes
    regions = backend.xp.empty(shape, np.int32)
    remainders: list[Any] = [None] * len(tiles)
    deferred = done = 0

    def merge_tile(tile: int) -> None:
        nonlocal deferred, done
        remainders[tile] = _merge_tile(backend, tiles[tile], graph_of, rules, regions)
        deferred, done = deferred + len(remainders[tile].weights), done + 1  # no label depends on them: no lock
        if deferred > most_deferred * min(max(done, FAIR_SAMPLE) / len(tiles), 1):
            raise TooMuchDeferred

    # In this order, the first tiles are spread over the box, and so foretell what all will defer.
    backend.map(merge_tile, sorted(range(len(tiles)), key=lambda tile: tile * GOLDEN_RATIO % 1))
    levels = []
    while len(remainders) > 1:
        tiling, remainders, renumbering = _merge_level(backend, tiling, shape, remainders, rules)
        levels.append(renumbering)

    label_of = [name(remainders[0])]
    for level in reversed(levels):
        label_of = [label_of[group].take(numbers) for group, numbers in level]
    labels = regions if label_of[0].dtype == regions.dtype else backend.xp.empty(shape, label_of[0].dtype)

    def paint(tile: int) -> None:
        labels[tiles[tile]] = lookup(backend, label_of[tile], regions[tiles[tile]])

    backend.map(paint, range(len(tiles)))
    return remainders[0], labels


def _merge_tile(backend: Backend, box: Box, graph_of: BoxGraph, rules: tuple[Rule, Rule], out: Array) -> Remainder:
    """Merge one tile, and write its own region numbers to ``out``."""
    xp, shape, with_halo = backend.xp, out.shape, grow(box, 1, out.shape)
    place = places(backend, with_halo, shape)
    edges, forest = graph_of(with_halo)

    def ring(outer: Box, inner: Box) -> Array:
        if outer == inner:
            return xp.empty(0, np.int32)
        chosen = xp.zeros(place.shape, bool)
        chosen[within(outer, with_halo)], chosen[within(inner, with_halo)] = True, False
        nodes = xp.flatnonzero(chosen).astype(np.int32)  # host syncs: two counts
        return select(backend, nodes, forest.size.take(nodes) != 0)

    rim = ring(box, shrink(box, shape))
    border = Border(ring(with_halo, box), rim, place.take(rim))
    deferred = _run_rules(backend, edges, backend.argsort(edges.weights), None, rules, forest, border)

    def ids(chosen: Array) -> Array:  # on a grid, edges in order of their two ends are in order of id
        ends = lookup(backend, place, edges.ends.take(chosen, axis=0))
        return ends[:, 0].astype(np.int64) * out.size + ends[:, 1]

    remainder, region_of = _contract(backend, edges, ids, deferred, forest, border, place.ravel())
    out[box] = region_of.reshape(place.shape)[within(box, with_halo)]
    return remainder


def _merge_level(
    backend: Backend, tiling: Tiling, shape: tuple[int, ...], remainders: list[Remainder], rules: tuple[Rule, Rule]
) -> tuple[Tiling, list[Remainder], list[tuple[int, Array]]]:
    """Merge a level's boxes in groups, emptying ``remainders`` so that each is freed once it is used.

    Returns the next level's tiling and remainders, and for each old box, its group and its regions' numbers there.
    """
    coarse, members = tiling.grouped(GROUP_SIDE)
    groups = [[remainders[member] for member in group] for group in members]
    renumbering: list[Any] = [None] * len(remainders)
    remainders.clear()

    def merge_group(group: int) -> Remainder:
        remainder, numbers = merge_remainders(backend, groups[group], coarse.boxes[group], shape, rules)
        for member, its_numbers in zip(members[group], numbers, strict=True):
            renumbering[member] = group, its_numbers
        return remainder

    return coarse, backend.map(merge_group, range(len(groups))), renumbering


def merge_remainders(
    backend: Backend, parts: list[Remainder], box: Box, shape: tuple[int, ...], rules: tuple[Rule, Rule]
) -> tuple[Remainder, list[Array]]:
    """Merge the remainders that fill a box, emptying ``parts``.

    Returns what remains of them, and for each part, its nodes' regions in that.
    """
    starts = np.cumsum([0] + [len(part.size) for part in parts]).tolist()
    remainder, region_of = _merge_remainder(backend, _concatenate(backend, parts, starts), box, shape, rules)
    return remainder, [region_of[start:stop] for start, stop in pairwise(starts)]


def _concatenate(backend: Backend, parts: list[Remainder], starts: list[int]) -> Remainder:
    """Move remainders into one graph, with their nodes numbered from ``starts``. ``parts`` is left empty."""
    for index, start in enumerate(starts[:-1]):
        for nodes in (parts[index].halo, parts[index].rim, parts[index].ends):
            nodes += start
    fields: list[Any] = list(zip(*parts, strict=True))
    edges = sum(len(part.weights) for part in parts)
    parts.clear()

    def join(band: slice) -> None:
        for field in range(band.start, band.stop):
            fields[field] = backend.xp.concatenate(fields[field])

    backend.map(join, backend.bands(len(fields), edges // 8))
    return Remainder(*fields)


def _merge_remainder(
    backend: Backend, whole: Remainder, box: Box, shape: tuple[int, ...], rules: tuple[Rule, Rule]
) -> tuple[Remainder, Array]:
    """Merge the joined remainders that fill a box. Returns what remains of them, and each node's region in that."""
    edges = Edges(whole.ends, whole.weights)
    forest = Forest(backend.xp.arange(len(whole.size), dtype=np.int32), whole.size, whole.limit)
    border = _stitch(backend, whole, forest, box, shape)
    order = backend.argsort(edges.weights, ties=whole.ids)
    deferred = _run_rules(backend, edges, order, whole.untried.take(order), rules, forest, border)
    return _contract(backend, edges, whole.ids.take, deferred, forest, border, whole.first)


def _stitch(backend: Backend, whole: Remainder, forest: Forest, box: Box, shape: tuple[int, ...]) -> Border:
    """Join each halo pixel inside a box to its real region, and return the border of the box itself."""
    halo, rim, rim_places = whole.halo, whole.rim, whole.rim_places
    inside = contains(box, whole.first.take(halo), shape)
    stitched, by_place = select(backend, halo, inside), backend.argsort(rim_places)
    match = backend.xp.searchsorted(rim_places.take(by_place), whole.first.take(stitched))
    forest.parent[stitched] = rim.take(by_place.take(match))
    outer = ~contains(shrink(box, shape), rim_places, shape)
    return Border(select(backend, halo, ~inside), select(backend, rim, outer), select(backend, rim_places, outer))


def _run_rules(
    backend: Backend,
    edges: Edges,
    order: Array,
    untried: Array | None,
    rules: tuple[Rule, Rule],
    forest: Forest,
    border: Border,
) -> tuple[Array, Array]:
    """Run sorted edges through both rules, and return those that each deferred. ``untried`` None means all."""
    hold(backend, forest, border.halo)
    if untried is None:
        fate = merge(backend, edges, order, rules[0], forest)
    else:
        fate, tried = backend.xp.full(len(order), REFUSED, np.uint8), backend.xp.flatnonzero(untried)
        fate[tried] = merge(backend, edges, order.take(tried), rules[0], forest)
    # The rim waits from here on, so that the neighbours' untried edges find its regions as the first rule left them.
    hold(backend, forest, border.rim)
    refused = select(backend, order, fate == REFUSED)
    second_fate = merge(backend, edges, refused, rules[1], forest)
    if not (len(border.halo) or len(border.rim)):  # a rim waits even if all of the halo is missing
        return order[:0], order[:0]
    return select(backend, order, fate == DEFERRED), select(backend, refused, second_fate == DEFERRED)


def _contract(
    backend: Backend,
    edges: Edges,
    ids: Callable[[Array], Array],
    deferred: tuple[Array, Array],
    forest: Forest,
    border: Border,
    place: Array,
) -> tuple[Remainder, Array]:
    """Return a merged graph's remainder, and each node's region in it."""
    xp, regions = backend.xp, find_regions(backend, forest, place)
    region_of, chosen = regions.of_node, xp.concatenate(deferred)
    untried = xp.zeros(len(chosen), bool)
    untried[: len(deferred[0])] = True
    remainder = Remainder(
        size=xp.concatenate([xp.zeros(1, np.int32), abs(forest.size.take(regions.roots))]),
        limit=xp.concatenate([xp.zeros(1, np.float64), forest.limit.take(regions.roots)]),
        first=regions.first,
        halo=region_of.take(border.halo),
        rim=region_of.take(border.rim),
        rim_places=border.rim_places,
        ends=lookup(backend, region_of, edges.ends.take(chosen, axis=0)),
        weights=edges.weights.take(chosen),
        ids=ids(chosen),
        untried=untried,
    )
    return remainder, region_of
