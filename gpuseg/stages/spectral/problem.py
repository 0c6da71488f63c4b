"""The one eigenproblem that every criterion comes down to, and its dense solution."""

from typing import NamedTuple

from gpuseg.backend import Array, Backend
from gpuseg.stages.spectral.graphs import Graph


class Problem(NamedTuple):
    """The lowest end of ``(D - W + diag(potential)) x = λ diag(mass) x``."""

    graph: Graph
    mass: Array
    potential: Array
    #: ``(nodes, pieces)``: the known vectors of eigenvalue 0.
    null: Array
    wanted: int
    #: Results are ``ceiling - λ``, if this is given.
    ceiling: float | None


def dense_pairs(backend: Backend, laplacian: Array, mass: Array, potential: Array, null: Array) -> tuple[Array, Array]:
    """Return every eigenpair, with the known null vectors first."""
    xp, root, locked = backend.xp, backend.xp.sqrt(mass)[:, None], null.shape[1]
    matrix = (laplacian + xp.diag(potential)) / root / root.T
    # Moving the known vectors below the rest keeps them apart from values that only round to zero.
    matrix -= xp.abs(matrix).max() * (null * root) @ (null * root).T
    values, vectors = backend.eigh(matrix)
    vectors = vectors / root
    vectors[:, :locked] = null
    return xp.maximum(values, 0), vectors
