"""A CSR matrix that is exactly symmetric, which the CPU reads where it lies and in single passes."""

from typing import NamedTuple

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin


class Symmetric(NamedTuple):
    """Contiguous arrays, which may be a caller's. Each row's columns rise."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray

    def upper_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ``(n, 2) int32`` rows and columns above the diagonal, and their values, with no -0.0."""
        ends, weights = np.empty((len(self.values) // 2, 2), np.int32), np.empty(len(self.values) // 2)
        count = _list_upper(*self, ends.ravel(), weights)
        return ends[:count], weights[:count]

    def segment_sums(self, segment: np.ndarray, count: int, unit: float, faintest: float) -> np.ndarray:
        """Return three rows: each segment's cut, volume and size, in order of the segments' first nodes.

        ``segment`` is ``int32``, under ``count``. Values count in ``unit``, and not at all up to ``faintest`` of it.
        """
        sums = np.zeros((count, 3))
        return sums[: _sum_segments(*self, segment, unit, faintest, np.full(count, -1, np.int32), sums)].T.copy()


def as_symmetric(values: np.ndarray, columns: np.ndarray, starts: np.ndarray) -> Symmetric | None:
    """See :meth:`gpuseg.backend.Backend.as_symmetric`."""
    pattern = (np.ascontiguousarray(part, np.int32) for part in (columns, starts))
    matrix = Symmetric(np.ascontiguousarray(values, np.float64), *pattern)
    fits = matrix.starts[0] == 0 and matrix.starts[-1] == len(values) == len(columns)
    return matrix if fits and _is_symmetric(*matrix, matrix.starts[:-1].copy()) else None


@twin
def _is_symmetric(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, unmatched: np.ndarray) -> bool:
    """Each entry above the diagonal must match the first entry that is still unmatched in its column's row."""
    work = 0
    for row in range(len(unmatched)):
        first, stop, least = unmatched[row], starts[row + 1], row
        if not first <= stop <= len(values):
            return False
        work = pace(work + (stop - first) * CACHE_MISS)
        for entry in range(first, stop):
            column = columns[at(entry)]
            if not least <= column < len(unmatched):
                return False
            if column > row:
                mirror = unmatched[at(column)]
                if at(mirror) >= len(values) or columns[at(mirror)] != row or values[at(mirror)] != values[at(entry)]:
                    return False
                unmatched[at(column)] = mirror + 1
            least = column + 1
    return True


@twin
def _list_upper(
    values: np.ndarray, columns: np.ndarray, starts: np.ndarray, ends: np.ndarray, weights: np.ndarray
) -> int:
    count = 0
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            if columns[at(entry)] > row:
                ends[at(2 * count)], ends[at(2 * count + 1)] = row, columns[at(entry)]
                weights[at(count)] = values[at(entry)] + 0.0
                count += 1
    return count


@twin
def _sum_segments(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    segment: np.ndarray,
    unit: float,
    faintest: float,
    number: np.ndarray,
    sums: np.ndarray,
) -> int:
    found, work = 0, 0
    for row in range(len(segment)):
        own, leaving, degree = segment[row], 0.0, 0.0
        work = pace(work + (starts[row + 1] - starts[row] + 1) * CACHE_MISS)
        for entry in range(starts[row], starts[row + 1]):
            weight = values[at(entry)] / unit
            if weight > faintest:
                degree += weight
                leaving += weight if segment[at(columns[at(entry)])] != own else 0.0
        if number[at(own)] < 0:
            number[at(own)], found = found, found + 1
        place = at(number[at(own)])
        sums[place, 0] += leaving
        sums[place, 1] += degree
        sums[place, 2] += 1
    return found
