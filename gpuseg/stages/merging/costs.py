"""A caller's sparse matrix of costs, of any library, as checked edges on one device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.room import check_room
from gpuseg.inputs.sparse import MOST_ENTRIES, sparse_entries
from gpuseg.stages.merging.merge import Edges
from gpuseg.stages.spectral.blocks import rows_of_entries

BYTES_PER_ENTRY, BYTES_PER_NODE = 96, 48


class Costs(NamedTuple):
    backend: Backend
    nodes: int
    #: One for each stored entry, in order of the lesser node and then the greater.
    edges: Edges
    #: Turns a result into the caller's kind of array.
    give_back: Callable[[Array], Any]


def open_costs(costs: Any, device: Any) -> Costs:
    """Accept a sparse matrix of SciPy, cupyx or PyTorch."""
    shape, entries = sparse_entries("costs", costs)
    if not entries:
        raise TypeError(
            f"costs is a dense {type(costs).__name__}, which cannot tell a cost of 0 from no edge; "
            "give a sparse matrix, such as scipy.sparse.coo_array((weights, (rows, columns)), shape)"
        )
    if len(shape := tuple(shape)) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"costs has shape {shape}; give a square matrix with a row for each node")
    backend, nodes, count = select_backend(device, entries[0].gpu), shape[0], entries[0].array.size
    xp, job = backend.xp, f"costs of shape {shape} with {count:,} entries"
    if count + nodes > MOST_ENTRIES:
        raise MemoryError(f"{job} is past the limit of {MOST_ENTRIES:,}; use a sparser graph")
    with backend.active():
        check_room(backend, count * BYTES_PER_ENTRY + nodes * BYTES_PER_NODE, job, "use a sparser graph")
        pattern = (backend.adopt(part.array).astype(np.int32) for part in entries[1:])
        matrix = backend.sparse.csr_array((backend.adopt(entries[0].array).astype(np.float64), *pattern), shape=shape)
        matrix.sum_duplicates()
        rows, columns, weights = rows_of_entries(backend, matrix), matrix.indices, matrix.data + 0.0  # never -0.0
        if not bool((weights >= 0).all()):  # host sync: one flag
            entry = int(xp.argmax(~(weights >= 0)))
            raise ValueError(
                f"costs[{int(rows[entry])}, {int(columns[entry])}] is {float(weights[entry]):g}; "
                "give distances of 0 or more"
            )
        ends = xp.stack([xp.minimum(rows, columns), xp.maximum(rows, columns)], axis=1).astype(np.int32, copy=False)
        order = backend.argsort(ends[:, 0].astype(np.int64) * nodes + ends[:, 1])
        return Costs(backend, nodes, Edges(ends.take(order, axis=0), weights.take(order)), entries[0].give_back)
