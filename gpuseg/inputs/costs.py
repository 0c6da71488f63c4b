"""A caller's graph of costs, as a sparse matrix or a list, turned into checked edges on one device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.devices import CPU
from gpuseg.checks import whole_number
from gpuseg.inputs.arrays import take_array
from gpuseg.inputs.matrices import ROUNDING, Kind, check_entries, open_matrix
from gpuseg.inputs.sparse import count_stored, rows_of_entries, sparse_entries, stored_entries

COSTS = Kind("costs", 96, 48, "use a sparser graph")


class Costs(NamedTuple):
    backend: Backend
    #: ``(edges, 2) int32``. There may be loops and repeats: of two edges between the same nodes, the costlier can
    #: merge nothing.
    ends: Array
    #: ``float64``, none negative, -0.0 or NaN.
    weights: Array
    nodes: int
    #: Whether the edges are known to be in order of their lesser node and then their greater.
    is_sorted: bool
    #: Turns a result into the caller's kind of array.
    give_back: Callable[[Array], Any]


def open_costs(costs: Any, n_nodes: Any, device: Any) -> Costs:
    """Accept a sparse matrix of SciPy, cupyx or PyTorch, or a pair ``(edges, weights)``."""
    n_nodes = None if n_nodes is None else whole_number("n_nodes", n_nodes, least=1)
    if isinstance(costs, tuple | list) and len(costs) == 2:
        return _from_list(costs[0], costs[1], n_nodes, device)
    opened = _from_matrix(costs, device)
    if n_nodes not in (None, opened.nodes):
        raise ValueError(f"n_nodes={n_nodes} does not match the {opened.nodes} rows of costs; leave it out")
    return opened


def _from_matrix(costs: Any, device: Any) -> Costs:
    shape, parts = sparse_entries(COSTS.name, costs)
    if not parts:
        raise TypeError(
            f"costs is a dense {type(costs).__name__}, which cannot tell a cost of 0 from no edge; "
            "give (edges, weights), or a sparse matrix such as scipy.sparse.coo_array"
        )
    backend, matrix, give_back, symmetric = open_matrix(COSTS, tuple(shape), parts, device)
    nodes, stored = matrix.shape[0], count_stored(costs)
    with backend.active():
        if matrix.nnz < stored:  # the CSR form has added up repeats
            check_entries(backend, COSTS, stored, nodes, f"costs with {stored:,} entries")
            rows, columns, values = (backend.adopt(part.array) for part in stored_entries(COSTS.name, costs))
        elif symmetric and bool((matrix.data >= 0).all()):
            return Costs(backend, *symmetric.upper_entries(), nodes, True, give_back)
        else:
            rows, columns, values = rows_of_entries(backend, matrix), matrix.indices, matrix.data
        values = _distances(backend, values, parts[0].array.dtype, lambda at: _entry(rows, columns, at))
        is_sorted = matrix.nnz >= stored and (mirrored := _mirrored_values(backend, matrix)) is not None
        if is_sorted:
            xp, upper = backend.xp, backend.xp.flatnonzero(rows < columns)  # host sync: one count
            rows, columns = rows.take(upper), columns.take(upper)
            values = xp.minimum(values.take(upper), xp.maximum(mirrored.take(upper), 0) + 0.0)
        ends = backend.xp.stack([rows, columns], axis=1).astype(np.int32, copy=False)
        return Costs(backend, ends, values, nodes, is_sorted, give_back)


def _entry(rows: Array, columns: Array, place: int) -> str:
    return f"costs[{int(rows[place])}, {int(columns[place])}]"


def _mirrored_values(backend: Backend, matrix: Any) -> Array:
    """Return the value across the diagonal from each entry, or None if some entry has none."""
    xp, mirror = backend.xp, matrix.T.tocsr()
    mirror.sum_duplicates()
    matches = xp.array_equal(matrix.indptr, mirror.indptr) and xp.array_equal(matrix.indices, mirror.indices)
    return mirror.data if matches else None  # host sync: two flags


def _from_list(edges: Any, weights: Any, n_nodes: int | None, device: Any) -> Costs:
    pairs, values = take_array("edges", edges, may_be_empty=True), take_array("weights", weights, may_be_empty=True)
    count, shape = values.array.size, pairs.array.shape
    if values.array.shape not in ((count,), (count, 1)):
        raise ValueError(f"weights has shape {values.array.shape}; give one number for each edge")
    if shape not in ((count, 2), (2, count)) and (count or pairs.array.size):
        raise ValueError(f"edges has shape {shape}; give ({count}, 2) or (2, {count}), as there are {count} weights")
    if count and pairs.array.dtype.kind not in "iu":
        raise TypeError(f"edges has dtype {pairs.array.dtype}; give the nodes' numbers as integers")
    if not count and n_nodes is None:
        raise ValueError(f"edges is empty, with shape {shape}, and so tells of no node; give n_nodes")
    home = values if pairs.gpu is None and (values.gpu is not None or pairs.give_back == CPU.adopt) else pairs
    backend = select_backend(device, home.gpu)
    with backend.active():
        ends = backend.adopt(pairs.array)
        ends = ends.T if shape != (count, 2) and count else ends.reshape(count, 2)
        least, most = (int(ends.min()), int(ends.max())) if count else (0, 0)  # host sync: two numbers
        if least < 0:
            raise ValueError(f"edges holds {least}; give the nodes' numbers from 0 up")
        if most >= (nodes := n_nodes or most + 1):
            raise ValueError(f"edges holds {most}, which is past n_nodes={nodes}; give the nodes' numbers from 0 up")
        check_entries(backend, COSTS, count, nodes, f"a graph of {nodes:,} nodes and {count:,} edges")
        costs = _distances(backend, backend.adopt(values.array).ravel(), values.array.dtype, "weights[{}]".format)
        return Costs(backend, backend.xp.ascontiguousarray(ends, np.int32), costs, nodes, False, home.give_back)


def _distances(backend: Backend, values: Array, dtype: np.dtype, name_of: Callable[[int], str]) -> Array:
    """Return a ``float64`` copy, with 0 for what rounding took below 0. ``dtype`` is the one that the caller used."""
    xp, values = backend.xp, values.astype(np.float64)
    if not bool((values >= 0).all()):  # host sync: one flag
        # A cost such as 1 - cos is rounded at the size of 1, however small it is.
        largest = xp.maximum(xp.where(xp.isfinite(values), values, 0.0).max(), 1.0)
        share = max(ROUNDING, 4 * float(np.finfo(dtype).eps)) if dtype.kind == "f" else 0.0
        if bool((is_bad := ~(values >= -share * largest)).any()):
            place = int(xp.argmax(is_bad))
            raise ValueError(f"{name_of(place)} is {float(values[place]):g}; give distances of 0 or more")
        xp.maximum(values, 0, out=values)
    values += 0.0  # never -0.0
    return values
