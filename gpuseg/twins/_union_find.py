"""The twin of ``kernels/union_find.cuh``, for one thread."""

import numpy as np

from gpuseg.twins._jit import inline


@inline
def find_root(parent: np.ndarray, node: int) -> np.uint32:
    """Return the root of a node, and point the node straight at it."""
    root = np.uint32(parent[np.uint32(parent[np.uint32(node)])])
    while np.uint32(parent[root]) != root:
        above = np.uint32(parent[np.uint32(parent[root])])
        parent[root] = above
        root = above
    parent[np.uint32(node)] = root
    return root
