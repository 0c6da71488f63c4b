"""Cuts of an affinity matrix: finding one, scoring one, and bounding the best."""

import math
from typing import Any

from gpuseg.checks import one_of, whole_number
from gpuseg.inputs.arrays import take_array
from gpuseg.inputs.matrices import open_affinity
from gpuseg.stages import spectral
from gpuseg.stages.regions.borders import small_numbers
from gpuseg.stages.spectral.blocks import in_order_of_appearance
from gpuseg.stages.spectral.graphs import FAINTEST, sparse_graph, unit_of
from gpuseg.stages.spectral.options import check_tol
from gpuseg.stages.spectral.scores import SCORES, score, segment_sums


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
    backend, matrix, give_back, _ = open_affinity(affinity, device)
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
    backend, matrix, _, symmetric = open_affinity(affinity, device)
    if given.dtype.kind == "f":
        raise TypeError(f"labels has dtype {given.dtype}; give integers")
    if given.size != matrix.shape[0]:
        raise ValueError(f"labels has shape {given.shape}; give one for each of the {matrix.shape[0]} nodes")
    with backend.active():
        segment, count = small_numbers(backend, backend.adopt(given).ravel())
        unit = unit_of(matrix)
        if symmetric:
            sums = symmetric.segment_sums(segment, count, unit, FAINTEST)
        else:
            sums = segment_sums(sparse_graph(backend, matrix), *in_order_of_appearance(backend, segment, count))
        return score(backend, sums, unit, criterion)


def cheeger_bounds(affinity: Any, *, tol: float = 1e-6, device: str = "auto") -> tuple[float, float]:
    """Return λ₂ / 2 and √(2 λ₂), between which lies the least cut(A, B) / min(vol A, vol B) of any two-way cut.

    ``tol`` is the relative error allowed in λ₂.

    Examples
    --------
    >>> [round(bound, 3) for bound in cheeger_bounds([[0, 1, 0], [1, 0, 1], [0, 1, 0]])]
    [0.5, 1.414]
    """
    tol = check_tol(tol)
    backend, matrix, *_ = open_affinity(affinity, device)
    if matrix.shape[0] < 2:
        raise ValueError(f"affinity has shape {matrix.shape}, and so no cut; give at least two nodes")
    with backend.active():
        second = float(spectral.eigenvectors(backend, matrix, 2, tol=tol)[0][1])
    return second / 2, math.sqrt(2 * second)
