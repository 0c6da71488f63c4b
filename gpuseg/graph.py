"""Segmentations, cuts and eigenvectors of graphs.

An *affinity* is a square matrix W of similarities: symmetric, finite and not negative. Its diagonal holds self-loops,
and D is the diagonal matrix of its row sums. It may be a sparse matrix of SciPy, cupyx or PyTorch, or a dense array or
tensor, and is not modified. Results are dense arrays of the same library, on the same device. ``device`` is as in
:mod:`gpuseg`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.blas import serial_blas
from gpuseg.backend.room import check_room
from gpuseg.checks import number, one_of, whole_number
from gpuseg.inputs.arrays import take_array
from gpuseg.methods.pixel_affinity import pixel_affinity
from gpuseg.stages import spectral
from gpuseg.stages.merging.costs import open_costs
from gpuseg.stages.merging.criterion import check_criterion
from gpuseg.stages.merging.edge_list import segment_graph
from gpuseg.stages.spectral.door import open_affinity
from gpuseg.stages.spectral.embedding import unit_rows
from gpuseg.stages.spectral.graphs import sparse_graph
from gpuseg.stages.spectral.nystrom import approximate_pairs
from gpuseg.stages.spectral.options import check_tol
from gpuseg.stages.spectral.scores import SCORES, score

__all__ = [
    "cheeger_bounds",
    "cut_value",
    "eigenvectors",
    "felzenszwalb",
    "normalized_cut",
    "nystrom",
    "pixel_affinity",
    "scott_longuet_higgins",
]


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
    backend, nodes, edges, give_back = open_costs(costs, device)
    criterion = check_criterion(scale, min_size, threshold, cut_at, nodes, unset=None)
    with backend.active():
        labels = segment_graph(backend, edges, nodes, criterion)
    return give_back(labels)


def eigenvectors(
    affinity: Any, k: int, *, criterion: str = "normalized_cut", tol: float = 0.01, device: str = "auto"
) -> tuple[Any, Any]:
    """Find the eigenvectors that relax a cut criterion, best first and with the trivial one included.

    Parameters
    ----------
    affinity : (N, N) matrix
        See :mod:`gpuseg.graph`.
    k : int
        How many to find, from 1 to N.
    criterion : str
        "normalized_cut" solves ``(D - W) y = λ D y`` and "average_cut" solves ``(D - W) x = λ x``, from the least λ.
        "average_association" solves ``W x = λ x``, from the greatest.
    tol : float
        The relative error allowed in each value, from 1e-10 to 0.5. Vectors are right to about its square root.
        Rounding adds up to about 1e-13 of the matrix's largest value.
        Under "average_association", a value nearer 0 than a hundredth of the first is as close as one that size.

    Returns
    -------
    values : (k,) array of float64
        Under either cut, a graph has one 0 for each connected piece.
    vectors : (N, k) array of float64
        Orthonormal: under D for "normalized_cut", where a node of no degree counts with the least there is.
        Each has its larger extreme positive, or its first one if they are within 1%.

    Raises
    ------
    RuntimeError
        If the values do not reach ``tol``.

    Examples
    --------
    >>> eigenvectors([[0, 1, 0], [1, 0, 1], [0, 1, 0]], 3)[0].round(6)
    array([0., 1., 2.])
    """
    criterion, tol = one_of("criterion", criterion, spectral.CRITERIA), check_tol(tol)
    backend, matrix, give_back = open_affinity(affinity, device)
    k = whole_number("k", k, least=1, most=matrix.shape[0])
    with backend.active():
        values, vectors = spectral.eigenvectors(backend, matrix, k, criterion=criterion, tol=tol)
    return give_back(values), give_back(vectors)


def normalized_cut(affinity: Any, n_segments: int | None = None, *, device: str = "auto", **options: Any) -> Any:
    """Cut a graph into segments along its eigenvectors.

    Connected pieces are parted first. If there are more than ``n_segments``, the heaviest get a segment each and the
    others share the last.

    Parameters
    ----------
    affinity : (N, N) matrix
        See :mod:`gpuseg.graph`.
    n_segments : int, optional
        Exactly how many segments to make. By default, it splits while ``max_ncut`` and ``max_smoothness`` allow.
    method : str
        - "auto", the default: "recursive" for two segments or an open number, else "discretize".
        - "recursive": split in two on the second eigenvector, and solve each part again, cheapest split first.
        - "successive": split along the higher eigenvectors in turn, with no new solve.
        - "perona_freeman": take out the nodes where W's first eigenvector is large, and repeat on the rest.
        - "discretize": rotate the normalised rows of the eigenvectors to the nearest indicator vectors.
        - "kmeans": cluster those rows.
        - "merge": find ``n_clusters`` by k-means, and merge greedily under the k-way criterion.
        - "condense": find ``n_clusters`` by k-means, and cut the graph between them recursively.
        - "scott_longuet_higgins": group by a few rows of :func:`scott_longuet_higgins`.

        "discretize", "kmeans", "merge" and "scott_longuet_higgins" need ``n_segments``.
    criterion : str
        "normalized_cut", the default, "average_cut" or "average_association". See :func:`cut_value`.
    split : str
        Where a vector is split in two: at "zero", its "median", its "mean", or by default the "best" by the exact
        criterion of ``n_splits`` (10) evenly spaced points. A vector of one sign has its zero at a tenth of its peak.
    max_ncut : float
        With no ``n_segments``, a split is made only if its Ncut value is below this. Raise it from 0.04 for more.
    max_smoothness : float
        Nor is it made if the emptiest of the vector's 10 histogram bins holds more than this share of the fullest.
        The default is 0.06, and 1 turns the test off.
    n_vectors : int, optional
        Eigenvectors for the methods that solve once. The default is ``n_segments``, or else 16.
    n_clusters : int, optional
        For "merge" and "condense". The default is four times ``n_segments``, or else 64.
    tol : float
        As in :func:`eigenvectors`.

    Returns
    -------
    labels : (N,) array of int32
        From 0, in order of each segment's first node. A segment need not be connected.

    References
    ----------
    J. Shi and J. Malik, "Normalized Cuts and Image Segmentation", PAMI 22(8), 2000.
    S. Yu and J. Shi, "Multiclass Spectral Clustering", ICCV 2003.
    P. Perona and W. Freeman, "A Factorization Approach to Grouping", ECCV 1998.

    Examples
    --------
    >>> normalized_cut([[0, 9, 1, 0], [9, 0, 0, 1], [1, 0, 0, 9], [0, 1, 9, 0]], 2)
    array([0, 0, 1, 1], dtype=int32)
    """
    backend, matrix, give_back = open_affinity(affinity, device)
    if n_segments is not None:
        n_segments = whole_number("n_segments", n_segments, least=1, most=matrix.shape[0])
    checked = spectral.cut_options(n_segments, **options)
    with backend.active():
        labels = spectral.cut(backend, matrix, n_segments, checked)
    return give_back(labels)


def cut_value(affinity: Any, labels: Any, *, criterion: str = "normalized_cut", device: str = "auto") -> float:
    """Score a partition of a graph.

    Parameters
    ----------
    affinity : (N, N) matrix
        See :mod:`gpuseg.graph`.
    labels : array of N integers
        Each node's segment, in any shape. Every distinct value is a segment.
    criterion : str
        With cut(A) the weight that leaves a segment A, and vol(A) the sum of its degrees:

        - "normalized_cut": the sum of cut(A) / vol(A), in which a segment of no volume counts 0.
        - "average_cut": the sum of cut(A) / |A|.
        - "average_association": the sum of (vol(A) - cut(A)) / |A|. This one is better when larger.
        - "conductance": the largest cut(A) / vol(A), which :func:`cheeger_bounds` bounds for two segments.

    Examples
    --------
    >>> cut_value([[0, 3, 1], [3, 0, 0], [1, 0, 3]], [0, 0, 1], criterion="average_cut")
    1.5
    """
    criterion, given = one_of("criterion", criterion, SCORES), take_array("labels", labels).array
    backend, matrix, _ = open_affinity(affinity, device)
    if given.dtype.kind == "f":
        raise TypeError(f"labels has dtype {given.dtype}; give integers")
    if given.size != matrix.shape[0]:
        raise ValueError(f"labels has shape {given.shape}; give one for each of the {matrix.shape[0]} nodes")
    with backend.active():
        distinct, segment = backend.xp.unique(backend.adopt(given).ravel(), return_inverse=True)  # host sync
        return score(sparse_graph(backend, matrix), segment, len(distinct), criterion)


def cheeger_bounds(affinity: Any, *, tol: float = 1e-6, device: str = "auto") -> tuple[float, float]:
    """Return λ₂ / 2 and √(2 λ₂), between which lies the least cut(A, B) / min(vol A, vol B) of any two-way cut.

    ``tol`` is the relative error allowed in λ₂.

    Examples
    --------
    >>> [round(bound, 3) for bound in cheeger_bounds([[0, 1, 0], [1, 0, 1], [0, 1, 0]])]
    [0.5, 1.414]
    """
    tol = check_tol(tol)
    backend, matrix, _ = open_affinity(affinity, device)
    if matrix.shape[0] < 2:
        raise ValueError(f"affinity has shape {matrix.shape}, and so no cut; give at least two nodes")
    with backend.active():
        second = float(spectral.eigenvectors(backend, matrix, 2, tol=tol)[0][1])
    return second / 2, math.sqrt(2 * second)


class QMatrix:
    """Scott and Longuet-Higgins's Q = V Vᵀ, of which only the rows asked for are ever made."""

    def __init__(self, backend: Backend, vectors: Array, give_back: Callable[[Array], Any]) -> None:
        self._backend, self._vectors, self._give_back = backend, vectors, give_back

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._vectors), len(self._vectors)

    @property
    def vectors(self) -> Any:
        """V: ``(N, k)`` eigenvectors, with each row at length 1."""
        return self._give_back(self._vectors)

    def rows(self, nodes: Any) -> Any:
        """Return one node's row, or a row for each of an array of nodes: near 1 within its group, and 0 outside."""
        backend, count, given = self._backend, len(self._vectors), take_array("nodes", nodes).array
        if given.dtype.kind not in "iu":
            raise TypeError(f"nodes has dtype {given.dtype}; give integers")
        with backend.active(), serial_blas():
            chosen = backend.adopt(given).astype(np.int64)
            for end in chosen.min(), chosen.max():
                whole_number("nodes", end, most=count - 1)
            check_room(backend, 8 * chosen.size * count, f"making {chosen.size:,} rows", "ask for fewer at a time")
            rows = self._vectors.take(chosen, axis=0) @ self._vectors.T
        return self._give_back(rows)


