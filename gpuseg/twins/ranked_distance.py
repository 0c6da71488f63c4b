"""The twin of ``kernels/ranked_distance.cu``. NumPy's vectorised partition does the selecting."""

import numpy as np

from gpuseg.backend.sources import constant
from gpuseg.twins._checkpoint import checkpoint
from gpuseg.twins._jit import at, twin

BLOCK = constant("prelude.cuh", "BLOCK")
TABLE = 1 << 16  # distances at once, which stay in a core's own cache
STRIP = 1024


def ranked_distance(
    count: int, queries: np.ndarray, planes: np.ndarray, width: int, size: int, rank: int, distances: np.ndarray
) -> None:
    table = np.empty((max(TABLE // size, 1), size))
    for first in range(0, count // BLOCK, len(table)):
        checkpoint()
        rows = table[: count // BLOCK - first]
        _fill(len(rows), queries[first * width :], planes, width, size, rows.ravel())
        rows.view(np.int64).partition(rank, axis=1)
        distances[first : first + len(rows)] = np.sqrt(rows[:, rank])


@twin
def _fill(count: int, queries: np.ndarray, planes: np.ndarray, width: int, size: int, table: np.ndarray) -> None:
    for start in range(0, size, STRIP):
        length = min(STRIP, size - start)
        for query in range(count):
            row = at(query * size + start)
            for point in range(length):
                table[row + at(point)] = 0.0
            for axis in range(width):
                own, plane = queries[query * width + axis], at(axis * size + start)
                for point in range(length):
                    gap = planes[plane + at(point)] - own
                    table[row + at(point)] += gap * gap
