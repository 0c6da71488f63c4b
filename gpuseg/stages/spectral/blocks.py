"""Products with blocks of vectors, band by band, with every sum in a fixed order.

A block is a C-contiguous ``(nodes, width) float64`` array whose width is a multiple of ``LANES``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend

LANES = 4
WIDE = 48  # vectors


def block_width(vectors: int) -> int:
    return -(-vectors // LANES) * LANES


def as_block(backend: Backend, vectors: Array) -> Array:
    """Return ``(nodes, k)`` vectors as a block, filled up with zeros."""
    block = backend.xp.zeros((len(vectors), block_width(vectors.shape[1])))
    block[:, : vectors.shape[1]] = vectors
    return block


def gram_work(width: int) -> int:
    """Return the work of a row, for bands that each make a ``(width, width)`` matrix.

    A narrow block's bands fit in the cache. A wide one's stay much taller than wide, or those matrices would
    outweigh the block itself.
    """
    return min(8 * width, 8 * WIDE * WIDE // width)


def sum_over_bands(backend: Backend, rows: int, work_per_row: int, function: Callable[[slice], Array]) -> Array:
    first, *rest = backend.map(function, backend.bands(rows, work_per_row))
    return sum(rest, first)


def launch_rows(backend: Backend, kernel: str, matrix: Any, *arguments: Any, width: int = 0) -> None:
    """Run a kernel over a CSR matrix, with a work item for each row, or for each number of a block's row."""
    rows, items = matrix.shape[0], width or 1
    starts, columns = (part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices))
    rest = (*([width] if width else []), starts, columns, matrix.data, *arguments)
    backend.map(
        lambda band: backend.launch(kernel, (band.stop - band.start) * items, band.start, *rest),
        backend.bands(rows, (len(columns) // rows + 1) * max(items, 8)),
    )


def multiply(backend: Backend, matrix: Any, block: Array, out: Array | None = None, *, add: bool = False) -> Array:
    """Return the product of a CSR matrix and a block, written or added to ``out`` if that is given."""
    out = backend.xp.empty((matrix.shape[0], block.shape[1])) if out is None else out
    launch_rows(backend, "multiply_rows", matrix, block, int(add), out, width=block.shape[1])
    return out


def scale_rows(backend: Backend, scale: Array, block: Array, out: Array, factor: float = 1.0) -> Array:
    width = block.shape[1]
    backend.map(
        lambda band: backend.launch("scale_rows", out[band].size, width, factor, scale[band], block[band], out[band]),
        backend.bands(len(block), 2 * width),
    )
    return out


def one_entry_a_row(backend: Backend, columns: Array, count: int, values: Array | None = None) -> Any:
    """Return the CSR matrix with ``count`` columns whose row ``i`` has ``values[i]``, or 1, in ``columns[i]``."""
    xp, rows = backend.xp, len(columns)
    arrays = xp.ones(rows) if values is None else values, columns.astype(np.int32), xp.arange(rows + 1, dtype=np.int32)
    return backend.sparse.csr_array(arrays, shape=(rows, count))


def with_values(backend: Backend, matrix: Any, values: Array) -> Any:
    """Return a CSR matrix with a copy of another's pattern."""
    pattern = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return backend.sparse.csr_array((values, *pattern), shape=matrix.shape)


def without_zeros(backend: Backend, matrix: Any, values: Array) -> Any:
    """Like :func:`with_values`, with no entry for a 0. CuPy 14.2's ``eliminate_zeros`` drops negative values too."""
    xp, is_kept = backend.xp, values != 0
    if bool(is_kept.all()):  # host sync: one flag
        return with_values(backend, matrix, values)
    kept, before = xp.flatnonzero(is_kept), xp.zeros(len(values) + 1, np.int32)  # host sync: one count
    before[1:] = xp.cumsum(is_kept, dtype=np.int32)
    arrays = values.take(kept), matrix.indices.take(kept).astype(np.int32, copy=False), before.take(matrix.indptr)
    return backend.sparse.csr_array(arrays, shape=matrix.shape)


def submatrix(backend: Backend, matrix: Any, nodes: Array) -> Any:
    """Return ``matrix[nodes][:, nodes]`` for rising nodes, without the checks that take a small matrix's time."""
    xp, count = backend.xp, len(nodes)
    place, starts = xp.full(matrix.shape[0], -1, np.int32), xp.zeros(count + 1, np.int32)
    place[nodes] = xp.arange(count, dtype=np.int32)
    stops = matrix.indptr[1:].take(nodes)
    lengths = stops - matrix.indptr.take(nodes)
    starts[1:] = lengths.cumsum(dtype=np.int32)
    entries = xp.repeat(stops - starts[1:], lengths)  # host sync: one count
    entries = entries + xp.arange(len(entries))
    columns = place.take(matrix.indices.take(entries))
    kept = xp.flatnonzero(columns >= 0)  # host sync: one count
    arrays = matrix.data.take(entries.take(kept)), columns.take(kept), xp.searchsorted(kept, starts).astype(np.int32)
    return backend.sparse.csr_array(arrays, shape=(count, count))


def group_sums(backend: Backend, group: Array, count: int, *values: Array) -> Array:
    """Return ``(len(values), count)`` sums over each group of nodes."""
    members = one_entry_a_row(backend, group, count).T.tocsr()
    return multiply(backend, members, as_block(backend, backend.xp.stack(values, axis=1))).T[: len(values)].copy()


def in_order_of_appearance(backend: Backend, group: Array, count: int) -> tuple[Array, int]:
    """Number the groups that have nodes, from 0 in order of their first nodes. Also return how many there are."""
    xp, nodes = backend.xp, len(group)
    first = xp.full(count, nodes, np.int32)
    xp.minimum.at(first, group, xp.arange(nodes, dtype=np.int32))
    number = xp.empty(count, np.int32)
    number[backend.argsort(first)] = xp.arange(count, dtype=np.int32)
    return number.take(group), int(xp.count_nonzero(first < nodes))  # host sync: one count