def scott_longuet_higgins(
    affinity: Any, k: int, *, normalized: bool = True, tol: float = 0.01, device: str = "auto"
) -> QMatrix:
    """Relocalise a graph: Q = V Vᵀ, where V holds the top ``k`` eigenvectors with each row scaled to length 1.

    Parameters
    ----------
    affinity, k, tol, device
        As in :func:`eigenvectors`.
    normalized : bool
        Take the eigenvectors of D^-1/2 W D^-1/2. False takes those of W.

    Returns
    -------
    QMatrix
        Its ``rows(nodes)`` makes rows of Q on demand.

    References
    ----------
    G. Scott and H. C. Longuet-Higgins, "Feature Grouping by Relocalisation of Eigenvectors of the Proximity Matrix",
    BMVC 1990.

    Examples
    --------
    >>> scott_longuet_higgins([[1, 1, 0], [1, 1, 0], [0, 0, 1]], 2).rows(0) > 0.5
    array([ True,  True, False])
    """
    criterion, tol = "normalized_cut" if normalized else "average_association", check_tol(tol)
    backend, matrix, give_back = open_affinity(affinity, device)
    k = whole_number("k", k, least=1, most=matrix.shape[0])
    with backend.active():  # the generalized vectors differ only by a factor in each row
        vectors = spectral.eigenvectors(backend, matrix, k, criterion=criterion, tol=tol)[1]
        return QMatrix(backend, unit_rows(backend, vectors), give_back)


