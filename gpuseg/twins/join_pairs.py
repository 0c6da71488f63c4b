"""The twin of ``kernels/join_pairs.cu``."""

import numpy as np

from gpuseg.twins._jit import twin
from gpuseg.twins._union_find import unite


@twin
def join_pairs(count: int, ends: np.ndarray, parent: np.ndarray) -> None:
    for edge in range(count):
        unite(parent, ends[2 * edge], ends[2 * edge + 1])
