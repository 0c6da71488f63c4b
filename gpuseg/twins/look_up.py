"""The twin of ``kernels/look_up.cu``."""

import numpy as np

from gpuseg.twins._jit import twin


@twin
def look_up(count: int, indices: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for item in range(count):
        out[item] = table[np.uint32(indices[item])]
