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
