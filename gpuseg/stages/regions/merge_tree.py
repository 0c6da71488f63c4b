"""Merging the nodes of a region graph, cheapest pair first. All of this is on the host."""

from typing import NamedTuple

import numpy as np

from gpuseg.stages.regions.region_graph import RegionGraph

STRENGTH_POWER = 2  # a border's strong stretches count for more than their length
LEAST_STRENGTH = 0.01  # where there is no evidence at all, the smallest regions merge first


class Price(NamedTuple):
    """A merge costs ``strength * unlikeness ** a * size ** b / contact ** c * exp(d * step in roughness)``.

    Unlikeness is the squared Hellinger distance of the histograms. Size is ``n m / (n + m)``, as a share of the
    image. Contact is the border's share of the shorter perimeter, so that a region joins the one that enfolds it.
    """

    unlike_power: float = 0.55
    unlike_floor: float = 0.001
    size_power: float = 0.37
    contact_power: float = 0.25
    contact_floor: float = 0.02
    rough_rate: float = 0.7


PRICE = Price()


class Merges(NamedTuple):
    nodes: int
    #: ``(merges, 2) int32``: the least node of each of the two regions, the lesser first.
    pairs: np.ndarray
    #: The logarithm of the highest price paid up to each merge.
    height: np.ndarray
    #: The merge that closed each edge, or -1.
    closed_by: np.ndarray

    def groups(self, merges: int | None = None) -> np.ndarray:
        """Return each node's ``int32`` group after this many merges, from 0 in order of the groups' first nodes."""
        node = np.arange(self.nodes)
        parent = node.copy()
        parent[self.pairs[:merges, 1]] = self.pairs[:merges, 0]
        return (np.cumsum(parent == node, dtype=np.int32) - 1).take(_roots(parent))


def merge_regions(graph: RegionGraph, n_regions: int = 1) -> Merges:
    """Merge until ``n_regions`` are left, or none are neighbours."""
    from gpuseg.stages.regions.greedy import merge_greedily  # imports Numba

    nodes = len(graph.size)
    evidence = graph.length * (graph.strength + LEAST_STRENGTH) ** STRENGTH_POWER
    arrays = graph.ends, graph.length.copy(), evidence, graph.size.copy(), graph.histograms.copy()
    pairs, paid, part_of, closed_by = merge_greedily(
        *arrays, graph.roughness(), tuple(PRICE), max(nodes - n_regions, 0)
    )
    return Merges(nodes, pairs, np.maximum.accumulate(paid), closed_by.take(_roots(part_of)))


def _roots(parent: np.ndarray) -> np.ndarray:
    while not np.array_equal(above := parent.take(parent), parent):
        parent = above
    return parent
