"""The region adjacency graph."""

from typing import Any

from gpuseg.checks import whole_number
from gpuseg.regions.arguments import open_labels
from gpuseg.stages.tallies.pairs import contacts


def adjacency(
    labels: Any, *, connectivity: int = 1, start_label: int = 1, batch: bool = False, device: str = "auto"
) -> tuple[Any, Any]:
    """Find the regions that touch, and the length of each border.

    Parameters
    ----------
    labels : array of int
    connectivity : int
        1 counts pixels that share a side. Up to the number of axes, each step adds the next diagonals.
    start_label, batch, device
        See :mod:`gpuseg.regions`. A batch gives one graph, with no edge between two images.

    Returns
    -------
    edges : (E, 2) array of int64
        Each pair of regions once, as rows that count from 0: the lesser first, and sorted.
    lengths : (E,) array of int64
        How many pairs of pixels face each other.

    Examples
    --------
    >>> edges, lengths = adjacency([[1, 1, 2], [3, 3, 2]])
    >>> edges.tolist(), lengths.tolist()
    ([[0, 1], [0, 2], [1, 2]], [1, 2, 1])
    """
    with open_labels(labels, start_label, batch, device) as opened:
        edges, lengths = contacts(opened.stack, whole_number("connectivity", connectivity, least=1, most=opened.axes))
        return opened.give_back(edges), opened.give_back(lengths)
