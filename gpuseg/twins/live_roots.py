"""The twin of ``kernels/live_roots.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._union_find import find_root


@twin
def live_roots(
    count: int,
    first: int,
    parent: np.ndarray,
    size: np.ndarray,
    limit: np.ndarray,
    lowest: float,
    min_size: int,
    keys: np.ndarray,
) -> None:
    for node in range(first, first + count):
        # Another thread may climb through this node. Its old parent and its root lead to the same place.
        root = find_root(parent, parent[np.uint32(parent[at(node)])])
        parent[at(node)] = root
        is_live = size[root] < min_size if min_size else lowest <= limit[root]
        keys[at(node)] = np.int32(root) if is_live else ~np.int32(root)
