"""The merges of a region graph in order of height, and what can be read from them. It stays on the device."""

from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.sources import constant
from gpuseg.stages.merging.forest import Forest, find_regions, raster_labels

PRICE_STEPS, PRICE_ZERO = (constant("merge_round.cuh", name) for name in ("PRICE_STEPS", "PRICE_ZERO"))


class MergeTree(NamedTuple):
    """Leaves are numbered from 1. Any first few merges leave regions that are connected."""

    backend: Backend
    #: ``int32``: the leaf whose region each leaf's region joined, or itself.
    parent: Array
    #: The leaves that joined another, lowest merge first.
    order: Array
    #: ``int32``: each merge's price, or that of a merge inside its regions if that is higher, in the kernels' steps.
    heights: Array
    #: The pixels of each leaf's region when it joined another. They rise along every path to a root.
    sizes: Array

    @property
    def leaves(self) -> int:
        return len(self.parent) - 1

    def labels(self, merges: int, start_label: int = 1) -> Array:
        """Return each leaf's label after this many merges, in order of the regions' first leaves."""
        chosen = self.order[: max(merges, 0)]
        parent = self.backend.xp.arange(len(self.parent), dtype=np.int32)
        parent[chosen] = self.parent.take(chosen)
        return root_labels(self.backend, parent, start_label)

    def joined_by(self, pairs: Array) -> Array:
        """Return the merge that brings together each ``(n, 2)`` pair of different leaves of one tree."""
        xp = self.backend.xp
        merge_of = xp.zeros(len(self.parent), np.int32)
        merge_of[self.order] = xp.arange(len(self.order), dtype=np.int32)
        last, left, (a, b) = xp.zeros(len(pairs), np.int32), xp.arange(len(pairs)), pairs.T
        while len(left):  # a path has at most about 31 steps, as a region joins one that is no smaller
            a_is_lower = self.sizes.take(a) < self.sizes.take(b)
            lower, b = xp.where(a_is_lower, a, b), xp.where(a_is_lower, b, a)
            last[left], a = xp.maximum(last.take(left), merge_of.take(lower)), self.parent.take(lower)
            apart = self.backend.flatnonzero((a != b) & (a != lower))  # host sync: one count
            left, a, b = left.take(apart), a.take(apart), b.take(apart)
        return last


def root_labels(backend: Backend, parent: Array, start_label: int = 1) -> Array:
    """Return each node's label in a forest, in order of the trees' first nodes. Node 0 is left out."""
    every = backend.xp.arange(len(parent), dtype=np.int32)
    regions = find_regions(backend, Forest(parent.copy(), backend.xp.minimum(every, 1), None), every)
    return raster_labels(backend, regions.first, start_label).take(regions.of_node)
