"""Cuts made of two-way splits along one vector."""

import heapq
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array
from gpuseg.backend.devices import CPU
from gpuseg.stages.spectral import blocks
from gpuseg.stages.spectral.eigen import solve
from gpuseg.stages.spectral.graphs import Graph
from gpuseg.stages.spectral.multilevel import DENSE_NODES
from gpuseg.stages.spectral.options import CutOptions

HISTOGRAM_BINS = 10
POINTS_AT_ONCE = 12
OPEN_ENDED_VECTORS = 16
ROUNDING = 1e-10  # far more than the error of an eigenvalue from a dense solve


class Segment(NamedTuple):
    graph: Graph
    #: Its nodes' places in the whole graph.
    nodes: Array

    def part(self, chosen: Array) -> "Segment":
        inside = self.graph.backend.xp.flatnonzero(chosen)  # host sync: one count
        return Segment(self.graph.subgraph(inside), self.nodes.take(inside))


class Split(NamedTuple):
    #: True above the splitting point. Neither side is empty.
    upper: Array
    #: The criterion, with the sign that makes less better.
    cost: float
    #: Whether a cut with no ``n_segments`` makes this split.
    is_clear: bool


def whole(graph: Graph) -> Segment:
    return Segment(graph, graph.backend.xp.arange(len(graph)))


def split_along(segment: Segment, vector: Array, options: CutOptions, weights: Array) -> Split:
    """Split two or more nodes at a point of a vector."""
    graph, xp = segment.graph, segment.graph.backend.xp
    weights = weights.take(segment.nodes)
    low, high = CPU.adopt(xp.stack([vector.min(), vector.max()])).tolist()  # host sync: two numbers
    if high - low <= 1e-12 * max(abs(low), abs(high)):  # the vector has nothing to say, so go by the nodes' order
        vector, low, high = xp.arange(len(graph), dtype=np.float64), 0, len(graph) - 1
    # A point at or past either end splits off the nodes at that end.
    points = xp.clip(_points(graph, vector, low, high, options, weights), low, float(np.nextafter(high, low)))
    batches = [points[start : start + POINTS_AT_ONCE] for start in range(0, len(points), POINTS_AT_ONCE)]
    costs, ncuts = np.hstack([_costs(graph, vector, batch, options.criterion) for batch in batches])
    best = int(np.argmin(costs))
    is_clear = ncuts[best] < options.max_ncut
    if is_clear:
        bins = xp.minimum(((vector - low) / (high - low) * HISTOGRAM_BINS).astype(np.int32), HISTOGRAM_BINS - 1)
        every_bin = xp.arange(HISTOGRAM_BINS, dtype=np.int32)[:, None]
        filled = blocks.sum_over_bands(
            graph.backend, len(graph), HISTOGRAM_BINS, lambda band: (bins[band] == every_bin) @ weights[band]
        )
        is_clear = filled.min() <= options.max_smoothness * filled.max()
    return Split(vector > points[best], float(costs[best]), bool(is_clear))  # host sync: one flag


def _points(graph: Graph, vector: Array, low: float, high: float, options: CutOptions, weights: Array) -> Array:
    xp = graph.backend.xp
    if options.split == "best":
        return xp.linspace(low, high, options.n_splits + 2)[1:-1]
    if options.split == "mean":
        return ((vector * weights).sum() / weights.sum()).reshape(1)
    if options.split == "median":
        order = xp.argsort(vector, kind="stable")
        below = xp.cumsum(weights.take(order))
        return vector.take(order.take(xp.searchsorted(below, below[-1:] / 2)))
    # A vector of one sign, as W's first is, counts as zero where it is small beside its peak.
    peak = high if high >= -low else low
    return xp.full(1, 0.0 if min(high, -low) > 1e-3 * abs(peak) else peak / 10)


def _costs(graph: Graph, vector: Array, points: Array, criterion: str) -> np.ndarray:
    """Return the exact criterion and Ncut of a split at each point."""
    backend, xp = graph.backend, graph.backend.xp
    upper = blocks.as_block(backend, vector[:, None] > points)
    leaving = graph.apply(upper, xp.zeros(len(graph)), xp.empty_like(upper))
    measures = xp.stack([graph.mass("normalized_cut"), graph.size])

    def of_band(band: slice) -> Array:
        cut = xp.einsum("ij,ij->j", upper[band], leaving[band])
        return xp.concatenate([cut[None], measures[:, band] @ upper[band], measures[:, band] @ (1 - upper[band])])

    sums = CPU.adopt(blocks.sum_over_bands(backend, len(graph), 8 * upper.shape[1], of_band))  # host sync
    cut, volume, size, other_volume, other_size = sums[:, : len(points)]
    ncut = cut / volume + cut / other_volume
    if criterion == "average_association":
        # Measured from the unsplit segment's association, so that splits of different segments compare.
        unsplit = (volume + other_volume) / (size + other_size)
        return np.stack([unsplit - (volume - cut) / size - (other_volume - cut) / other_size, ncut])
    return np.stack([ncut if criterion == "normalized_cut" else cut / size + cut / other_size, ncut])


