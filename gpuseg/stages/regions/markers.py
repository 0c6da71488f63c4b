"""Growing markers through a tree of regions, as a watershed floods a landscape."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.borders import crossings, distinct_pairs
from gpuseg.stages.regions.merge_tree import MergeTree
from gpuseg.stages.regions.region_graph import bridges, linked_labels

STEP = 5  # the distance to the nearest neighbour, in the units in which a diagonal is about 7
UNREACHED = 2**64 - 1
_NONE = np.iinfo(np.int32).max


def grow_markers(tree: MergeTree, leaves: Array, colours: Array, markers: Array, spacing: Sequence[float]) -> Array:
    """Give each pixel the marker that reaches it over the lowest merges, or 0 if none does.

    ``markers`` is ``int32``, with 0 where unmarked. ``colours`` has a row for each leaf, and settles which of a merge's
    borders is crossed.
    """
    backend, xp = tree.backend, tree.backend.xp
    marked = backend.flatnonzero((markers != 0) & (leaves != 0))  # host sync: one count
    least, most = xp.full(tree.leaves + 1, _NONE, np.int32), xp.zeros(tree.leaves + 1, np.int32)
    xp.minimum.at(least, leaves.take(marked), markers.take(marked))
    xp.maximum.at(most, leaves.take(marked), markers.take(marked))
    regions, leaf_of, marker_of = leaves, xp.arange(len(most), dtype=np.int32), most
    if bool((shared := least < most).any()):  # host sync: one flag
        regions, owners = _divide(backend, leaves, shared, markers, spacing)
        leaf_of = xp.concatenate([leaf_of, owners[:, 0]])
        marker_of = xp.concatenate([xp.where(shared, np.int32(0), most), owners[:, 1]])

    ends = distinct_pairs(backend, crossings(backend, regions, 1).regions, len(leaf_of))[0]
    may_be_apart = leaves.ndim > 1 and not bool(leaves.all())  # host sync: one flag
    if may_be_apart and (corners := bridges(backend, regions, regions.ndim, ends, len(leaf_of))):
        ends = xp.concatenate([ends, distinct_pairs(backend, corners.regions, len(leaf_of))[0]])
    pairs = lookup(backend, leaf_of, ends)
    apart = backend.flatnonzero(pairs[:, 0] != pairs[:, 1])  # host sync: one count
    ends, pairs = ends.take(apart, axis=0), pairs.take(apart, axis=0)
    gaps = xp.empty(len(pairs), np.float64)
    backend.launch("pair_distances", len(pairs), pairs, colours, colours.shape[1], gaps)
    order = backend.argsort(tree.joined_by(pairs), ties=gaps.view(np.int64))
    return lookup(backend, _flood(backend, ends.take(order, axis=0), marker_of), regions)


def _divide(
    backend: Backend, leaves: Array, shared: Array, markers: Array, spacing: Sequence[float]
) -> tuple[Array, Array]:
    """Divide the leaves that hold several markers, by distance within the leaf.

    Returns labels in which the parts are numbered on from the last leaf, and each part's leaf and marker.
    """
    xp, pixels = backend.xp, backend.flatnonzero(shared.take(leaves))  # host sync: one count
    claims = xp.full(leaves.size, UNREACHED, np.uint64)
    own = markers.take(pixels).astype(np.uint64)
    claims[pixels] = xp.where(own != 0, own, np.uint64(UNREACHED))
    steps = np.array(list(itertools.product((-1, 0, 1), repeat=3))) * [*(1,) * (3 - leaves.ndim), *spacing]
    longest = UNREACHED >> 33  # a path's length must fit in 32 bits
    distances = np.rint(np.linalg.norm(steps, axis=1) * STEP).clip(1, max(longest // math.prod(leaves.shape), 2 * STEP))
    grid = backend.adopt(np.array((1,) * (3 - leaves.ndim) + leaves.shape, np.int64))
    lengths, moved = backend.adopt(distances.astype(np.uint64)), xp.ones(1, np.int32)
    while int(moved[0]):  # host sync: one flag
        moved.fill(0)
        backend.launch("spread_markers", len(pixels), pixels, leaves, grid, lengths, claims, moved)
    keys = leaves.take(pixels).astype(np.int64) << 32 | (claims.take(pixels).view(np.int64) & 0xFFFFFFFF)
    owners, part = xp.unique(keys, return_inverse=True)
    regions = leaves.copy()
    regions.ravel()[pixels] = part.astype(np.int32) + len(shared)
    return regions, xp.stack([owners >> 32, owners & 0xFFFFFFFF], axis=1).astype(np.int32)


def _flood(backend: Backend, ends: Array, marker_of: Array) -> Array:
    """Return each node's marker in the minimum spanning forest that is rooted at the marked nodes.

    The edges come lightest first. In each of Borůvka's rounds, every unmarked tree takes its lightest edge.
    """
    xp, tree_of = backend.xp, backend.xp.arange(len(marker_of), dtype=np.int32)
    while True:
        free = lookup(backend, marker_of, ends) == 0
        kept = backend.flatnonzero((ends[:, 0] != ends[:, 1]) & (free[:, 0] | free[:, 1]))  # host sync: one count
        if not len(kept):
            return marker_of.take(tree_of)
        ends, lightest = ends.take(kept, axis=0), xp.full(len(marker_of), _NONE, np.int32)
        for side in range(2):
            xp.minimum.at(lightest, ends[:, side], xp.arange(len(ends), dtype=np.int32))
        chosen = lightest.take(backend.flatnonzero((lightest != _NONE) & (marker_of == 0)))  # host sync: one count
        joined = linked_labels(backend, len(marker_of), ends.take(chosen, axis=0))
        merged = xp.zeros(len(marker_of), np.int32)
        xp.maximum.at(merged, joined, marker_of)
        ends, tree_of, marker_of = lookup(backend, joined, ends), joined.take(tree_of), merged
