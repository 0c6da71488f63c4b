"""The twin of ``kernels/ranked_distance.cu``."""

import numpy as np

from gpuseg.backend.sources import constant
from gpuseg.twins._checkpoint import checkpoint
from gpuseg.twins._jit import at, twin

BLOCK = constant("prelude.cuh", "BLOCK")
TABLE = 1 << 16  # distances at once, which stay in a core's own cache
STRIP = 1024
INFINITY, FIRST_STEP = 0x7FF << 52, 1 << 46  # as a float's bits; the step is a sixty-fourth of an octave


def ranked_distance(
    count: int, queries: np.ndarray, planes: np.ndarray, width: int, size: int, rank: int, distances: np.ndarray
) -> None:
    table, found = np.empty((max(TABLE // size, 1), size)), distances.view(np.int64)
    for first in range(0, count // BLOCK, len(table)):
        checkpoint()
        rows = table[: count // BLOCK - first]
        _fill(len(rows), queries[first * width :], planes, width, size, rows.ravel())
        _select(rows.view(np.int64), rank, int(found[first - 1]) if first else 0, found[first:])
    np.sqrt(distances, out=distances)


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


@twin
def _select(rows: np.ndarray, rank: int, guess: int, found: np.ndarray) -> None:
    """Find the number of this rank in each row of floats' bits, by counting those up to one guess after another.

    Counts vectorise on any CPU, whereas NumPy's ``partition`` is several times slower on some than on others.
    """
    for query in range(len(rows)):
        row, turn = rows[query], 0
        low, high, before, within = 0, INFINITY, 0, len(row)  # so many lie before `low`, and up to `high`
        while low < high:
            count, last, following = 0, 0, INFINITY
            for point in range(len(row)):
                is_up_to = row[point] <= guess
                count += is_up_to
                last = max(last, row[point] if is_up_to else 0)
                following = min(following, INFINITY if is_up_to else row[point])
            if count <= rank + 1:
                low, before = (following, count) if count <= rank else (last, rank)
            if count >= rank:
                high, within = (last, count) if count > rank else (following, rank + 1)
            share, turn = (rank + 0.5 - before) / (within - before), turn + 1
            if low == 0 or high == INFINITY:  # the last row's answer is usually near, so step outward from it
                step = FIRST_STEP << min(2 * turn, 16)
                guess = low + min(step, (high - low) // 2) if low else high - min(step, (high + 1) // 2)
            else:  # halving bounds the turns, where interpolating does badly
                guess = min(low + int((high - low) * (share if turn % 4 else 0.5)), high - 1)
        found[query] = guess = low
