"""The eigensolver for large graphs: solve the coarsest level densely, then improve the vectors on each finer one."""

from collections import deque
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.stages.spectral import blocks, inverse_iteration, lobpcg
from gpuseg.stages.spectral.coarsening import Level, coarsen
from gpuseg.stages.spectral.graphs import SparseGraph, apply_links
from gpuseg.stages.spectral.multigrid import VCycle
from gpuseg.stages.spectral.problem import Problem, dense_pairs

DENSE_NODES = 160
NODES_PER_VECTOR = 5  # with fewer, a dense solve is cheaper
GUARD_VECTORS = 2
MOST_STEPS = 2000
CHEAP_STEPS = 10  # of inverse iteration on a wide block; if that is not enough, LOBPCG converges faster
HIDDEN_TOL = 1e-3  # inverse iteration draws a hidden vector out of noise slowly, so it must not stop early
STEPS_FROM_NOISE = 4  # on a coarse level
STANDSTILL = 20  # steps
ROUNDING = 1e-15  # of the largest eigenvalue
UNLOCKED_ROUNDING = 1e-13  # the same, where a value of 0 is not known beforehand and must be found
RESIDUAL_ROUNDING = 3e-13  # the same, for the length of a residual
SMOOTH = 0.02  # of the mean eigenvalue; above it, a vector may hide inside the groups of a coarser level
CAUTION = 3  # the last step moves no value by more than the tolerance over this
OVERTAKING = 1.3  # a vector within this factor of the last wanted value may overtake it on the finest level
#: An interpolation with fewer entries a row, as where nodes have many links, can double a smooth vector's value.
ROUGH_ENTRIES, ROUGH_OVERTAKING = 1.6, 2.2


