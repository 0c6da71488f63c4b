"""The twin of ``kernels/hash_points.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@twin
def hash_points(count: int, bits: np.ndarray, width: int, hashes: np.ndarray) -> None:
    for point in range(count):
        mixed = at(0)
        for axis in range(width):
            word = bits[at(point * width + axis)]
            mixed ^= word if word << at(1) else at(0)
            mixed = (mixed ^ mixed >> at(32)) * _GOLDEN
            mixed = (mixed ^ mixed >> at(29)) * _GOLDEN
        hashes[point] = mixed >> at(1)
