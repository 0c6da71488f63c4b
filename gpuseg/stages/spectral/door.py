"""A caller's affinity matrix, of any library, as a checked CSR array on one device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.room import check_room
from gpuseg.inputs.arrays import take_array
from gpuseg.inputs.sparse import MOST_ENTRIES, sparse_entries
from gpuseg.stages.spectral import blocks

BYTES_PER_ENTRY = 72
ASYMMETRY = 1e-5  # between an entry and its mirror image; float32 arithmetic leaves about this much
SPARSER = "use a sparser graph, or gpuseg.graph.nystrom for a complete one"


class Affinity(NamedTuple):
    backend: Backend
    #: CSR of ``float64``: symmetric, finite and not negative.
    matrix: Any
    #: Turns a result into the caller's kind of array.
    give_back: Callable[[Array], Any]


def open_affinity(affinity: Any, device: Any) -> Affinity:
    """Accept a dense array or tensor, or a sparse matrix of SciPy, cupyx or PyTorch."""
    shape, entries = sparse_entries("affinity", affinity)
    given = entries[0] if entries else take_array("affinity", affinity)
    shape = tuple(shape or given.array.shape)
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"affinity has shape {shape}; give a square matrix with a row for each node")
    backend, count = select_backend(device, given.gpu), given.array.size
    with backend.active():
        job = f"an affinity of shape {shape} with {count:,} entries"
        if count + shape[0] > MOST_ENTRIES:
            raise MemoryError(f"{job} is past the limit of {MOST_ENTRIES:,}; {SPARSER}")
        check_room(backend, count * BYTES_PER_ENTRY, job, SPARSER)
        values = backend.adopt(given.array).astype(np.float64)
        if entries:
            pattern = (backend.adopt(part.array).astype(np.int32) for part in entries[1:])
            matrix = backend.sparse.csr_array((values, *pattern), shape=shape)
            matrix.sum_duplicates()
        else:
            matrix = backend.sparse.csr_array(values)
        return Affinity(backend, _symmetric(backend, matrix), given.give_back)


def _symmetric(backend: Backend, matrix: Any) -> Any:
    """Refuse a matrix that is no affinity, and even out the rounding in one that is."""
    xp = backend.xp

    def first_place(found: Any, is_wrong: Array) -> tuple[int, int, int]:
        entry = int(xp.argmax(is_wrong))
        return entry, int(blocks.rows_of_entries(backend, found)[entry]), int(found.indices[entry])

    if not matrix.nnz:
        return matrix
    low, high = CPU.adopt(xp.stack([matrix.data.min(), matrix.data.max()]))  # host sync: two numbers
    if not 0 <= low <= high < np.inf:
        entry, row, column = first_place(matrix, ~xp.isfinite(matrix.data) | (matrix.data < 0))
        raise ValueError(
            f"affinity[{row}, {column}] is {float(matrix.data[entry]):g}; give finite similarities of 0 or more, "
            "such as exp(-distance**2)"
        )
    mirror = matrix.T.tocsr()
    mirror.sum_duplicates()
    if all(
        bool(xp.array_equal(getattr(matrix, part), getattr(mirror, part))) for part in ("indptr", "indices", "data")
    ):
        return matrix
    halves = [blocks.with_values(backend, part, part.data / 2) for part in (matrix, mirror)]
    mean = halves[0] + halves[1]
    allowance = blocks.with_values(backend, mean, (1 + ASYMMETRY) * mean.data + 1e-30 * high)
    excess = matrix - allowance
    if bool((excess.data > 0).any()):
        _, row, column = first_place(excess, excess.data > 0)
        raise ValueError(
            f"affinity is not symmetric: [{row}, {column}] is larger than [{column}, {row}]; "
            "give (affinity + affinity.T) / 2"
        )
    return mean
