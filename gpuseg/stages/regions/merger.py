"""Merging the regions of a graph in rounds, cheapest first, on the device.

In each round, the price limit rises by a fixed step. Every region whose cheapest border is within the limit joins the
neighbour across it, if that neighbour makes the same choice or is far larger. So a background takes in any number of
specks at once. Prices are integers and ties go by the regions' keys, so every device makes the same merges.
"""

import math

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.sources import constant
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.merge_costs import FEATURES, Cost
from gpuseg.stages.regions.merge_tree import PRICE_STEPS, PRICE_ZERO, MergeTree
from gpuseg.stages.regions.region_graph import SIZE, RegionGraph

CHEAPEST, HOOKED, SURVIVING = (constant("merge_round.cuh", name) for name in ("CHEAPEST", "HOOKED", "SURVIVING"))


def merge_tree(backend: Backend, graph: RegionGraph, cost: Cost) -> MergeTree:
    """Merge until no two regions are neighbours. The graph's arrays are overwritten."""
    merger = Merger(backend, graph)
    merger.merge(cost)
    return merger.tree()


def merged_to(
    backend: Backend, labels: Array, graph: RegionGraph, cost: Cost, count: int, start_label: int = 1
) -> Array:
    """Return the labels of the ``count`` regions at the top of a graph's tree, or of its pieces if they are more."""
    tree = merge_tree(backend, graph, cost)
    return lookup(backend, tree.labels(tree.leaves - count, start_label), labels)


