"""Eigenvectors of an affinity matrix, and of a complete graph that is only sampled."""

import math
from typing import Any

import numpy as np

from gpuseg.backend import select_backend
from gpuseg.backend.blas import serial_blas
from gpuseg.backend.room import check_room
from gpuseg.checks import number, one_of, whole_number
from gpuseg.inputs.arrays import is_instance, take_array
from gpuseg.inputs.matrices import open_affinity
from gpuseg.stages import spectral
from gpuseg.stages.spectral.nystrom import approximate_pairs
from gpuseg.stages.spectral.options import check_tol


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
    backend, matrix, give_back, _ = open_affinity(affinity, device)
    k = whole_number("k", k, least=1, most=matrix.shape[0])
    with backend.active():
        values, vectors = spectral.eigenvectors(backend, matrix, k, criterion=criterion, tol=tol)
    return give_back(values), give_back(vectors)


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
    if is_instance(features, "numpy.ma", "MaskedArray") and features.mask.any():
        raise ValueError("features has masked entries; leave those rows out")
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
