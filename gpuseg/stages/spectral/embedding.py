"""Clusters among the rows of a graph's eigenvectors. Nothing here is random, and a cluster may come out empty."""

from collections.abc import Callable

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.stages.spectral import blocks

MOST_ROUNDS = 100
SETTLED = 1e-5  # the gain of a round, for each unit of weight


def unit_rows(backend: Backend, vectors: Array) -> Array:
    """Return each row at length 1. A row of zeros stays."""
    xp = backend.xp
    lengths = xp.sqrt(xp.einsum("ij,ij->i", vectors, vectors))
    return vectors / xp.where(lengths > 0, lengths, xp.ones_like(lengths))[:, None]


def _seeds(
    backend: Backend, rows: Array, count: int, weights: Array, likeness: Callable[[Array, Array], Array]
) -> Array:
    """Return the row most like the mean, then each time the one least like those chosen.

    ``likeness(so_far, cosines)`` takes one more seed into account.
    """
    xp = backend.xp
    chosen, so_far = [xp.argmax(rows @ (weights @ rows))], xp.zeros(len(rows))
    for _ in range(count - 1):
        so_far = likeness(so_far, rows @ rows[chosen[-1]])
        chosen.append(xp.argmin(so_far))
    return rows.take(xp.stack(chosen), axis=0)


def _far_apart(backend: Backend, rows: Array, count: int, weights: Array) -> Array:
    return _seeds(backend, rows, count, weights, lambda so_far, cosines: backend.xp.maximum(so_far, 1 + cosines))


def _alternate(
    backend: Backend,
    rows: Array,
    weights: Array,
    centres: np.ndarray,
    refit: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Array:
    """Give each row its nearest centre, and ``refit(sums, weights)`` the centres, until that gains nothing."""
    xp, count, fit = backend.xp, len(centres), -np.inf
    labels, weighted = (
        xp.empty(len(rows), np.int32),
        xp.concatenate([rows * weights[:, None], weights[:, None]], axis=1),
    )
    one_hot = xp.eye(count)

    def assign(band: slice) -> Array:
        labels[band] = (rows[band] @ directions - offsets).argmax(axis=1)
        return one_hot.take(labels[band], axis=0).T @ weighted[band]

    for _ in range(MOST_ROUNDS):
        halves = (centres**2).sum(axis=1) / 2
        directions, offsets = backend.adopt(centres.T), backend.adopt(halves)
        found = CPU.adopt(blocks.sum_over_bands(backend, len(rows), 8 * count, assign))  # host sync: a small matrix
        sums, totals = found[:, :-1], found[:, -1]
        last_fit, fit = fit, ((sums * centres).sum() - totals @ halves) / totals.sum()
        if fit - last_fit < SETTLED:
            break
        centres = refit(sums, totals)
    return labels


def kmeans(backend: Backend, rows: Array, count: int, weights: Array) -> Array:
    """Lloyd's iteration, from seeds that are far apart."""
    centres = CPU.adopt(_far_apart(backend, rows, count, weights))
    return _alternate(backend, rows, weights, centres, lambda sums, totals: sums / np.maximum(totals, 1e-300)[:, None])


def discretize(backend: Backend, rows: Array, count: int, weights: Array) -> Array:
    """Yu and Shi's search for the rotation that brings the rows nearest to the axes."""

    def nearest_rotation(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
        left, _, right = np.linalg.svd(sums, full_matrices=False)
        return left @ right

    axes = _seeds(backend, rows, count, weights, lambda so_far, cosines: so_far + abs(cosines))
    return _alternate(backend, rows, weights, CPU.adopt(axes), nearest_rotation)


def scott_longuet_higgins(backend: Backend, rows: Array, count: int, weights: Array) -> Array:
    """Take the rows of Q = V Vᵀ for nodes that Q sets apart, and give each node to the row where it is largest."""
    return (rows @ _far_apart(backend, rows, count, weights).T).argmax(axis=1)
