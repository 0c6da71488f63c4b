"""The twin of ``kernels/union_find.cuh``, for one thread."""

import numpy as np

from gpuseg.twins._jit import inline


@inline
def find_root(parent: np.ndarray, node: int) -> np.uint32:
    """Return the root of a node. Callers keep the paths short."""
    root = np.uint32(node)
    while np.uint32(parent[root]) != root:
        root = np.uint32(parent[root])
    return root


@inline
def unite(parent: np.ndarray, a: int, b: int) -> None:
    """Join two sets, by Rem's method: climb from both nodes, and splice the paths on the way.

    Every parent must be at most its child. Only the nodes of the two trees are touched.
    """
    low, high = np.uint32(a), np.uint32(b)
    while parent[low] != parent[high]:
        if parent[low] > parent[high]:
            low, high = high, low
        above = np.uint32(parent[high])
        parent[high] = parent[low]
        if above == high:
            break
        high = above
