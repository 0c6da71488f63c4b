"""Felzenszwalb and Huttenlocher's method on a graph of nearest neighbours."""

import math
from typing import Any, Self

from sklearn.base import BaseEstimator, ClusterMixin

from gpuseg.backend import Array, Backend
from gpuseg.backend.room import check_room
from gpuseg.checks import number, whole_number
from gpuseg.cluster.door import open_points
from gpuseg.stages.merging.edge_list import neighbour_edges, segment_edges
from gpuseg.stages.points.copies import distinct_points
from gpuseg.stages.points.neighbours import nearest_neighbours

BYTES_PER_EDGE = 72


class Felzenszwalb(ClusterMixin, BaseEstimator):
    """Join each point to its nearest neighbours, and merge clusters across those edges, shortest first.

    Two clusters merge if the edge is no longer than either one's longest so far plus ``scale`` over its size. So dense
    and sparse clusters are each judged by their own spacing. Every device gives the same labels.

    Copies of a point are one point, which counts as all of them towards a given ``min_size``.

    Parameters
    ----------
    scale : float, optional
        The paper's ``k``, in the units of ``X``. Raise it for larger clusters. The default is the median
        distance to a point's last neighbour times ``2 * n_samples**(1 / d)``, with ``d`` the data's own dimension.
        To part groups that overlap much, try a third of it, with 3% of the points as ``min_size``.
    n_neighbors : int
        The edges from each point, not counting itself or copies. Groups with no edge between them never merge.
    min_size : int, optional
        Clusters with fewer points join another across their shortest edge, if they have one. With a given
        ``scale`` the default is 1. Otherwise it is fitted, so that stray points join the clusters beside them.
    device : str
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.

    Attributes
    ----------
    labels_ : (n_samples,) array of int32
        From 0, in order of each cluster's first point.
    n_clusters_ : int
    scale_ : float
        The scale that was used.

    References
    ----------
    P. Felzenszwalb and D. Huttenlocher, "Efficient Graph-Based Image Segmentation", IJCV 59(2), 2004.

    Examples
    --------
    >>> Felzenszwalb(scale=3).fit_predict([[0], [1], [2], [20], [21], [22]])
    array([0, 0, 0, 1, 1, 1], dtype=int32)
    """

    def __init__(
        self, scale: float | None = None, n_neighbors: int = 4, *, min_size: int | None = None, device: str = "auto"
    ) -> None:
        self.scale, self.n_neighbors, self.min_size, self.device = scale, n_neighbors, min_size, device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of ``X``. ``y`` is ignored."""
        scale = None if self.scale is None else number("scale", self.scale)
        k = whole_number("n_neighbors", self.n_neighbors, least=1)
        min_size = None if self.min_size is None else whole_number("min_size", self.min_size)
        if scale is not None and min_size is None:
            min_size = 1
        with open_points(self, X) as points:
            backend, distinct = points.backend, distinct_points(points.backend, points.rows)
            count, min_size = len(distinct.rows), min_size and min(min_size, len(points.rows))
            need = count * min(k, count) * BYTES_PER_EDGE
            check_room(backend, need, f"joining {count:,} points to {k:,} neighbours", "lower n_neighbors")
            indices, distances = nearest_neighbours(backend, distinct.rows, k, distinct=True)
            self.scale_ = _estimate_scale(backend, distances, points.rows.shape[1]) if scale is None else scale
            edges = neighbour_edges(backend, indices, distances)
            labels = segment_edges(backend, *edges, count, self.scale_, min_size, distinct.counts)
            labels = distinct.for_each_point(labels)
            self.n_clusters_, self.labels_ = int(labels.max()) + 1, points.give_back(labels)
        return self


def _estimate_scale(backend: Backend, distances: Array, width: int) -> float:
    """Return about the width that the points would span at their typical spacing. Distances of 0 are left out."""
    xp, (count, k) = backend.xp, distances.shape
    apart = distances.take(xp.flatnonzero(distances[:, :1]), axis=0)  # host sync: one count
    if not len(apart):
        return 2 * float(distances.max()) if k else 0.0
    parts = apart[:, -1].copy(), apart[:, 0] / apart[:, -1]
    reach, ratio = (float(part[backend.argsort(part)[len(part) // 2]]) for part in parts)  # the medians
    # In d dimensions, ratio**d is the least of k - 1 uniform numbers, which has this median.
    dimension = math.log(1 - 0.5 ** (1 / (k - 1))) / math.log(ratio) if 0 < ratio < 1 else width
    return 2 * reach * count ** (1 / min(max(dimension, 1), width))
