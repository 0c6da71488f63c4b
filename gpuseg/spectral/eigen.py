"""A graph's best eigenvectors: dense for small graphs, and level by level with LOBPCG for large ones.

Every criterion is the lowest end of ``(D - W + diag(potential)) x = λ diag(mass) x``.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.blas import serial_blas
from gpuseg.backend.devices import CPU
from gpuseg.spectral import blocks, lobpcg
from gpuseg.spectral.coarsening import Level, coarsen
from gpuseg.spectral.graphs import Graph, Pieces, SparseGraph, apply_links, as_graph
from gpuseg.spectral.multigrid import VCycle

DENSE_NODES = 160
NODES_PER_VECTOR = 6  # with fewer, a dense solve is cheaper
GUARD_VECTORS = 2
COARSE_STEPS = 2
MOST_STEPS = 2000
ROUNDING = 1e-15  # of the largest eigenvalue
SMOOTH = 0.02  # of the mean eigenvalue; above it, a vector may hide inside the groups of a coarser level


class Problem(NamedTuple):
    graph: Graph
    mass: Array
    potential: Array
    #: ``(nodes, pieces)``: the known vectors of eigenvalue 0.
    null: Array
    wanted: int
    #: Results are ``ceiling - λ``, if this is given.
    ceiling: float | None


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
    width = blocks.block_width(k + GUARD_VECTORS)
    is_small = nodes <= max(DENSE_NODES, NODES_PER_VECTOR * width)
    need = 48 * nodes * nodes if is_small else 64 * nodes * width + 400 * nodes
    blocks.check_room(
        backend, need, f"finding {k} eigenvectors of {nodes:,} nodes", "ask for fewer, or use fewer nodes"
    )
    if criterion == "average_association":
        ceiling = float((graph.degree / mass).max())  # host sync: one number
        problem = Problem(graph, mass, xp.maximum(ceiling * mass - graph.degree, 0), xp.empty((nodes, 0)), k, ceiling)
    else:
        null = _null_vectors(backend, pieces or graph.pieces(), mass, k)
        if null.shape[1] == k:
            return np.zeros(k), fix_signs(backend, null)
        problem = Problem(graph, mass, xp.zeros(nodes), null, k, None)
    values, vectors = _solve_small(problem) if is_small else _solve_large(problem, width, tol)
    values = values[:k] if problem.ceiling is None else problem.ceiling - values[:k]
    return values, fix_signs(backend, vectors[:, :k])


def fix_signs(backend: Backend, vectors: Array) -> Array:
    """Return vectors that rise at least as far as they fall. If it is nearly a draw, their first peak is positive."""
    xp = backend.xp

    def extremes(band: slice) -> Array:
        columns = xp.ascontiguousarray(vectors[band].T)
        return xp.stack([columns.max(axis=1), -columns.min(axis=1)])

    found = xp.stack(backend.map(extremes, backend.bands(len(vectors), 4 * vectors.shape[1])))
    rise, fall = CPU.adopt(found.max(axis=0))  # host sync: two numbers a vector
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
    onward = xp.cumsum(weight[::-1])[::-1]
    own, lighter, both = weight[: count - 1], onward[1:count], onward[: count - 1]
    behind = rank[:, None] - xp.arange(count - 1)
    contrasts = (behind == 0) * xp.sqrt(lighter / both / own) - (behind > 0) * xp.sqrt(own / both / lighter)
    constant = xp.ones((pieces.number, 1)) / xp.sqrt(onward[0])
    return xp.concatenate([constant, contrasts], axis=1).take(pieces.of_node, axis=0)


def _dense_pairs(backend: Backend, laplacian: Array, mass: Array, potential: Array, null: Array) -> tuple[Array, Array]:
    """Return every eigenpair, with the known null vectors first."""
    xp, root, locked = backend.xp, backend.xp.sqrt(mass)[:, None], null.shape[1]
    matrix = (laplacian + xp.diag(potential)) / root / root.T
    # Moving the known vectors below the rest keeps them apart from values that only round to zero.
    matrix -= xp.abs(matrix).max() * (null * root) @ (null * root).T
    values, vectors = xp.linalg.eigh(matrix)
    vectors = vectors / root
    vectors[:, :locked] = null
    return xp.maximum(values, 0), vectors


def _solve_small(problem: Problem) -> tuple[np.ndarray, Array]:
    graph, mass, potential, null, wanted, _ = problem
    backend, xp, locked = graph.backend, graph.backend.xp, null.shape[1]
    laplacian = graph.dense_laplacian()
    values, vectors = (part[..., :wanted] for part in _dense_pairs(backend, laplacian, mass, potential, null))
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


def _solve_large(problem: Problem, width: int, tol: float) -> tuple[np.ndarray, Array]:
    graph, mass, potential, null, wanted, ceiling = problem
    backend, xp, locked = graph.backend, graph.backend.xp, null.shape[1]
    diagonal = graph.outward + potential
    largest, mean = CPU.adopt(xp.stack([(diagonal / mass).max(), diagonal.sum() / mass.sum()]))  # host sync
    floor, smallest = ROUNDING * (largest or 1.0), max(DENSE_NODES, NODES_PER_VECTOR * width)
    levels, bottom, nulls = [], None, [null]
    if isinstance(graph, SparseGraph):
        levels = coarsen(backend, Level(graph.links, mass, potential), smallest, spared=2 * width)
    if levels and len(levels[-1].mass) <= smallest:
        for finer, level in zip(levels, levels[1:], strict=False):
            weighted = blocks.as_block(backend, nulls[-1] * finer.mass[:, None]) if locked else None
            coarse = blocks.multiply(backend, level.restriction, weighted) if locked else xp.empty((len(level.mass), 0))
            nulls.append(coarse[:, :locked] / level.mass[:, None])
        last = levels[-1]
        bottom = _dense_pairs(backend, last.links.laplacian.toarray(), last.mass, last.potential, nulls[-1])

    def jacobi(residual: Array, shift: float, out: Array, spare: Array) -> None:
        blocks.scale_rows(backend, 1 / (diagonal + shift * mass), residual, out)

    def pencil(depth: int) -> lobpcg.Pencil:
        def apply(block: Array, out: Array) -> Array:
            if depth:
                return apply_links(backend, levels[depth].links, block, levels[depth].potential, out)
            return graph.apply(block, potential, out)

        precondition = VCycle(backend, levels[depth:], bottom, width) if levels else jacobi
        return lobpcg.Pencil(apply, levels[depth].mass if depth else mass, precondition, locked, wanted, floor)

    values, vectors, is_smooth = np.zeros(width), None, False
    if bottom is not None and ceiling is None and len(levels[-1].mass) >= width:
        values, vectors = CPU.adopt(bottom[0][:width]), xp.ascontiguousarray(bottom[1][:, :width])  # host sync
        for depth in range(len(levels) - 2, -1, -1):
            vectors = blocks.multiply(backend, levels[depth + 1].interpolation, vectors)
            if depth:
                *_, last_step = islice(lobpcg.iterate(backend, pencil(depth), vectors, values), COARSE_STEPS)
                values = last_step.values
        is_smooth = values[wanted - 1] < SMOOTH * mean
    if not is_smooth:
        noise = backend.adopt(np.random.default_rng(0).standard_normal((len(mass), width)))
        noise /= xp.sqrt(len(mass) * xp.maximum(mass, 1e-6 * mass.mean()))[:, None]
        vectors = noise if vectors is None else vectors + 0.3 * noise
        values = np.full(width, mean / 8) if not values.any() else values
    assert vectors is not None
    vectors[:, :locked] = null
    steps = lobpcg.iterate(backend, pencil(0), vectors, values)
    return _converge(problem, steps, tol, floor, is_smooth, None if bottom is not None else largest), vectors


def _converge(
    problem: Problem, steps: Iterator[lobpcg.Step], tol: float, floor: float, is_smooth: bool, largest: float | None
) -> np.ndarray:
    """Take steps until the values have settled and their residuals agree that they are right.

    ``largest`` is given where the preconditioner is no inverse: the largest ratio of the diagonal to the mass.
    """
    wanted, before, earlier_change = slice(problem.null.shape[1], problem.wanted), None, None
    error = np.full(1, np.inf)
    for step in islice(steps, MOST_STEPS):
        values = step.values[wanted]
        if before is not None:
            scale = values if problem.ceiling is None else np.minimum(values, np.abs(problem.ceiling - values))
            allowed = np.maximum(tol * scale, floor)
            # Temple's bound: the residual squared over the gap to the unseen values, and at worst the residual.
            beyond = step.values[-1]
            squared = step.residuals[wanted] * ((beyond if largest is None else 2 * largest) + step.shift)
            bound = squared / np.maximum(np.maximum(beyond - values, np.sqrt(squared)), floor)
            # Changes that shrink at a steady rate have a known sum still to come.
            change = np.abs(before - values) / allowed
            rate = 0.5 if earlier_change is None else min(change.max() / max(earlier_change, 1e-300), 0.99)
            to_come = change * max(rate / (1 - rate), 1 / 3)
            error = np.maximum(2 * to_come, bound / allowed * (0.25 if is_smooth else 10))
            if error.max() <= 1:
                return step.values
            earlier_change = change.max()
        before = values
    raise RuntimeError(
        f"the eigenvalues did not reach tol={tol:g} in {MOST_STEPS} iterations, and may be off by "
        f"{tol * error.max():.1g}; raise tol, or narrow the range of the affinities"
    )