class Merger:
    """A graph that is being merged, in place. A merged region goes by the number of its larger part."""

    def __init__(self, backend: Backend, graph: RegionGraph) -> None:
        xp, regions = backend.xp, len(graph.sums)
        self.backend, self.graph = backend, graph
        #: How many regions are left, and the numbers of the borders between them.
        self.regions, self.live = regions - 1, xp.arange(len(graph.ends), dtype=np.int32)
        #: The region that each one joined, or itself.
        self.parent = xp.arange(regions, dtype=np.int32)
        self._heights, self._rounds, self._tops, self._changed_in = xp.zeros((4, regions), np.int32)
        self._prices, self._hooked = xp.empty(len(graph.ends), np.int32), xp.empty(regions, np.int32)
        self._best = xp.full(regions, 2**64 - 1, np.uint64)
        self._round = self._limit = 0
        #: Those of the borders that were live when last priced, where they were new.
        self.features: Array = None

    def merge(self, cost: Cost, down_to: int = 0, below: float = math.inf) -> None:
        """Merge until exactly ``down_to`` regions are left, none are neighbours, or the limit would reach ``below``."""
        weights = self.start(cost)
        while len(self.live) and self.regions > down_to and self.take_round(weights, cost.rise, down_to, below):
            pass

    def prices(self, cost: Cost) -> Array:
        """Return the price of each live border, as ``float64``."""
        self._price(self.start(cost))
        self._best.fill(2**64 - 1)
        return (self._prices.take(self.live) - PRICE_ZERO) / PRICE_STEPS

    def join(self, regions: Array, others: Array) -> None:
        """Make ``int32`` regions part of others, which are not among them."""
        self._round += 1
        self.parent[regions], self._hooked[: len(regions)] = others, regions
        self._contract(self.backend.adopt(np.array([0, len(regions), 0], np.int32)))

    def tree(self) -> MergeTree:
        backend, xp = self.backend, self.backend.xp
        merged = backend.flatnonzero(self.parent != xp.arange(len(self.parent), dtype=np.int32))  # host sync: one count
        heights = self._heights.take(merged)
        order = backend.argsort(heights.astype(np.int64) << 31 | self._rounds.take(merged))
        return MergeTree(backend, self.parent, merged.take(order), heights.take(order), self.graph.sums[:, SIZE].copy())

    def take_round(self, weights: Array, rise: float, down_to: int = 0, below: float = math.inf) -> bool:
        """Make one round's merges, given the weights that :meth:`start` returned. Returns whether there may be more."""
        graph, step, tally = self.graph, round(rise * PRICE_STEPS), self._price(weights)
        if below < math.inf and self._next_limit(int(tally[CHEAPEST]), step) >= PRICE_ZERO + below * PRICE_STEPS:
            self._best.fill(2**64 - 1)  # that was a host sync: one number
            return False
        self._round += 1
        offers = self._prices, graph.sums, graph.sums.shape[1], graph.keys, self._best, self._tops
        merges = self.parent, self._heights, self._rounds, self._hooked, tally
        limits = self._limit, step, self._round
        self.backend.launch("hook_regions", len(self.live), self.live, graph.ends, *offers, *limits, *merges)
        if down_to:
            self._keep_cheapest(tally, self.regions - down_to)
        self._limit = self._next_limit(self._contract(tally), step)
        return True

    def _next_limit(self, cheapest: int, step: int) -> int:
        """Rounds in which nothing could merge are skipped, as in ``kernels/hook_regions.cu``."""
        return max(self._limit + step, -(-(2 * PRICE_ZERO - 1 - cheapest) // step) * step)

    def start(self, cost: Cost) -> Array:
        """Have every border priced anew, from the cheapest up. Returns the cost's weights, on the device."""
        self._changed_in.fill(self._round)
        self._limit = 0
        return self.backend.adopt(cost.weights)

    def _price(self, weights: Array) -> Array:
        """Find each region's best offer. Returns the round's tally."""
        backend, xp, graph, live = self.backend, self.backend.xp, self.graph, self.live
        features, tally = xp.empty((len(live), len(FEATURES)), np.float32), xp.zeros(3, np.int32)
        borders = graph.ends, graph.border_sums, graph.levels
        regions = graph.sums, graph.outlines, graph.histograms, graph.histograms.shape[1], graph.frame
        kind = graph.planes, graph.lights, graph.is_volume, graph.measures
        changes = self._changed_in, self._round

        def describe(part: slice) -> None:
            backend.launch(
                "describe_borders", len(live[part]), live[part], *borders, *regions, *kind, *changes, features[part]
            )

        backend.map(describe, backend.bands(len(live), 128))
        offers = graph.keys, self._prices, self._best, tally
        backend.launch("price_borders", len(live), live, graph.ends, features, weights, *changes, *offers)
        self.features = features
        return tally

    def _keep_cheapest(self, tally: Array, most: int) -> None:
        """Undo the round's merges beyond this many."""
        if (count := int(tally[HOOKED])) > most:  # host sync: one count
            hooked = self._hooked[:count]
            hooked[:] = hooked.take(self.backend.argsort(self._heights.take(hooked).astype(np.int64) << 31 | hooked))
            self.parent[hooked[most:]], tally[HOOKED] = hooked[most:], most

    def _contract(self, tally: Array) -> int:
        """Add the regions that were just hooked to their roots, and join their borders. Returns tally[CHEAPEST]."""
        backend, xp, graph, count = self.backend, self.backend.xp, self.graph, len(self.live)
        hooks = self._hooked, tally, self.parent, self._heights, self._round
        totals = [each for array in (graph.sums, graph.outlines, graph.histograms) for each in (array, array.shape[1])]
        backend.launch("absorb_regions", self.regions, *hooks, *totals, self._tops, self._changed_in)
        bits = count.bit_length() + 1
        table, surviving = xp.zeros(1 << bits, np.int32), xp.empty(count, np.int32)
        changes = self.parent, self._changed_in, self._round
        borders = graph.ends, graph.border_sums, graph.border_sums.shape[1], graph.outlines.shape[1], graph.outlines
        lists = table, bits, surviving, tally
        backend.launch("relink_borders", count, self.live, *changes, *borders, self._best, *lists)
        found = tally.tolist()  # host sync: the round's three counts
        self.regions, self.live = self.regions - found[HOOKED], surviving[: found[SURVIVING]]
        return found[CHEAPEST]
