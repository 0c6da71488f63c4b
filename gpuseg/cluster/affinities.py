"""The graphs that spectral clustering cuts. As in scikit-learn, a point's affinity to itself plays no part."""

from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.inputs.sparse import rows_of_entries
from gpuseg.stages.spectral import blocks
from gpuseg.stages.spectral.dense import SPARSE_SHARE, graph_of_matrix
from gpuseg.stages.spectral.graphs import FAINTEST, Graph, sparse_graph
from gpuseg.stages.spectral.nystrom import squared_distances


def neighbour_affinity(backend: Backend, indices: Array) -> Any:
    """Return the CSR matrix with 1 where two rows list each other, and 1/2 where only one lists the other."""
    xp, (count, k) = backend.xp, indices.shape
    arrays = xp.full(count * k, 0.5), indices.astype(np.int32).ravel(), xp.arange(count + 1, dtype=np.int32) * k
    listed_by = backend.sparse.csr_array(arrays, shape=(count, count)).T.tocsr()
    return listed_by + listed_by.T.tocsr()  # transposing sorts the rows, which makes for a faster sum


def gaussian_affinity(backend: Backend, points: Array, gamma: float) -> Array:
    """Return ``exp(-gamma * distance**2)`` for all pairs, with 0 on the diagonal and for what is under ``FAINTEST``."""
    xp, count = backend.xp, len(points)
    centred, weights = points - points.mean(axis=0), xp.empty((count, count))

    def fill(band: slice) -> None:
        exponent = squared_distances(backend, centred[band], centred)
        xp.minimum(exponent, 400 / gamma, out=exponent)  # spares exp its slow path
        exponent *= -gamma
        xp.exp(exponent, out=exponent)
        xp.multiply(exponent, exponent > FAINTEST, out=weights[band])

    backend.map(fill, backend.bands(count, 2 * count))
    xp.fill_diagonal(weights, 0)
    return weights


def weigh_sparse(backend: Backend, matrix: Any, counts: Array) -> Any:
    """Return a CSR matrix with each link multiplied by the lesser of its points' numbers of copies.

    Where all points of an area are repeated, that area holds together more strongly. By the product of the numbers,
    a single much repeated point would outweigh all other links, and be cut off with its neighbours.
    """
    lesser = backend.xp.minimum(counts.take(rows_of_entries(backend, matrix)), counts.take(matrix.indices))
    return blocks.with_values(backend, matrix, matrix.data * lesser)


def weigh_dense(backend: Backend, weights: Array, counts: Array) -> None:
    """Like :func:`weigh_sparse`, in place, and scaled so that each weight stays 0 or from ``FAINTEST`` to 1."""
    shares = counts / counts.max()

    def weigh(band: slice) -> None:
        weights[band] *= backend.xp.minimum(shares[band, None], shares)
        weights[band] *= weights[band] > FAINTEST

    backend.map(weigh, backend.bands(len(weights), 2 * len(weights)))


def loopless_graph(backend: Backend, matrix: Any) -> Graph:
    """Return the graph of a checked CSR matrix, without its diagonal."""
    values = matrix.data * (rows_of_entries(backend, matrix) != matrix.indices)
    if matrix.nnz <= SPARSE_SHARE * matrix.shape[0] ** 2:
        return sparse_graph(backend, blocks.with_values(backend, matrix, values))
    values /= float(values.max()) or 1.0  # host sync: one number
    return graph_of_matrix(backend, blocks.with_values(backend, matrix, values * (values > FAINTEST)).toarray())
