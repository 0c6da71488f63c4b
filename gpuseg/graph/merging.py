"""Felzenszwalb and Huttenlocher's segmentation of a weighted graph."""

from typing import Any

from gpuseg.inputs.costs import open_costs
from gpuseg.stages.merging.criterion import check_criterion
from gpuseg.stages.merging.edge_list import in_node_order, segment_graph
from gpuseg.stages.merging.merge import Edges


def felzenszwalb(
    costs: Any,
    scale: float | None = None,
    min_size: int = 1,
    *,
    threshold: Any = None,
    cut_at: float | None = None,
    n_nodes: int | None = None,
    device: str = "auto",
) -> Any:
    """Segment a weighted graph by joining regions across cheap edges, cheapest first.

    The labels are those of the sequential algorithm, on every device. Equal costs go in order of their lesser node
    and then their greater, which matters only to ``min_size``.

    Parameters
    ----------
    costs : (N, N) sparse matrix, or (edges, weights)
        A matrix of SciPy, cupyx or PyTorch, in which each stored entry is an edge, a stored 0 too. Or arrays of NumPy,
        CuPy or PyTorch: ``(E, 2)`` or ``(2, E)`` node numbers from 0, and ``(E,)`` costs. Two edges are read as rows.
        Edges are undirected, and loops have no effect. Of an edge's repeats, in either direction, the least counts.
        A cost that rounding took below 0 counts as 0, and other negative costs are refused.
    scale : float
        The paper's ``k``, in the units of the costs. Raise it for larger regions.
    min_size : int
        Regions with fewer nodes join the neighbour across their cheapest edge.
    threshold, cut_at
        Either takes the place of ``scale``, as in :func:`gpuseg.felzenszwalb`.
    n_nodes : int, optional
        How many nodes a list of edges is among. The default is one more than the greatest that it names.

    Returns
    -------
    labels : (N,) array of int32
        Connected regions, from 0 in order of their first nodes.

    Examples
    --------
    >>> from scipy.sparse import coo_array
    >>> felzenszwalb(coo_array(([0, 9, 1], ([0, 1, 2], [1, 2, 3])), shape=(4, 4)), scale=2)
    array([0, 0, 1, 1], dtype=int32)
    >>> felzenszwalb(([[0, 1], [1, 2], [2, 3]], [0, 9, 1]), scale=2, n_nodes=5)
    array([0, 0, 1, 1, 2], dtype=int32)
    """
    backend, ends, weights, nodes, is_sorted, give_back = open_costs(costs, n_nodes, device)
    criterion = check_criterion(scale, min_size, threshold, cut_at, nodes, unset=None)
    with backend.active():
        edges = Edges(ends, weights)
        if criterion.min_size > 1 and not is_sorted:  # only min_size depends on the order of equal costs
            edges = in_node_order(backend, edges, nodes)
        labels = segment_graph(backend, edges, nodes, criterion)
    return give_back(labels)
