"""Knyazev's LOBPCG for the lowest pairs of ``A x = λ diag(mass) x``, with A positive semidefinite.

The basis is never made orthogonal on the device. Its small Gram matrices go to the host, once an iteration, and
dependent directions are dropped there.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.stages.spectral import blocks

#: The squared lengths under which directions are dropped. A new one's rounding error grows with the reciprocal.
DEPENDENT, HARDLY_NEW = 1e-14, 1e-6


class Pencil(NamedTuple):
    #: ``apply(block, out)`` writes ``A @ block``.
    apply: Callable[[Array, Array], object]
    mass: Array
    #: ``precondition(residual, shift, out, spare)`` writes about ``(A + shift * diag(mass))⁻¹ @ residual``.
    precondition: Callable[[Array, float, Array, Array], None]
    #: How many of the first columns are exact null vectors already, of unit length and orthogonal.
    locked: int
    #: How many columns matter. The rest speed them up.
    wanted: int
    #: Eigenvalues below this are rounding error.
    floor: float
    #: So is a residual whose product with its preconditioned self is below this.
    noise: float

    def shift_for(self, values: np.ndarray) -> float:
        """Return a shift that is small beside the wanted values."""
        return max(values[self.wanted - 1] / 8, self.floor)


class Step(NamedTuple):
    values: np.ndarray
    #: Each residual's product with its preconditioned self, before this step. It is 0 for mere rounding.
    residuals: np.ndarray
    #: The preconditioner's shift.
    shift: float


def iterate(backend: Backend, pencil: Pencil, vectors: Array, values: np.ndarray) -> Iterator[Step]:
    """Improve a block in place, step after step. ``values`` are guesses, and the block need not be orthogonal."""
    xp, (nodes, width) = backend.xp, vectors.shape
    search, previous, product, spare = (xp.empty((nodes, width)) for _ in range(4))
    basis, bands = [vectors, search], backend.bands(nodes, blocks.gram_work(width))

    def gram_column(index: int, diagonal: Array | None = None) -> Array:
        """Return one block's products with those up to it. Given eigenvalues, leave its residual in ``product``."""

        def of_band(band: slice) -> Array:
            block = basis[index][band]
            weighted = xp.empty_like(block)
            backend.launch("scale_rows", block.size, width, 1.0, pencil.mass[band], block, weighted)
            parts = [other[band].T @ right for right in (product[band], weighted) for other in basis[: index + 1]]
            if diagonal is not None:
                product[band] -= weighted @ diagonal
            return xp.concatenate(parts)

        pencil.apply(basis[index], product)
        return blocks.sum_over_bands(backend, nodes, blocks.gram_work(width), of_band).reshape(2, -1, width)

    def advance(band: slice) -> None:
        move = search[band] @ mix[1]
        if len(basis) > 2:
            move += previous[band] @ mix[2]
        previous[band] = move
        xp.add(vectors[band] @ mix[0], move, out=vectors[band])

    while True:
        shift = pencil.shift_for(values)
        columns = [gram_column(0, backend.adopt(np.diag(values)))]
        pencil.precondition(product, shift, search, spare)
        columns += [gram_column(index) for index in range(1, len(basis))]
        stiffness, mass = _symmetric(CPU.adopt(xp.concatenate(columns, axis=1)))  # host sync: a few small matrices
        residuals = np.abs(np.diagonal(stiffness, width)[:width] - values * np.diagonal(mass, width)[:width])
        residuals[residuals < pencil.noise] = 0
        values, coefficients = rayleigh_ritz(stiffness, mass, residuals > 0, pencil.locked, shift)
        mix = backend.adopt(coefficients.reshape(-1, width, width))
        backend.map(advance, bands)
        basis = [vectors, search, previous]
        yield Step(values, residuals, shift)


def _symmetric(columns: np.ndarray) -> np.ndarray:
    """Return two symmetric matrices from the block columns of their upper triangles, laid end to end."""
    width = columns.shape[2]
    count = int(np.sqrt(2 * columns.shape[1] // width))
    upper, start = np.zeros((2, count * width, count * width)), 0
    for stop in range(width, count * width + 1, width):
        upper[:, :stop, stop - width : stop] = columns[:, start : start + stop]
        start += stop
    return np.triu(upper) + np.triu(upper, 1).transpose(0, 2, 1)


def rayleigh_ritz(
    stiffness: np.ndarray, mass: np.ndarray, is_moving: np.ndarray, locked: int, shift: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest values in the basis's span, and their vectors' coefficients.

    It finds the largest of 1 / (λ + shift), so that rounding is small beside the wanted values, however small they are.
    Only the columns that are still moving bring new directions: those of an exact vector are noise, and would spoil it.
    """
    energy, identity, width = stiffness + shift * mass, np.eye(len(mass)), len(is_moving)
    if not np.isfinite(energy).all():
        raise RuntimeError("the eigensolver overflowed; narrow the range of the affinities")
    length = np.diagonal(energy)
    scaled = identity / np.sqrt(np.where(length > 0, length, np.inf))
    scaled[:locked] -= np.linalg.solve(mass[:locked, :locked], mass[:locked] @ scaled)
    # The present vectors come first and are kept whole, so that no step can lose ground.
    present = _orthonormal(scaled[:, locked:width], energy)
    new = scaled[:, width:][:, np.resize(is_moving, len(mass) - width)]
    frame = np.hstack([present, _orthonormal(new - present @ (present.T @ energy @ new), energy, HARDLY_NEW)])
    frame = _orthonormal(frame, energy)
    inverses, rotation = CPU.eigh(frame.T @ mass @ frame)
    found = min(int(np.count_nonzero(inverses > 0)), width - locked)
    lowest = (frame @ rotation)[:, ::-1][:, :found] / np.sqrt(inverses[::-1][:found])
    if found < width - locked:
        raise RuntimeError("the eigensolver's vectors became dependent; narrow the range of the affinities")
    values = np.maximum(np.sum(lowest * (stiffness @ lowest), axis=0), 0)
    return np.concatenate([np.zeros(locked), values]), np.hstack([identity[:, :locked], lowest])


def _orthonormal(directions: np.ndarray, metric: np.ndarray, least: float = DEPENDENT) -> np.ndarray:
    lengths, axes = CPU.eigh(directions.T @ metric @ directions)
    kept = lengths > least
    return directions @ (axes[:, kept] / np.sqrt(lengths[kept]))
