"""Merging regions across edges, lightest first. This knows nothing of grids or images."""

from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.sources import constant
from gpuseg.stages.merging.forest import Forest

# What became of an edge, as in kernels/merge_edges.cu.
SETTLED, REFUSED, DEFERRED = 0, 1, 2

_BLOCK, _MOST_BLOCKS = constant("prelude.cuh", "BLOCK"), constant("grid_barrier.cuh", "MAX_BLOCKS")


class Edges(NamedTuple):
    """Weighted edges between the nodes of a forest. An edge's id is its row."""

    #: ``(edges, 2) int32``. An edge from a node to itself does nothing.
    ends: Array
    #: ``float64``, not negative.
    weights: Array


class Rule(NamedTuple):
    """When an edge merges its two regions. Make one with :func:`by_evidence` or :func:`by_size`."""

    scale: float
    min_size: int
    table: Array | None = None


def by_evidence(scale: float, table: Array | None = None) -> Rule:
    """Felzenszwalb and Huttenlocher's rule: the edge is within the limit of both regions.

    A limit is the last merge's weight plus ``scale / size``. A ``float64`` table, with no negative entry, gives that
    term instead for sizes 1, 2, ..., and its last entry serves all larger sizes.
    """
    return Rule(scale, 0, table)


def by_size(min_size: int) -> Rule:
    """The clean-up rule: either region has fewer than ``min_size`` pixels.

    It leaves a region that is large enough with the root, size and limit that it had.
    """
    return Rule(0.0, max(min_size, 1))


def merge(backend: Backend, edges: Edges, order: Array, rule: Rule, forest: Forest) -> Array:
    """Update a forest as if the edges listed in ``order``, lightest first, were taken one at a time.

    Returns the fate of each listed edge:

    - ``SETTLED``: no later merge, by either rule, needs it.
    - ``REFUSED``: it failed the rule.
    - ``DEFERRED``: it depends on a waiting region. Its other region now waits too, if the edge could change it.
      Run such edges again once all edges of the waiting regions are at hand.
    """
    xp, nodes, span = backend.xp, len(forest.parent), backend.window_span(len(order))
    stretches = min(-(-span // _BLOCK), _MOST_BLOCKS)
    scratch = xp.empty(4 * (1 + nodes) + 11 * span + stretches * (_MOST_BLOCKS + 1), np.int32)
    scratch[:1] = 0
    fate = xp.empty(len(order), np.uint8)
    table = xp.empty(0, np.float64) if rule.table is None else rule.table
    terms = rule.scale, rule.min_size, table, len(table)
    backend.launch("merge_edges", len(order), *edges, order, *terms, nodes, *forest, span, scratch, fate)
    return fate


def select(backend: Backend, order: Array, chosen: Array) -> Array:
    """Return ``order[chosen]``, which NumPy does several times faster in two steps."""
    return order.take(backend.flatnonzero(chosen))  # host sync: one count
