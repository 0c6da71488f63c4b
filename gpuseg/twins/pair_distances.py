"""The twin of ``kernels/pair_distances.cu``."""

import math

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def pair_distances(count: int, ends: np.ndarray, points: np.ndarray, width: int, distances: np.ndarray) -> None:
    for edge in range(count):
        a, b, total = ends[2 * edge] * width, ends[2 * edge + 1] * width, 0.0
        for k in range(width):
            gap = points[at(a + k)] - points[at(b + k)]
            total += gap * gap
        distances[edge] = math.sqrt(total)