def bisect(segment: Segment, options: CutOptions, weights: Array, only_clear: bool = False) -> Split | None:
    """Return a segment's split along its own eigenvector. One in pieces gives up its heaviest piece instead.

    With ``only_clear``, the answer may be None where no split is clear.
    """
    graph = segment.graph
    if len(graph) < 2:
        return None
    if (pieces := graph.pieces()).number > 1:
        mass = blocks.group_sums(graph.backend, pieces.of_node, pieces.number, graph.mass(options.criterion))[0]
        return Split(pieces.of_node == mass.argmax(), -np.inf, True)
    if options.method == "perona_freeman":
        return split_along(segment, solve(graph, 1, "average_association", options.tol)[1][:, 0], options, weights)
    values, vectors = solve(graph, 2, options.criterion, options.tol, pieces)
    is_exact_bound = options.criterion == "normalized_cut" and len(graph) <= DENSE_NODES
    if only_clear and is_exact_bound and values[1] > options.max_ncut + ROUNDING:  # no Ncut is below this value
        return None
    return split_along(segment, vectors[:, 1], options, weights)


def split_cheapest(segments: Iterable[Segment], n_segments: int, options: CutOptions, weights: Array) -> list[Array]:
    """Split whichever segment is cheapest to split, until there are enough. Return each one's nodes."""
    waiting: list[tuple[float, int, Segment, Split | None]] = []
    serial = count()
    while True:
        for segment in segments:
            split = bisect(segment, options, weights)
            heapq.heappush(waiting, (split.cost if split else np.inf, next(serial), segment, split))
        _, _, segment, split = heapq.heappop(waiting)
        assert split is not None  # there are at least n_segments nodes
        if len(waiting) + 2 >= n_segments:
            return [segment.nodes[split.upper], segment.nodes[~split.upper], *(entry[2].nodes for entry in waiting)]
        segments = segment.part(split.upper), segment.part(~split.upper)


def recursive(graph: Graph, n_segments: int | None, options: CutOptions, weights: Array) -> list[Array]:
    """Shi and Malik's recursive two-way cut."""
    if n_segments:
        return split_cheapest([whole(graph)], n_segments, options, weights)
    waiting, done = [whole(graph)], []
    while waiting:
        segment = waiting.pop()
        if (split := bisect(segment, options, weights, only_clear=True)) and split.is_clear:
            waiting += segment.part(split.upper), segment.part(~split.upper)
        else:
            done.append(segment.nodes)
    return done


def perona_freeman(graph: Graph, n_segments: int | None, options: CutOptions, weights: Array) -> list[Array]:
    """Take out the nodes on which W's first eigenvector is large, and repeat on the rest."""
    rest = whole(graph)
    done: list[Array] = []
    while len(done) + 1 != n_segments and (split := bisect(rest, options, weights)) and (n_segments or split.is_clear):
        done.append(rest.nodes[split.upper])
        rest = rest.part(~split.upper)
    return [*done, rest.nodes]


def successive(graph: Graph, n_segments: int | None, options: CutOptions, weights: Array) -> list[Array]:
    """Split along each of the whole graph's eigenvectors in turn: the cheapest segment, or else every clear one."""
    k = min(options.n_vectors or n_segments or OPEN_ENDED_VECTORS, len(graph))
    vectors, segments = solve(graph, k, options.criterion, options.tol)[1], [whole(graph)]
    for turn in range((n_segments or k) - 1):
        vector = vectors[:, 1 + turn % (k - 1)]
        splits = {
            index: split_along(segment, vector.take(segment.nodes), options, weights)
            for index, segment in enumerate(segments)
            if len(segment.nodes) > 1
        }
        clear = [index for index in splits if splits[index].is_clear]
        for index in [min(splits, key=lambda index: splits[index].cost)] if n_segments else clear:
            segments.append(segments[index].part(splits[index].upper))
            segments[index] = segments[index].part(~splits[index].upper)
    return [segment.nodes for segment in segments]
