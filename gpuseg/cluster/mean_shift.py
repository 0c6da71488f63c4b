"""Mean shift on points, with the flat kernel."""

from typing import Any, Self

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from gpuseg.backend import Array
from gpuseg.checks import flag, positive_number, whole_number
from gpuseg.cluster.door import Points, as_rows, open_points
from gpuseg.inputs.arrays import take_array
from gpuseg.stages.points import modes as point_modes
from gpuseg.stages.points.grid import point_grid
from gpuseg.stages.points.windows import RUN, Windows

FINEST = 2.0**-50  # of the largest coordinate; it stands in for an estimate of 0


class MeanShift(ClusterMixin, BaseEstimator):
    """Move seeds to the mean of the points around them until they settle, and cluster the points by those modes.

    The rules are those of :class:`sklearn.cluster.MeanShift`, except that a pile of copies cannot shrink the default
    bandwidth, and that no bin's seed is lost. Every device gives the same labels and centres.

    Parameters
    ----------
    bandwidth : float, optional
        The window's radius. Raise it for fewer clusters. The default is the mean, over the points, of the radius that
        holds 30% of them. Above 8,192 points, that mean is over an even spread of 512 or more.
    seeds : (n_seeds, n_features) array, optional
        Where to start. The default is every point.
    bin_seeding : bool
        Start instead from one seed in each occupied cube of side ``bandwidth``, which is far faster for many points.
    min_bin_freq : int
        The fewest points that make a cube occupied.
    cluster_all : bool
        If False, points that are further than ``bandwidth`` from every centre get the label -1.
    max_iter : int
        A seed stops after this many steps and one more, or once it moves less than a thousandth of ``bandwidth``.
    device : str
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.

    Attributes
    ----------
    cluster_centers_ : (n_clusters, n_features) array of float64
        The modes with the most points in their windows first. One within ``bandwidth`` of an earlier one is dropped.
    labels_ : (n_samples,) array of int32
        Each point's nearest centre.
    n_iter_ : int
        The most steps that a seed took, not counting its last.
    bandwidth_ : float
        The bandwidth that was used.

    References
    ----------
    D. Comaniciu and P. Meer, "Mean Shift: A Robust Approach Toward Feature Space Analysis", PAMI 24(5), 2002.

    Examples
    --------
    >>> model = MeanShift(bandwidth=2).fit([[0], [1], [2], [20], [21]])
    >>> model.cluster_centers_.ravel().tolist(), model.predict([[18], [3]]).tolist()
    ([1.0, 20.5], [1, 0])
    """

    def __init__(
        self,
        bandwidth: float | None = None,
        *,
        seeds: Any = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        max_iter: int = 300,
        device: str = "auto",
    ) -> None:
        self.bandwidth, self.seeds, self.bin_seeding, self.min_bin_freq = bandwidth, seeds, bin_seeding, min_bin_freq
        self.cluster_all, self.max_iter, self.device = cluster_all, max_iter, device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of ``X``. ``y`` is ignored."""
        bandwidth = None if self.bandwidth is None else positive_number("bandwidth", self.bandwidth)
        binned, least = flag("bin_seeding", self.bin_seeding), whole_number("min_bin_freq", self.min_bin_freq, least=1)
        cluster_all, max_iter = flag("cluster_all", self.cluster_all), whole_number("max_iter", self.max_iter)
        with open_points(self, X) as points:
            backend, grid = points.backend, point_grid(points.backend, points.rows, RUN)
            bandwidth = bandwidth or point_modes.estimate_bandwidth(backend, grid) or FINEST * points.extent or 1.0
            seeds, extent = self._given_seeds(points) if self.seeds is not None else (grid.points, 0.0)
            binned = binned and self.seeds is None
            windows = Windows(backend, grid, bandwidth, 2 * points.extent if binned else max(extent, points.extent))
            if binned and not len(seeds := point_modes.binned_seeds(backend, windows, bandwidth, least)):
                raise ValueError(f"min_bin_freq={least} leaves no seed at bandwidth={bandwidth:g}; lower it")
            modes = point_modes.climb(backend, windows, seeds, bandwidth, max_iter)
            if not len(modes.centres):
                raise ValueError(f"No point was within bandwidth={bandwidth:g} of any seed; raise it, or move them")
            centres = point_modes.strongest_modes(backend, modes, bandwidth)
            labels, distances = point_modes.nearest_centres(backend, points.rows, centres)
            if not cluster_all:
                labels[distances > bandwidth] = -1
            self.cluster_centers_, self.labels_ = points.give_back(centres), points.give_back(labels)
        self.bandwidth_, self.n_iter_ = bandwidth, modes.iterations
        return self

    def predict(self, X: Any) -> Any:
        """Return the nearest centre of each row of ``X``, however far it is."""
        check_is_fitted(self)
        with open_points(self, X, reset=False) as points:
            centres, _ = as_rows(points.backend, "cluster_centers_", take_array("centres", self.cluster_centers_).array)
            return points.give_back(point_modes.nearest_centres(points.backend, points.rows, centres)[0])

    def _given_seeds(self, points: Points) -> tuple[Array, float]:
        seeds, extent = as_rows(points.backend, "seeds", take_array("seeds", self.seeds).array)
        if seeds.shape[1] != points.rows.shape[1]:
            raise ValueError(f"seeds has shape {seeds.shape}; give rows of {points.rows.shape[1]} features, as in X")
        return seeds, extent
