"""The twin of ``kernels/hold_regions.cu``."""

import numpy as np

from gpuseg.twins._jit import twin
from gpuseg.twins._union_find import find_root


@twin
def hold_regions(count: int, nodes: np.ndarray, parent: np.ndarray, size: np.ndarray) -> None:
    for item in range(count):
        root = find_root(parent, nodes[item])
        size[root] = -abs(size[root])
