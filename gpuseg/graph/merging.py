"""Felzenszwalb and Huttenlocher's segmentation of a matrix of costs."""

from typing import Any

import numpy as np

from gpuseg.backend import Backend
from gpuseg.inputs.matrices import open_costs
from gpuseg.inputs.sparse import rows_of_entries
from gpuseg.stages.merging.criterion import check_criterion
from gpuseg.stages.merging.edge_list import segment_graph
from gpuseg.stages.merging.merge import Edges


def felzenszwalb(
    costs: Any,
    scale: float | None = None,
    min_size: int = 1,
    *,
    threshold: Any = None,
    cut_at: float | None = None,
    device: str = "auto",
) -> Any:
    """Segment a weighted graph by joining regions across cheap edges, cheapest first.

    The labels are those of the sequential algorithm, on every device. Equal costs go in order of their lesser node
    and then their greater, which matters only to ``min_size``.

    Parameters
    ----------
    costs : (N, N) sparse matrix
        Of SciPy, cupyx or PyTorch. Each stored entry is an undirected edge, a stored 0 too, and none may be negative.
        Give one triangle or both; where the two differ, the lesser counts. The diagonal has no effect.
    scale : float
        The paper's ``k``, in the units of the costs. Raise it for larger regions.
    min_size : int
        Regions with fewer nodes join the neighbour across their cheapest edge.
    threshold, cut_at
        Either takes the place of ``scale``, as in :func:`gpuseg.felzenszwalb`.

    Returns
    -------
    labels : (N,) array of int32
        Connected regions, from 0 in order of their first nodes.

    Examples
    --------
    >>> from scipy.sparse import coo_array
    >>> felzenszwalb(coo_array(([0, 9, 1], ([0, 1, 2], [1, 2, 3])), shape=(4, 4)), scale=2)
    array([0, 0, 1, 1], dtype=int32)
    """
    backend, matrix, give_back, symmetric = open_costs(costs, device)
    nodes = matrix.shape[0]
    criterion = check_criterion(scale, min_size, threshold, cut_at, nodes, unset=None)
    with backend.active():
        edges = Edges(*symmetric.upper_entries()) if symmetric else _edges(backend, matrix)
        labels = segment_graph(backend, edges, nodes, criterion)
    return give_back(labels)


def _edges(backend: Backend, matrix: Any) -> Edges:
    """Return the stored entries as edges, in order of the lesser node and then the greater."""
    xp, rows, columns = backend.xp, rows_of_entries(backend, matrix), matrix.indices
    mirror = matrix.T.tocsr()
    mirror.sum_duplicates()
    if xp.array_equal(matrix.indptr, mirror.indptr) and xp.array_equal(columns, mirror.indices):  # host syncs
        # Of two edges between the same nodes, the later can merge nothing.
        upper = xp.flatnonzero(rows < columns)  # host sync: one count
        ends = xp.stack([rows.take(upper), columns.take(upper)], axis=1).astype(np.int32, copy=False)
        return Edges(ends, xp.minimum(matrix.data.take(upper), mirror.data.take(upper)) + 0.0)  # never -0.0
    del mirror
    ends = xp.stack([xp.minimum(rows, columns), xp.maximum(rows, columns)], axis=1).astype(np.int32, copy=False)
    order = backend.argsort(ends[:, 0].astype(np.int64) * matrix.shape[0] + ends[:, 1])
    return Edges(ends.take(order, axis=0), matrix.data.take(order) + 0.0)  # never -0.0
