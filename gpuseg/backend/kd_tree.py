"""Nearest neighbours on the CPU. SciPy's k-d tree proposes them, and they are ranked as on every other device."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from gpuseg.backend.threads import map_on_threads
from gpuseg.twins._boxes import squared_gap
from gpuseg.twins._jit import at, twin
from gpuseg.twins._nearest import distance_between, offer

LEAF = 32
LARGEST_TREE = 1 << 22  # points; Ctrl-C waits while SciPy builds one
LARGEST_SHRUNK = 3 << 22  # coordinates; such a tree takes twice as long to build
CANDIDATES = 1 << 16  # proposed at once by one thread, which keeps them in its cache
EASY_AXES = 6  # each further axis can double the time of a query, and Ctrl-C waits for a whole run of them
SHORTFALL = 1 - 1e-12  # the tree adds up its distances in another order


class _Part(NamedTuple):
    tree: cKDTree
    #: The index of each of its points among all the points.
    members: np.ndarray


def fill_neighbours(points: np.ndarray, indices: np.ndarray, distances: np.ndarray) -> None:
    """See :meth:`gpuseg.backend.Backend.search_tree`. The distances start as infinity."""
    (count, width), k = points.shape, indices.shape[1]
    flat = points.ravel(), width, k, indices.ravel(), distances.ravel()
    at_once = max(CANDIDATES >> max(width - EASY_AXES, 0), 1)

    def search(part: _Part, rows: np.ndarray) -> None:
        def settle(rows: np.ndarray) -> np.ndarray:
            reach, proposed = (each.reshape(-1, wanted) for each in part.tree.query(points.take(rows, axis=0), wanted))
            tied = _rank(rows, proposed, reach, part.members, *flat)
            return rows[: tied if wanted < part.tree.n else 0]

        # Beside the point itself and its neighbours, one more candidate shows whether the last place is tied.
        wanted = min(k + 2, part.tree.n)
        while len(rows):
            runs = np.array_split(rows, min(-(-len(rows) * wanted // at_once), len(rows)))
            rows, wanted = np.concatenate(map_on_threads(settle, runs)), min(2 * wanted, part.tree.n)

    parts = _parts(points, np.arange(count))
    for own in parts:
        rows = own.members.take(own.tree.indices)  # in the tree's own order, each query finds its leaves in the cache
        search(own, rows.copy())
        for other in parts:
            if other is not own:
                box = np.concatenate([other.tree.mins, other.tree.maxes])
                search(other, rows[_may_reach(rows, box, points.ravel(), width, distances[:, -1])])


def _parts(points: np.ndarray, members: np.ndarray) -> list[_Part]:
    """Halve these points along their widest axis, until each part is small enough for a tree."""
    if len(members) <= LARGEST_TREE:
        own = points if len(members) == len(points) else points.take(members, axis=0)
        # Splitting at midpoints builds the tree in under half the time, and searches it as fast.
        shrinks = own.shape[1] > 3 and own.size <= LARGEST_SHRUNK  # its boxes to their points
        return [_Part(cKDTree(own, LEAF, compact_nodes=shrinks, balanced_tree=False), members)]
    sample = points.take(members[:: len(members) // 1000 + 1], axis=0)
    values, middle = points[members, np.ptp(sample, axis=0).argmax()], len(members) // 2
    is_low = np.zeros(len(members), bool)
    is_low[values.argpartition(middle)[:middle]] = True
    low, high = map_on_threads(lambda side: _parts(points, members[side]), [is_low, ~is_low])
    return low + high


@twin
def _may_reach(rows: np.ndarray, box: np.ndarray, points: np.ndarray, width: int, furthest: np.ndarray) -> np.ndarray:
    """Return whether a box is no further from each point than its last neighbour so far."""
    near = np.empty(len(rows), np.bool_)
    for query, row in enumerate(rows):
        near[query] = np.sqrt(squared_gap(box, width, 0, points, row * width)) <= furthest[row]
    return near


@twin
def _rank(
    rows: np.ndarray,
    proposed: np.ndarray,
    reach: np.ndarray,
    members: np.ndarray,
    points: np.ndarray,
    width: int,
    k: int,
    indices: np.ndarray,
    distances: np.ndarray,
) -> int:
    """Offer these rows their candidates. Move those that a further one could change to the front, and count them."""
    tied, is_whole = 0, len(members) * width == len(points)
    for query in range(len(rows)):
        row = rows[query]
        is_new = distances[at(row * k)] == np.inf
        for candidate in proposed[query]:
            if candidate >= len(members):  # the tree's mark for none
                break
            other = candidate if is_whole else members[at(candidate)]
            is_known = other == row
            for place in range(row * k, row * k + (0 if is_new else k)):
                is_known |= (indices[at(place)] == other) & (distances[at(place)] < np.inf)
            if not is_known:
                offer(indices, distances, row * k, k, other, distance_between(points, width, row, other))
        if distances[at(row * k + k - 1)] >= reach[query, -1] * SHORTFALL:
            rows[tied] = row
            tied += 1
    return tied
