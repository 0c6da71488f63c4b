"""Preconditioned inverse iteration, which takes a wide block most of the way for a fraction of LOBPCG's cost.

A step of LOBPCG makes 16 products of one block with another, each of which grows with the square of the width. Here
each vector is corrected by itself, and only the Rayleigh-Ritz projection that follows mixes them, with about 2.
"""

from collections.abc import Iterator

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.threads import even_shares
from gpuseg.stages.spectral import blocks
from gpuseg.stages.spectral.lobpcg import Pencil, Step, rayleigh_ritz

DAMPINGS = (1.1, 2.2)  # the Chebyshev points of [0.36, 1], where the V-cycle leaves the errors that matter
SHIFT = 0.25  # of the block's largest value; a smaller shift would magnify the lowest vectors in all the others
PANELS = 5  # of a symmetric matrix's columns, so that little more than its upper triangle is computed


def iterate(backend: Backend, pencil: Pencil, vectors: Array, values: np.ndarray) -> Iterator[Step]:
    """Like :func:`gpuseg.stages.spectral.lobpcg.iterate`, for a V-cycle and values that are roughly right."""
    xp, (nodes, width) = backend.xp, vectors.shape
    residual, correction, spare = (xp.empty((nodes, width)) for _ in range(3))
    is_free = np.arange(width) >= pencil.locked

    def correct(damping: float, shift: float) -> Array:
        """Take one step. Return each residual's product with its preconditioned self."""
        on_device, steps = backend.adopt(np.stack([values, damping * is_free]))

        def subtract(band: slice) -> None:
            weighted = vectors[band] * on_device
            weighted *= pencil.mass[band, None]
            residual[band] -= weighted

        def advance(band: slice) -> Array:
            vectors[band] -= correction[band] * steps
            return xp.einsum("ij,ij->j", residual[band], correction[band])

        pencil.apply(vectors, residual)
        backend.map(subtract, backend.bands(nodes, 8 * width))
        pencil.precondition(residual, shift, correction, spare)
        return blocks.sum_over_bands(backend, nodes, 8 * width, advance)

    def upper_grams(band: slice) -> Array:
        block, grams = vectors[band], xp.zeros((2, width, width))
        for gram, right in zip(grams, (residual[band], block * pencil.mass[band, None]), strict=True):
            for panel in even_shares(width, PANELS):
                gram[: panel.stop, panel] = block[:, : panel.stop].T @ right[:, panel]
        return grams

    def rotate(band: slice) -> None:
        vectors[band] = vectors[band] @ rotation

    while True:
        shift = max(SHIFT * values[-1], pencil.floor)
        products = [correct(damping, shift) for damping in DAMPINGS]
        residuals = np.abs(CPU.adopt(products[0]))  # host sync: one number a vector
        residuals[residuals < pencil.noise] = 0
        pencil.apply(vectors, residual)
        upper = blocks.sum_over_bands(backend, nodes, blocks.gram_work(width), upper_grams)
        upper = CPU.adopt(upper)  # host sync: two small matrices
        stiffness, mass = np.triu(upper) + np.triu(upper, 1).transpose(0, 2, 1)
        try:
            values, coefficients = rayleigh_ritz(stiffness, mass, is_free, pencil.locked, pencil.shift_for(values))
        except RuntimeError:  # the vectors are dependent, which only LOBPCG's further directions can mend
            return
        rotation = backend.adopt(coefficients)
        backend.map(rotate, backend.bands(nodes, blocks.gram_work(width)))
        yield Step(values, residuals, shift)
