"""Felzenszwalb and Huttenlocher's method on a graph of nearest neighbours."""

from typing import Any, Self

from sklearn.base import BaseEstimator, ClusterMixin

from gpuseg.backend import Array, Backend
from gpuseg.backend.room import check_room
from gpuseg.checks import number, whole_number
from gpuseg.cluster.door import open_points
from gpuseg.stages.edge_list import neighbour_edges, segment_edges
from gpuseg.stages.neighbours import nearest_neighbours

BYTES_PER_EDGE = 72


class Felzenszwalb(ClusterMixin, BaseEstimator):
    """Join each point to its nearest neighbours, and merge clusters across those edges, shortest first.

    Two clusters merge if the edge is no longer than either one's longest so far plus ``scale`` over its size. So dense
    and sparse clusters are each judged by their own spacing. Every device gives the same labels.

    Parameters
    ----------
    scale : float, optional
        The paper's ``k``, in the units of ``X``. Raise it for larger clusters. The default is
        ``n_samples**0.75 / 4`` times the median distance to a point's last neighbour, zeros aside.
    n_neighbors : int
        The edges from each point, not counting itself. Groups with no edge between them never merge.
    min_size : int
        Clusters with fewer points join another across their shortest edge, if they have one.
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
        self, scale: float | None = None, n_neighbors: int = 4, *, min_size: int = 1, device: str = "auto"
    ) -> None:
        self.scale, self.n_neighbors, self.min_size, self.device = scale, n_neighbors, min_size, device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of ``X``. ``y`` is ignored."""
        scale = None if self.scale is None else number("scale", self.scale)
        k, min_size = whole_number("n_neighbors", self.n_neighbors, least=1), whole_number("min_size", self.min_size)
        with open_points(self, X) as points:
            backend, count = points.backend, len(points.rows)
            need = count * min(k, count) * BYTES_PER_EDGE
            check_room(backend, need, f"joining {count:,} points to {k:,} neighbours", "lower n_neighbors")
            indices, distances = nearest_neighbours(backend, points.rows, k)
            self.scale_ = _estimate_scale(backend, distances) if scale is None else scale
            edges = neighbour_edges(backend, indices, distances)
            labels = segment_edges(backend, *edges, count, self.scale_, min(min_size, count))
            self.n_clusters_, self.labels_ = int(labels.max()) + 1, points.give_back(labels)
        return self


def _estimate_scale(backend: Backend, distances: Array) -> float:
    """A cluster's allowance is the scale over its size, so the scale must grow almost as fast as the points do."""
    reach = backend.xp.sort(distances[:, -1:].ravel())
    apart = int(backend.xp.count_nonzero(reach))  # host sync: one count
    return len(distances) ** 0.75 / 4 * float(reach[-1 - apart // 2]) if apart else 0.0
