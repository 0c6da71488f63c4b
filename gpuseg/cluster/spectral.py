"""Spectral clustering: a normalized cut of a graph of points."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_non_negative, validate_data

from gpuseg.backend import Array, Backend
from gpuseg.backend.blas import serial_blas
from gpuseg.backend.room import check_room
from gpuseg.checks import number, one_of, whole_number
from gpuseg.cluster import affinities
from gpuseg.cluster.door import Points, open_points
from gpuseg.inputs.matrices import AFFINITY, ROUNDING, check_entries, open_affinity
from gpuseg.inputs.sparse import moved_to
from gpuseg.stages import spectral
from gpuseg.stages.points.copies import Distinct, distinct_points
from gpuseg.stages.points.grid import cell_order
from gpuseg.stages.points.modes import nearest_centres
from gpuseg.stages.points.neighbours import nearest_neighbours
from gpuseg.stages.spectral import CutOptions, blocks, embedding, nystrom
from gpuseg.stages.spectral.cuts import BY_CLUSTERING
from gpuseg.stages.spectral.dense import graph_of_matrix

AFFINITIES = ("rbf", "nearest_neighbors", "precomputed")
MOST_DENSE = 16_384  # points; their matrix takes 2 GiB
BYTES_PER_PAIR = 24  # the matrix, and the sparse form or the pieces that the solver makes of it
LANDMARKS = 1000
REACH = 0.3  # the least sum of a typical point's affinities to the landmarks that can be trusted


class SpectralClustering(ClusterMixin, BaseEstimator):
    """Cluster points by the best eigenvectors of their affinities, which suits clusters of any shape.

    Copies of a point are one point with a weight, and share a label.

    Parameters
    ----------
    n_clusters : int
    n_components : int, optional
        The number of eigenvectors. The default is ``n_clusters``.
    random_state : int or RandomState, optional
        Chooses the landmarks, and nothing else is random. The default is the same choice each time.
    gamma : float
        The ``"rbf"`` affinity is ``exp(-gamma * distance**2)``. Raise it to link only nearer points.
    affinity : str
        ``"rbf"``; ``"nearest_neighbors"``, which is best for many points; or ``"precomputed"``, for which ``X`` is a
        symmetric matrix of similarities, dense or sparse.
    n_neighbors : int
        The links from each point for ``"nearest_neighbors"``, counting itself.
    eigen_tol : float or "auto"
        The relative error allowed in the eigenvalues. ``"auto"`` is 0.01.
    assign_labels : str
        ``"kmeans"``, or Yu and Shi's ``"discretize"``.
    n_landmarks : int, optional
        Approximate ``"rbf"`` from the links to this many points, by Nyström's method. The default is the full matrix
        for up to 16,384 distinct points, if it fits in memory, and otherwise 1,000 landmarks. If ``gamma`` is too large
        for those to reach the other points, the default is the graph of ``"nearest_neighbors"``.
    device : str
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.

    Attributes
    ----------
    labels_ : (n_samples,) array of int32
        From 0, in order of each cluster's first point.
    affinity_matrix_ : (n_samples, n_samples) array, CSR array or None
        None if the full ``"rbf"`` matrix was not made.

    References
    ----------
    J. Shi and J. Malik, "Normalized Cuts and Image Segmentation", PAMI 22(8), 2000.

    Examples
    --------
    >>> SpectralClustering(2).fit_predict([[0], [1], [2], [5], [6]])
    array([0, 0, 0, 1, 1], dtype=int32)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_components: int | None = None,
        random_state: Any = None,
        gamma: float = 1.0,
        affinity: str = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        n_landmarks: int | None = None,
        device: str = "auto",
    ) -> None:
        self.n_clusters, self.n_components, self.random_state = n_clusters, n_components, random_state
        self.gamma, self.affinity, self.n_neighbors, self.eigen_tol = gamma, affinity, n_neighbors, eigen_tol
        self.assign_labels, self.n_landmarks, self.device = assign_labels, n_landmarks, device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.sparse = inputs.positive_only = self.affinity == "precomputed"
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of ``X``. ``y`` is ignored."""
        options = CutOptions(
            method=one_of("assign_labels", self.assign_labels, ("kmeans", "discretize")),
            n_vectors=None if self.n_components is None else whole_number("n_components", self.n_components, least=1),
            tol=0.01 if self.eigen_tol == "auto" else number("eigen_tol", self.eigen_tol, least=1e-10, most=0.5),
        )
        if one_of("affinity", self.affinity, AFFINITIES) == "precomputed":
            self.labels_, self.affinity_matrix_ = self._from_matrix(X, options), X
            return self
        with open_points(self, X) as points, serial_blas():
            clusters, distinct = self._clusters(len(points.rows)), distinct_points(points.backend, points.rows)
            if clusters > (count := len(distinct.rows)):
                warnings.warn(f"n_clusters={clusters} is more than the {count} distinct points in X", stacklevel=2)
            cut = self._from_rbf if self.affinity == "rbf" else self._from_neighbours
            labels, self.affinity_matrix_ = cut(points, distinct, min(clusters, count), options)
            self.labels_ = points.give_back(distinct.for_each_point(labels))
        return self

    def _clusters(self, count: int) -> int:
        clusters = whole_number("n_clusters", self.n_clusters, least=1)
        if clusters > count:
            raise ValueError(f"n_clusters={clusters} is more than n_samples={count}; ask for fewer")
        return clusters

    def _from_matrix(self, X: Any, options: CutOptions) -> Any:
        is_foreign = not isinstance(X, np.ndarray) and (hasattr(X, "__dlpack_device__") or "cupy" in type(X).__module__)
        if not is_foreign:
            X = validate_data(self, X, accept_sparse="csr", dtype=np.float64)
            if (least := X.min()) < 0 and least < -ROUNDING * X.max():
                check_non_negative(X, 'SpectralClustering with affinity="precomputed"')
        backend, matrix, give_back, _ = open_affinity(X, self.device)
        if is_foreign:
            validate_data(self, X, skip_check_array=True)
        with backend.active():
            clusters = self._clusters(matrix.shape[0])
            return give_back(spectral.cut(backend, affinities.loopless_graph(backend, matrix), clusters, options))

    def _from_neighbours(
        self, points: Points, distinct: Distinct, clusters: int, options: CutOptions
    ) -> tuple[Array, Any]:
        backend, xp, count, total = points.backend, points.backend.xp, len(distinct.rows), len(points.rows)
        k = min(whole_number("n_neighbors", self.n_neighbors, least=2), count)
        job = f"linking {total:,} points to {k:,} neighbours"
        check_entries(backend, AFFINITY._replace(way_out="lower n_neighbors"), 2 * total * k, total, job)
        indices, _ = nearest_neighbours(backend, distinct.rows, k - 1, distinct=True)
        # The solver is several times faster where linked nodes are close in memory.
        order, place = cell_order(backend, distinct.rows), xp.empty(count, np.int32)
        place[order] = xp.arange(count, dtype=np.int32)
        matrix = affinities.neighbour_affinity(backend, place.take(indices.take(order, axis=0)))
        if distinct.counts is not None:
            matrix = affinities.weigh_sparse(backend, matrix, distinct.counts.take(order))
            indices = distinct.for_each_point(distinct.first.take(indices))
        labels = spectral.cut(backend, matrix, clusters, options).take(place)
        labels, _ = blocks.in_order_of_appearance(backend, labels, clusters)
        itself = xp.arange(total, dtype=np.int32)[:, None]
        matrix = affinities.neighbour_affinity(backend, xp.concatenate([itself, indices], axis=1))
        return labels, moved_to(points.home, matrix)

    def _from_rbf(self, points: Points, distinct: Distinct, clusters: int, options: CutOptions) -> tuple[Array, Any]:
        backend, gamma = points.backend, number("gamma", self.gamma, least=1e-200, most=1e200)
        if self.n_landmarks is not None or not _has_room_for_pairs(backend, len(distinct.rows)):
            labels = self._from_landmarks(backend, distinct, clusters, options, gamma)
            return self._from_neighbours(points, distinct, clusters, options) if labels is None else (labels, None)
        weights = affinities.gaussian_affinity(backend, distinct.rows, gamma)
        if distinct.counts is not None:
            affinities.weigh_dense(backend, weights, distinct.counts)
        labels = spectral.cut(backend, graph_of_matrix(backend, weights), clusters, options)
        if distinct.counts is not None:
            del weights
            if not _has_room_for_pairs(backend, len(points.rows)):
                return labels, None
            weights = affinities.gaussian_affinity(backend, points.rows, gamma)
        backend.xp.fill_diagonal(weights, 1)
        return labels, points.give_back(weights)

    def _from_landmarks(
        self, backend: Backend, distinct: Distinct, clusters: int, options: CutOptions, gamma: float
    ) -> Array | None:
        """Return None if the caller did not ask for landmarks, and they cannot be trusted."""
        xp, points, count, k = backend.xp, distinct.rows, len(distinct.rows), options.n_vectors or clusters
        wanted = max(LANDMARKS, k) if self.n_landmarks is None else self.n_landmarks
        landmarks = min(whole_number("n_landmarks", wanted, least=k), count)
        need = 16 * points.size + 32 * count * k + 64 * landmarks**2
        check_room(backend, need, f"sampling {landmarks:,} of {count:,} points", "lower n_landmarks or n_clusters")
        seed = 0 if self.random_state is None else check_random_state(self.random_state).randint(2**31 - 1)
        sample = backend.adopt(np.sort(np.random.default_rng(seed).choice(count, landmarks, replace=False)))
        # Nyström's method needs a product of two weights. That of the roots is the nearest to the lesser count.
        weights = xp.ones(count) if distinct.counts is None else xp.sqrt(distinct.counts.astype(np.float64))
        try:
            _, vectors, degree = nystrom.approximate(backend, points, k, sample, (2 * gamma) ** -0.5, weights)
        except nystrom.TooFewDirections:
            raise ValueError(
                f"the affinities of {landmarks:,} landmarks cannot tell {k} clusters apart; "
                f"raise gamma from {gamma:g}, raise n_landmarks, or lower n_clusters"
            ) from None
        reach = float(xp.median(degree / weights) - 1) * landmarks / count  # host sync: one number
        if landmarks < count and reach < REACH:
            if self.n_landmarks is None:
                return None
            warnings.warn(
                f"at gamma={gamma:g}, most points are beyond the reach of the {landmarks:,} landmarks, so the clusters "
                'may be wrong; lower gamma, raise n_landmarks, or use affinity="nearest_neighbors"',
                stacklevel=4,
            )
        # The row of a point that is out of reach is noise, and could seed a cluster. It takes its nearest landmark's.
        reached = degree > 1
        reached[sample] = True
        if len(strays := xp.flatnonzero(~reached)):  # host sync: one count
            nearest, _ = nearest_centres(backend, points.take(strays, axis=0), points.take(sample, axis=0))
            vectors[strays] = vectors.take(sample.take(nearest), axis=0)
        rows = embedding.unit_rows(backend, vectors)
        labels = BY_CLUSTERING[options.method](backend, rows, clusters, xp.ones(count))
        labels, found = blocks.in_order_of_appearance(backend, labels, clusters)
        return None if found < clusters and self.n_landmarks is None else labels


def _has_room_for_pairs(backend: Backend, count: int) -> bool:
    return count <= MOST_DENSE and BYTES_PER_PAIR * count**2 <= backend.free_memory()