def widest_block(wanted: int) -> int:
    return blocks.block_width(wanted + wanted // 2 + 3 * GUARD_VECTORS)


def dense_nodes(wanted: int) -> int:
    """Return the most nodes for which a dense solve is the better one."""
    return max(DENSE_NODES, NODES_PER_VECTOR * widest_block(wanted))


class Ladder:
    """A problem at every resolution. A graph that is not sparse has only its own."""

    def __init__(self, problem: Problem) -> None:
        graph, mass, potential, null, wanted, _ = self.problem = problem
        backend, xp, locked = graph.backend, graph.backend.xp, null.shape[1]
        self.diagonal = graph.outward + potential
        ratios = xp.stack([(self.diagonal / mass).max(), self.diagonal.sum() / mass.sum()])
        self.largest, self.mean = CPU.adopt(ratios).tolist()  # host sync: two numbers
        self.floor = (ROUNDING if problem.ceiling is None else UNLOCKED_ROUNDING) * (self.largest or 1.0)
        self.levels: list[Level] = []
        #: Every eigenpair of the last level, if that is small.
        self.bottom: tuple[Array, Array] | None = None
        if isinstance(graph, SparseGraph):
            finest = Level(graph.links, mass, potential)
            self.levels = coarsen(backend, finest, dense_nodes(wanted), spared=2 * widest_block(wanted))
        if self.levels and len((last := self.levels[-1]).mass) <= dense_nodes(wanted):
            for finer, level in pairwise(self.levels if locked else []):
                weighted = blocks.as_block(backend, null * finer.mass[:, None])
                null = blocks.multiply(backend, level.restriction, weighted)[:, :locked] / level.mass[:, None]
            laplacian = last.links.laplacian.toarray()
            self.bottom = dense_pairs(backend, laplacian, last.mass, last.potential, null[: len(last.mass)])

    @property
    def gives_a_start(self) -> bool:
        """A potential gathers vectors on a few nodes, which coarse levels do not see."""
        if self.bottom is None or self.problem.ceiling is not None:
            return False
        widest = widest_block(self.problem.wanted)
        return len(self.levels[-1].mass) >= widest or widest > blocks.WIDE  # noise fills up a wide block

    def starts_cheaply(self, vectors: Array) -> bool:
        return self.gives_a_start and vectors.shape[1] > blocks.WIDE

    def steps(self, depth: int, vectors: Array, values: np.ndarray) -> Iterator[lobpcg.Step]:
        """Improve one level's vectors in place."""
        graph, mass, potential, null, wanted, _ = self.problem
        backend, levels = graph.backend, self.levels[depth:]

        def apply(block: Array, out: Array) -> None:
            if depth:
                apply_links(backend, levels[0].links, block, levels[0].potential, out)
            else:
                graph.apply(block, potential, out)

        def jacobi(residual: Array, shift: float, out: Array, spare: Array) -> None:
            blocks.scale_rows(backend, 1 / (self.diagonal + shift * mass), residual, out)

        precondition = VCycle(backend, levels, self.bottom, vectors.shape[1]) if levels else jacobi
        rounding = self.floor, RESIDUAL_ROUNDING**2 * self.largest
        pencil = lobpcg.Pencil(apply, levels[0].mass if depth else mass, precondition, null.shape[1], wanted, *rounding)
        if self.starts_cheaply(vectors):
            for step in islice(inverse_iteration.iterate(backend, pencil, vectors, values), CHEAP_STEPS):
                values = step.values
                yield step
        yield from lobpcg.iterate(backend, pencil, vectors, values)


def solve(problem: Problem, tol: float) -> tuple[np.ndarray, Array]:
    """Return at least the wanted values, on the host, and their vectors."""
    backend, mass = problem.graph.backend, problem.mass
    ladder = Ladder(problem)
    values, vectors, is_trusted = _start(ladder)
    if not is_trusted:  # noise has a part of every eigenvector, so none can stay hidden
        vectors += 0.3 * _noise(backend, mass, vectors.shape[1])
        tol = min(tol, HIDDEN_TOL) if ladder.starts_cheaply(vectors) else tol
    vectors[:, : problem.null.shape[1]] = problem.null
    return _converge(ladder, ladder.steps(0, vectors, values), tol, is_trusted), vectors


def _noise(backend: Backend, mass: Array, width: int) -> Array:
    """Return random vectors of about unit length."""
    xp, noise = backend.xp, backend.adopt(np.random.default_rng(0).standard_normal((len(mass), width)))
    return noise / xp.sqrt(len(mass) * xp.maximum(mass, 1e-6 * mass.mean()))[:, None]


def _start(ladder: Ladder) -> tuple[np.ndarray, Array, bool]:
    """Return first values and vectors for the finest level, and whether they can be trusted to miss no eigenvector."""
    problem, levels = ladder.problem, ladder.levels
    backend, xp, wanted = problem.graph.backend, problem.graph.backend.xp, problem.wanted
    width, widest = blocks.block_width(wanted + GUARD_VECTORS), widest_block(wanted)
    if ladder.bottom is None or not ladder.gives_a_start:
        return np.full(width, ladder.mean / 8), xp.zeros((len(problem.mass), width)), False
    missing = max(widest - len(levels[-1].mass), 0)
    values = np.pad(CPU.adopt(ladder.bottom[0][:widest]), (0, missing), "edge")  # host sync: the values
    vectors = xp.zeros((len(levels[-1].mass), widest))
    vectors[:, : widest - missing] = ladder.bottom[1][:, :widest]
    for depth in range(len(levels) - 2, 0, -1):
        vectors, steps = blocks.multiply(backend, levels[depth + 1].interpolation, vectors), 1
        if missing and depth == len(levels) - 2:
            vectors[:, -missing:], steps = _noise(backend, levels[depth].mass, missing), STEPS_FROM_NOISE
        *_, (values, _, _) = islice(ladder.steps(depth, vectors, values), steps)
    last, is_rough = values[wanted - 1], levels[1].interpolation.nnz < ROUGH_ENTRIES * len(problem.mass)
    reach = (ROUGH_OVERTAKING if is_rough else OVERTAKING) * last
    rivals = int(np.count_nonzero(values < reach)) if last > ladder.floor else wanted
    width = max(width, blocks.block_width(rivals))
    vectors = blocks.multiply(backend, levels[1].interpolation, xp.ascontiguousarray(vectors[:, :width]))
    return values[:width], vectors, not missing and rivals < widest and last < SMOOTH * ladder.mean


def _converge(ladder: Ladder, steps: Iterator[lobpcg.Step], tol: float, is_trusted: bool) -> np.ndarray:
    """Take steps until the values have settled, and their residuals agree that they are right."""
    problem = ladder.problem
    wanted = slice(problem.null.shape[1], problem.wanted)
    before, earlier_change, error = next(steps).values[wanted], None, np.inf
    past = deque([np.full_like(before, np.inf)], STANDSTILL)
    for step in islice(steps, MOST_STEPS):
        values = scale = step.values[wanted]
        if problem.ceiling is not None:
            results = np.abs(problem.ceiling - values)
            scale = np.minimum(values, np.maximum(results, 0.01 * results[0]))
        allowed = np.maximum(tol * scale, ladder.floor)
        # Temple's bound: the residual squared over the gap to the values beyond the block, and at worst the residual.
        beyond = step.values[-1]
        squared = step.residuals[wanted] * ((2 * ladder.largest if ladder.bottom is None else beyond) + step.shift)
        bound = squared / np.maximum(np.maximum(beyond - values, np.sqrt(squared)), ladder.floor)
        # Changes that shrink at a steady rate have a known sum still to come.
        change = (np.abs(before - values) / allowed).max()
        rate = min(change / earlier_change, 0.99) if earlier_change else 0.5
        error = max(
            CAUTION * change * max(rate / (1 - rate), 1), (bound / allowed).max() * (0.25 if is_trusted else 10)
        )
        # A repeated value leaves no gap, so that bound can stay high when no step can gain more than rounding.
        if error <= 1 or max(np.abs(past[0] - values).max(), step.residuals[wanted].max()) < ladder.floor:
            return step.values
        past.append(values)
        before, earlier_change = values, change
    raise RuntimeError(
        f"the eigenvalues did not reach tol={tol:g} in {MOST_STEPS} iterations, and may be off by "
        f"{tol * error:.1g}; raise tol, or narrow the range of the affinities"
    )