def nystrom(
    features: Any, k: int, *, n_samples: int, sigma: float | None = None, seed: int = 0, device: str = "auto"
) -> tuple[Any, Any]:
    """Approximate :func:`eigenvectors` for the complete graph ``W = exp(-|a - b|² / (2 sigma²))``, without making it.

    Memory grows in proportion to the number of nodes. A group with no node in the sample is missed.

    Parameters
    ----------
    features : (N, C) array
        A row for each node, used as given. The leading axes of an ``(H, W, C)`` array are flattened.
    k : int
        How many eigenvectors to find, at most ``n_samples``.
    n_samples : int
        How many nodes to sample. More is slower and closer, and N or more is exact. A smaller ``sigma`` needs more.
    sigma : float, optional
        The affinity's reach, in the features' units. The default is half the median distance within the sample.
    seed : int
        Chooses the sample, the same on every device.

    Returns
    -------
    values : (k,) array of float64
    vectors : (N, k) array of float64
        Of ``(D - W) y = λ D y``, least first.

    References
    ----------
    C. Fowlkes, S. Belongie, F. Chung and J. Malik, "Spectral Grouping Using the Nyström Method", PAMI 26(2), 2004.

    Examples
    --------
    >>> nystrom([[0.0], [0.1], [0.2], [5.0], [5.1]], 2, n_samples=4, sigma=1.5)[1][:, 1] > 0
    array([False, False, False,  True,  True])
    """
    n_samples, seed = whole_number("n_samples", n_samples, least=1), whole_number("seed", seed)
    sigma = None if sigma is None else number("sigma", sigma, least=1e-100, most=1e100)
    given = take_array("features", features)
    if given.array.ndim < 2:
        raise ValueError(f"features has shape {given.array.shape}; give a row for each node, as in features[:, None]")
    nodes = math.prod(given.array.shape[:-1])
    n_samples = min(n_samples, nodes)
    k, backend = whole_number("k", k, least=1, most=n_samples), select_backend(device, given.gpu)
    with backend.active(), serial_blas():
        need = 16 * (given.array.size + nodes * k) + 64 * n_samples**2
        check_room(backend, need, f"sampling {n_samples:,} of {nodes:,} nodes", "lower n_samples or k")
        points = backend.adopt(given.array).reshape(nodes, -1).astype(np.float64, copy=False)
        if not bool((backend.xp.abs(points) < 1e100).all()):  # host sync: one flag
            raise ValueError("features holds NaN, infinity or a number past 1e100; leave those rows out")
        sample = np.sort(np.random.default_rng(seed).choice(nodes, n_samples, replace=False))
        values, vectors = approximate_pairs(backend, points, k, backend.adopt(sample), sigma)
    return given.give_back(values), given.give_back(vectors)
