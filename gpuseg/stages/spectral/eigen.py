"""A graph's best eigenvectors: dense for small graphs, and level by level with LOBPCG for large ones."""

from functools import reduce
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.blas import serial_blas
from gpuseg.backend.devices import CPU
from gpuseg.backend.room import check_room
from gpuseg.stages.spectral import blocks, multilevel
from gpuseg.stages.spectral.graphs import Graph, Pieces, as_graph
from gpuseg.stages.spectral.problem import Problem, dense_pairs


def eigenvectors(
    backend: Backend, affinity: Any, k: int, *, criterion: str = "normalized_cut", tol: float = 0.01
) -> tuple[Array, Array]:
    """Return ``k`` values and ``(nodes, k)`` vectors, best first. See :func:`gpuseg.graph.eigenvectors`."""
    graph = as_graph(backend, affinity)
    with serial_blas():
        values, vectors = solve(graph, k, criterion, tol)
    if criterion == "normalized_cut":
        vectors /= graph.unit**0.5
        return backend.adopt(values), vectors
    return backend.adopt(values * graph.unit), vectors


def solve(graph: Graph, k: int, criterion: str, tol: float, pieces: Pieces | None = None) -> tuple[np.ndarray, Array]:
    """Return values on the host and vectors on the device, in the graph's own unit."""
    backend, xp, nodes, mass = graph.backend, graph.backend.xp, len(graph), graph.mass(criterion)
    is_small = nodes <= multilevel.dense_nodes(k)
    need = 48 * nodes * nodes if is_small else nodes * (64 * multilevel.widest_block(k) + 400)
    check_room(backend, need, f"finding {k} eigenvectors of {nodes:,} nodes", "ask for fewer, or use fewer nodes")
    if criterion == "average_association":
        ceiling = float((graph.degree / mass).max())  # host sync: one number
        problem = Problem(graph, mass, xp.maximum(ceiling * mass - graph.degree, 0), xp.empty((nodes, 0)), k, ceiling)
    else:
        null = _null_vectors(backend, pieces or graph.pieces(), mass, k)
        if null.shape[1] == k:
            return np.zeros(k), fix_signs(backend, null)
        problem = Problem(graph, mass, xp.zeros(nodes), null, k, None)
    values, vectors = _solve_small(problem) if is_small else multilevel.solve(problem, tol)
    values = values[:k] if problem.ceiling is None else problem.ceiling - values[:k]
    return values, fix_signs(backend, vectors[:, :k])


def fix_signs(backend: Backend, vectors: Array) -> Array:
    """Return vectors that rise at least as far as they fall. If it is nearly a draw, their first peak is positive."""
    xp = backend.xp

    def extremes(band: slice) -> Array:
        columns = xp.ascontiguousarray(vectors[band].T)
        return xp.concatenate([columns.max(axis=1), -columns.min(axis=1)])

    found = reduce(xp.maximum, backend.map(extremes, backend.bands(len(vectors), 4 * vectors.shape[1])))
    rise, fall = CPU.adopt(found).reshape(2, -1)  # host sync: two numbers a vector
    signs = np.where(rise >= fall, 1.0, -1.0)
    for index in np.flatnonzero(np.abs(rise - fall) < 0.01 * np.maximum(rise, fall)).tolist():
        vector = vectors[:, index]
        signs[index] = np.sign(float(vector[xp.argmax(xp.abs(vector) > 0.9 * rise[index])]))  # host sync: one number
    return vectors * backend.adopt(signs)


def _null_vectors(backend: Backend, pieces: Pieces, mass: Array, k: int) -> Array:
    """Return the constant vector, then vectors that set each piece against all lighter ones: at most ``k`` in all."""
    xp = backend.xp
    if pieces.number == 1:
        return xp.ones((len(mass), 1)) / xp.sqrt(mass.sum())
    weight = blocks.group_sums(backend, pieces.of_node, pieces.number, mass)[0]
    order, count = backend.argsort(weight.max() - weight), min(k, pieces.number)
    rank, weight = backend.argsort(order), weight.take(order)
    # Host sync: a running sum of floats on a GPU does not repeat exactly.
    onward = backend.adopt(np.cumsum(CPU.adopt(weight)[::-1])[::-1][:count].copy())
    own, lighter, both = weight[: count - 1], onward[1:count], onward[: count - 1]
    behind = rank[:, None] - xp.arange(count - 1)
    contrasts = (behind == 0) * xp.sqrt(lighter / both / own) - (behind > 0) * xp.sqrt(own / both / lighter)
    constant = xp.ones((pieces.number, 1)) / xp.sqrt(onward[0])
    return xp.concatenate([constant, contrasts], axis=1).take(pieces.of_node, axis=0)


def _solve_small(problem: Problem) -> tuple[np.ndarray, Array]:
    graph, mass, potential, null, wanted, _ = problem
    backend, xp, locked = graph.backend, graph.backend.xp, null.shape[1]
    laplacian = graph.dense_laplacian()
    values, vectors = (part[..., :wanted] for part in dense_pairs(backend, laplacian, mass, potential, null))
    faint = mass < 1e-20 * mass.max()
    if bool(faint.any()):  # host sync: one flag
        # Dividing by the root of so small a mass magnifies rounding, so these entries follow from their neighbours'.
        noisy = faint[:, None] & (xp.abs(vectors) * xp.sqrt(mass)[:, None] < 1e-10) & (xp.arange(wanted) >= locked)
        weights = xp.diag(xp.diagonal(laplacian)) - laplacian
        pivot = xp.maximum(graph.outward[:, None] - mass[:, None] * values, mass[:, None] / 10)
        vectors = xp.where(noisy, 0.0, vectors)
        for _ in range(20):
            vectors = xp.where(noisy, weights @ vectors / pivot, vectors)
    return CPU.adopt(values), vectors  # host sync: the values
