"""The product of two CSR matrices on the CPU, in one pass and without branches. SciPy's takes two, and mispredicts."""

from typing import Any

import numpy as np

from gpuseg.backend.threads import even_shares, map_on_threads, threads_at_hand
from gpuseg.twins._interrupt import pace
from gpuseg.twins._jit import at, twin

LEAST_SHARE = 1 << 15  # entries; fewer are not worth handing to another thread
CHUNK = 1 << 20  # entries of the product that are made at once, as their number is not known before


def product(left: Any, right: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values, columns and row starts of ``left @ right``. A row's columns are in order of first use."""
    rows, width = left.shape[0], right.shape[1]
    factors = [
        array
        for matrix in (left, right)
        for array in (matrix.data, matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64))
    ]
    starts, room = np.zeros(rows + 1, np.int64), min(CHUNK, 4 * left.nnz) + width + 1

    def multiply(share: slice) -> list[tuple[np.ndarray, np.ndarray]]:
        row, stop, chunks = share.start, share.stop, []
        while row < stop:
            values, columns = np.empty(room), np.empty(room, np.int32)
            row, made = _multiply(row, stop, *factors, np.full(width, -1, np.int32), values, columns, starts[1:])
            chunks.append((values[:made], columns[:made]))
        return chunks

    shares = max(min(threads_at_hand(), left.nnz // LEAST_SHARE), 1)
    parts = map_on_threads(multiply, even_shares(rows, shares))
    values, columns = map(np.concatenate, zip(*(chunk for part in parts for chunk in part), strict=True))
    return values, columns, starts.cumsum(dtype=np.int32 if len(values) <= np.iinfo(np.int32).max else np.int64)


@twin
def _multiply(
    row: int,
    stop: int,
    left_values: np.ndarray,
    left_columns: np.ndarray,
    left_starts: np.ndarray,
    right_values: np.ndarray,
    right_columns: np.ndarray,
    right_starts: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    lengths: np.ndarray,
) -> tuple[int, int]:
    """Make rows for as long as a full one would fit. Returns the next row, and the number of entries made."""
    made, work = np.int64(0), 0
    while row < stop and made + len(places) < len(values):
        first = made
        for entry in range(left_starts[at(row)], left_starts[at(row + 1)]):
            middle, factor = left_columns[at(entry)], left_values[at(entry)]
            work += right_starts[at(middle + 1)] - right_starts[at(middle)]
            for other in range(right_starts[at(middle)], right_starts[at(middle + 1)]):
                column = right_columns[at(other)]
                is_new = places[at(column)] < first
                place = places[at(column)] + is_new * (made - places[at(column)])
                values[at(made)], columns[at(made)], places[at(column)] = 0.0, column, place
                values[at(place)] += factor * right_values[at(other)]
                made += is_new
        lengths[at(row)], row, work = made - first, row + 1, pace(work)
    return row, int(made)
