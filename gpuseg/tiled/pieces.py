"""Mean shift's region graph, in pieces that wait in scratch space.

Regions that touch a seam between tiles are *shared*: their sums are held in memory, once. Each round of fusion goes
through all pieces with the sums as they stood before it, so it fuses just what a round on the whole graph would.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.forest import Forest, hold
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.merging.merge import DEFERRED, Edges, select
from gpuseg.stages.shifting import fusion
from gpuseg.stages.shifting.fusion import Offers, Patchwork
from gpuseg.tiled.scratch import Scratch, Stored

NO_PLACE = np.iinfo(np.int64).max


class Piece(NamedTuple):
    #: The sums of its shared regions are 0.
    graph: Patchwork
    #: ``int32``. Each region's number among the shared regions, as they started; 0 if it is not shared.
    link: Array


class _News(NamedTuple):
    """What a change to one piece means for the shared regions."""

    #: ``(n, 2)`` links that are one region now.
    pairs: Array
    #: Links, and the sums and first pixels of what each has taken in.
    links: Array
    sums: Array
    first: Array


def bare_graph(backend: Backend, regions: int, columns: int) -> Patchwork:
    """Return a graph with no pixels and no edges."""
    xp = backend.xp
    sums, first = xp.zeros((regions, columns), np.int64), xp.full(regions, NO_PLACE, np.int64)
    return Patchwork(sums, first, xp.empty((0, 2), np.int32), xp.empty(0, np.int32), _count(backend, regions))


class Pieces:
    def __init__(self, backend: Backend, scratch: Scratch) -> None:
        self._backend, self._scratch = backend, scratch
        self._stored: list[list[Stored]] = []
        self._news: list[_News] = []
        #: How many links there are, with 0.
        self.links = 1

    def add(self, graph: Patchwork, shared: Array) -> Array:
        """Add a tile's graph, of which the listed regions are shared. Returns each region's link."""
        backend, xp = self._backend, self._backend.xp
        link = xp.zeros(len(graph.sums), np.int32)
        link[shared] = _count(backend, len(shared)) + self.links
        self.links += len(shared)
        self._news.append(_hand_over(backend, Piece(graph, link), xp.empty((0, 2), np.int32)))
        self._stored.append([self._scratch.keep(array) for array in (*graph, link)])
        return link

    def stitch(self, pairs: Array, ends: Array, lengths: Array) -> None:
        """After the last tile, give the links that are one region, and the edges across seams."""
        backend = self._backend
        self._shared = bare_graph(backend, self.links, self._news[0].sums.shape[1])
        seams = self._shared._replace(ends=ends, lengths=lengths)
        self._stored.append([self._scratch.keep(array) for array in (*seams, seams.of_start)])
        self._hear([self._news.pop()._replace(pairs=pairs), *self._news])
        self._news.clear()

    def fuse_similar(self, closeness: float, on_round: Callable[[], object]) -> None:
        """As :func:`gpuseg.stages.shifting.fusion.fuse_similar`."""
        backend = self._backend

        def fuse(index: int) -> _News | None:
            piece, seen = self._load(index)
            pairs = fusion.similar_pairs(backend, seen, closeness)
            return self._contract(index, piece, fusion.joined(backend, seen, pairs))[0] if len(pairs) else None

        while news := [each for each in backend.map(fuse, range(len(self._stored))) if each]:
            self._hear(news)
            on_round()

    def absorb_specks(self, min_size: int) -> tuple[Patchwork, Callable[[int], Array]]:
        """Take the first stage of :func:`fusion.absorb_small`, which leaves a graph that fits in memory.

        Returns that graph, and a function that gives each starting region of a tile its place in ``of_start``.
        """
        backend, xp = self._backend, self._backend.xp

        def absorb(index: int) -> tuple[_News, Offers]:
            piece, seen = self._load(index)
            offers, forest = fusion.speck_offers(backend, seen, min_size), fusion.forest_of(backend, seen)
            hold(backend, forest, xp.flatnonzero(piece.link).astype(np.int32))
            order, fate = fusion.take_offers(backend, offers, forest)
            piece = piece._replace(graph=fusion.for_later_stages(piece.graph, min_size))
            news, region_of = self._contract(index, piece, forest)
            later = select(backend, order, fate == DEFERRED)
            ends, weights, firsts = (each.take(later, axis=0) for each in (*offers.edges, offers.firsts))
            return news, Offers(Edges(lookup(backend, region_of, ends), weights), firsts, offers.size)

        news, deferred = zip(*backend.map(absorb, range(len(self._stored))), strict=True)
        self._hear(list(news))
        graph, numbers = self._gather()
        ends = [lookup(backend, number, each.edges.ends) for number, each in zip(numbers, deferred, strict=True)]
        edges = Edges(xp.concatenate(ends), xp.concatenate([each.edges.weights for each in deferred]))
        offers = Offers(edges, xp.concatenate([each.firsts for each in deferred]), deferred[0].size)

        def starts(index: int) -> Array:
            *_, of_start, _ = self._stored[index]
            return lookup(backend, numbers[index], backend.adopt(self._scratch.load(of_start)))

        return fusion.absorb(backend, graph, offers), starts

    def _gather(self) -> tuple[Patchwork, list[Array]]:
        """Return all pieces as one graph, and the number there of each piece's regions."""
        backend, xp, shared = self._backend, self._backend.xp, self._shared
        parts, numbers, count = [shared[:-1]], [], len(shared.sums)
        for index in range(len(self._stored)):
            (graph, link), _ = self._load(index)
            number, own = lookup(backend, shared.of_start, link), xp.flatnonzero(link == 0)[1:]
            number[own] = _count(backend, len(own)) + count
            count += len(own)
            edges = lookup(backend, number, graph.ends), graph.lengths
            parts.append((graph.sums.take(own, axis=0), graph.first.take(own), *edges))
            numbers.append(number)
        sums, first, ends, lengths = map(xp.concatenate, zip(*parts, strict=True))
        return Patchwork(sums, first, ends, lengths, _count(backend, count)), numbers

    def _load(self, index: int) -> tuple[Piece, Patchwork]:
        """Return a piece, and its graph with the shared regions' sums and first pixels filled in."""
        backend, shared = self._backend, self._shared
        *arrays, link = (backend.adopt(self._scratch.load(stored)) for stored in self._stored[index])
        graph, nodes = Patchwork(*arrays), backend.xp.flatnonzero(link)
        sums, first, current = graph.sums.copy(), graph.first.copy(), shared.of_start.take(link.take(nodes))
        sums[nodes], first[nodes] = shared.sums.take(current, axis=0), shared.first.take(current)
        return Piece(graph, link), graph._replace(sums=sums, first=first)

    def _contract(self, index: int, piece: Piece, forest: Forest) -> tuple[_News, Array]:
        """Store a piece whose regions are a forest's trees. Also returns each old region's new number."""
        backend, xp = self._backend, self._backend.xp
        graph = fusion.contract(backend, piece.graph._replace(of_start=_count(backend, len(piece.link))), forest)
        region_of, nodes = graph.of_start, xp.flatnonzero(piece.link)
        graph = graph._replace(of_start=lookup(backend, region_of, piece.graph.of_start))
        link, old_links, regions = xp.zeros(len(graph.sums), np.int32), piece.link.take(nodes), region_of.take(nodes)
        xp.maximum.at(link, regions, old_links)
        pairs = xp.stack([old_links, link.take(regions)], axis=1)
        news = _hand_over(backend, Piece(graph, link), pairs)
        self._stored[index] = list(map(self._scratch.keep, (*graph, link), self._stored[index]))
        return news, region_of

    def _hear(self, news: list[_News]) -> None:
        backend, xp, shared = self._backend, self._backend.xp, self._shared
        pairs, links, sums, first = map(xp.concatenate, zip(*news, strict=True))
        current = shared.of_start.take(links)
        for column in range(sums.shape[1]):
            xp.add.at(shared.sums[:, column], current, sums[:, column])
        xp.minimum.at(shared.first.view(np.uint64), current, first.view(np.uint64))
        forest = fusion.joined(backend, shared, lookup(backend, shared.of_start, pairs))
        self._shared = fusion.contract(backend, shared, forest)


def _hand_over(backend: Backend, piece: Piece, pairs: Array) -> _News:
    """Move the sums of a piece's shared regions out of it."""
    graph, nodes = piece.graph, backend.xp.flatnonzero(piece.link)
    news = _News(pairs, piece.link.take(nodes), graph.sums.take(nodes, axis=0), graph.first.take(nodes))
    graph.sums[nodes] = 0
    return news


def _count(backend: Backend, length: int) -> Array:
    return backend.xp.arange(length, dtype=np.int32)
