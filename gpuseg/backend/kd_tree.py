"""Nearest neighbours on the CPU. SciPy's k-d tree proposes them, and they are ranked as on every other device."""

import numpy as np
from scipy.spatial import cKDTree

from gpuseg.backend.threads import map_on_threads
from gpuseg.twins._jit import at, twin
from gpuseg.twins._nearest import distance_between, offer

LEAF = 24
CANDIDATES = 1 << 16  # proposed at once by one thread, which keeps them in its cache
SHORTFALL = 1 - 1e-12  # the tree adds up its distances in another order


def fill_neighbours(points: np.ndarray, indices: np.ndarray, distances: np.ndarray) -> None:
    """See :meth:`gpuseg.backend.Backend.search_tree`."""
    (count, width), k = points.shape, indices.shape[1]
    # Splitting at midpoints builds the tree in under half the time, and searches it as fast.
    tree = cKDTree(points, LEAF, compact_nodes=False, balanced_tree=False)

    def settle(rows: np.ndarray) -> np.ndarray:
        reach, proposed = tree.query(points.take(rows, axis=0), wanted)
        tied = _rank(rows, proposed, reach, points.ravel(), width, k, indices.ravel(), distances.ravel())
        return rows[: tied if wanted < count else 0]

    # In the tree's own order, each query finds its leaves in the cache. Beside the point itself and its
    # neighbours, one more candidate shows whether the last place is tied.
    rows, wanted = tree.indices.copy(), min(k + 2, count)
    while len(rows):
        parts = np.array_split(rows, min(-(-len(rows) * wanted // CANDIDATES), len(rows)))
        rows, wanted = np.concatenate(map_on_threads(settle, parts)), min(2 * wanted, count)


@twin
def _rank(
    rows: np.ndarray,
    proposed: np.ndarray,
    reach: np.ndarray,
    points: np.ndarray,
    width: int,
    k: int,
    indices: np.ndarray,
    distances: np.ndarray,
) -> int:
    """Fill in these rows. Move those that a further candidate could change to the front, and count them."""
    tied = 0
    for query in range(len(rows)):
        row = rows[query]
        for place in range(row * k, row * k + k):
            distances[at(place)] = np.inf
        for other in proposed[query]:
            if other != row and other * width < len(points):
                offer(indices, distances, row * k, k, other, distance_between(points, width, row, other))
        if distances[at(row * k + k - 1)] >= reach[query, -1] * SHORTFALL:
            rows[tied] = row
            tied += 1
    return tied
