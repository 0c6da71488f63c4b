"""Callers' sparse matrices: SciPy's, cupyx's or PyTorch's."""

from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.inputs.arrays import Given, is_instance, take_array

MOST_ENTRIES = 2**31 - 1


def sparse_entries(name: str, value: Any) -> tuple[Any, list[Given]]:
    """Return a sparse matrix's shape, and its CSR values, columns and row starts. Anything else gives ``None, []``."""
    if is_instance(value, "torch", "Tensor") and "sparse" in str(value.layout) and value.ndim == 2:
        matrix = value.detach().to_sparse_csr()
        parts = matrix.values(), matrix.col_indices(), matrix.crow_indices()
    elif hasattr(value, "tocsr"):
        matrix = value.tocsr()
        parts = matrix.data, matrix.indices, matrix.indptr
    else:
        return None, []
    starts = take_array(name, parts[2])
    if not len(parts[0]):
        return matrix.shape, [starts._replace(array=np.empty(0))] * 2 + [starts]
    return matrix.shape, [take_array(name, parts[0]), take_array(name, parts[1]), starts]


def count_stored(matrix: Any) -> int:
    """Return how many entries a caller's sparse matrix stores, with its repeats."""
    return int(matrix._nnz() if is_instance(matrix, "torch", "Tensor") else matrix.nnz)


def stored_entries(name: str, value: Any) -> list[Given]:
    """Return the rows, columns and values of a caller's sparse matrix, with each repeat as it was stored."""
    if is_instance(value, "torch", "Tensor"):
        matrix = value.detach().to_sparse_coo()
        parts = *matrix._indices(), matrix._values()  # the public methods refuse a tensor with repeats
    else:
        matrix = value.tocoo()
        parts = matrix.row, matrix.col, matrix.data
    return [take_array(name, part, may_be_empty=True) for part in parts]


def rows_of_entries(backend: Backend, matrix: Any) -> Array:
    """Return the row of each stored entry of a CSR matrix."""
    return backend.xp.repeat(backend.xp.arange(matrix.shape[0], dtype=np.int32), backend.xp.diff(matrix.indptr))


def moved_to(backend: Backend, matrix: Any) -> Any:
    """Return a CSR matrix on a backend's device. Its arrays are copied only if they are elsewhere."""
    with backend.active():
        parts = tuple(backend.adopt(part) for part in (matrix.data, matrix.indices, matrix.indptr))
        return backend.sparse.csr_array(parts, shape=matrix.shape)
