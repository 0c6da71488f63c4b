"""A caller's square matrix, of any library, as a checked CSR array on one device."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.room import check_room
from gpuseg.inputs.arrays import Given, take_array
from gpuseg.inputs.sparse import MOST_ENTRIES, rows_of_entries, sparse_entries

if TYPE_CHECKING:
    from gpuseg.backend.symmetric import Symmetric

ROUNDING = 1e-5  # float32 arithmetic leaves about this much below 0, or between an entry and its mirror image


class Kind(NamedTuple):
    """A matrix argument, and the memory that work on it needs."""

    name: str
    bytes_per_entry: int
    bytes_per_node: int
    way_out: str


AFFINITY = Kind("affinity", 72, 0, "use a sparser graph, or gpuseg.graph.nystrom for a complete one")


class Matrix(NamedTuple):
    backend: Backend
    #: Square, of ``float64``, with no duplicate entries. It may be the caller's own memory.
    csr: Any
    #: Turns a result into the caller's kind of array.
    give_back: Callable[[Array], Any]
    #: The same arrays, if the backend has found them symmetric and has loops of its own for them.
    symmetric: "Symmetric | None" = None


def open_affinity(affinity: Any, device: Any) -> Matrix:
    """Accept a sparse matrix, or a dense array or tensor, that is symmetric, finite and not negative."""
    shape, parts = sparse_entries(AFFINITY.name, affinity)
    parts = parts or [take_array(AFFINITY.name, affinity)]
    shape = shape or parts[0].array.shape
    backend, matrix, give_back, symmetric = open_matrix(AFFINITY, tuple(shape), parts, device)
    with backend.active():
        if matrix.nnz:
            least, largest = _similarity_range(backend, matrix)
            if least < 0:
                matrix, symmetric = matrix.copy(), None
                matrix.data[:] = backend.xp.maximum(matrix.data, 0)
            matrix = matrix if symmetric else _symmetric(backend, matrix, largest)
    return Matrix(backend, matrix, give_back, symmetric)


def check_entries(backend: Backend, kind: Kind, entries: int, nodes: int, job: str) -> None:
    """Refuse a matrix that is too large to index or to work on."""
    if entries + nodes > MOST_ENTRIES:
        raise MemoryError(f"{job} is past the limit of {MOST_ENTRIES:,} entries; {kind.way_out}")
    check_room(backend, entries * kind.bytes_per_entry + nodes * kind.bytes_per_node, job, kind.way_out)


def open_matrix(kind: Kind, shape: tuple[int, ...], parts: list[Given], device: Any) -> Matrix:
    """``parts`` are a dense array, or the three arrays of a CSR matrix, whose repeats are added up."""
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"{kind.name} has shape {shape}; give a square matrix with a row for each node")
    given, *pattern = parts
    backend, count = select_backend(device, given.gpu), given.array.size
    with backend.active():
        check_entries(backend, kind, count, shape[0], f"{kind.name} of shape {shape} with {count:,} entries")
        values = backend.adopt(given.array)
        if not pattern:
            return Matrix(backend, backend.sparse.csr_array(values.astype(np.float64)), given.give_back)
        columns, starts = (backend.adopt(part.array) for part in pattern)
        if symmetric := backend.as_symmetric(values, columns, starts):
            return Matrix(backend, backend.sparse.csr_array(tuple(symmetric), shape=shape), given.give_back, symmetric)
        values, columns, starts = values.astype(np.float64), columns.astype(np.int32), starts.astype(np.int32)
        matrix = backend.sparse.csr_array((values, columns, starts), shape=shape)
        matrix.sum_duplicates()
        return Matrix(backend, matrix, given.give_back)


def _first_entry(backend: Backend, matrix: Any, chosen: Array) -> tuple[int, int, float]:
    entry = int(backend.xp.argmax(chosen))
    return int(rows_of_entries(backend, matrix)[entry]), int(matrix.indices[entry]), float(matrix.data[entry])


def _similarity_range(backend: Backend, matrix: Any) -> tuple[float, float]:
    """Return the least and greatest entry. Refuse any that is not finite, or is below 0 by more than rounding."""
    xp = backend.xp
    low, high = CPU.adopt(xp.stack([matrix.data.min(), matrix.data.max()]))  # host sync: two numbers
    floor = -ROUNDING * float(high) if 0 < high < np.inf else 0.0
    if not floor <= low <= high < np.inf:
        row, column, value = _first_entry(backend, matrix, ~xp.isfinite(matrix.data) | (matrix.data < floor))
        raise ValueError(
            f"affinity[{row}, {column}] is {value:g}; give finite similarities of 0 or more, such as exp(-distance**2)"
        )
    return float(low), float(high)


def _symmetric(backend: Backend, matrix: Any, largest: float) -> Any:
    """Refuse a matrix that is not symmetric, and even out the rounding in one that is. It may be overwritten."""
    mirror = matrix.T.tocsr()
    mirror.sum_duplicates()
    parts = ((getattr(matrix, name), getattr(mirror, name)) for name in ("indptr", "indices", "data"))
    if all(bool(backend.xp.array_equal(*pair)) for pair in parts):
        return matrix
    for half in (matrix, mirror):
        half.data[:] = half.data / 2
    mean = matrix + mirror
    allowance = mean.copy()
    allowance.data[:] = (1 + ROUNDING) / 2 * mean.data + 1e-30 * largest / 2
    excess = matrix - allowance
    if bool((excess.data > 0).any()):
        row, column, _ = _first_entry(backend, excess, excess.data > 0)
        raise ValueError(
            f"affinity is not symmetric: [{row}, {column}] is larger than [{column}, {row}]; "
            "give (affinity + affinity.T) / 2"
        )
    return mean
