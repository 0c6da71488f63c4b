"""A V-cycle: an approximate inverse of ``L + diag(potential) + shift * diag(mass)``."""

from collections.abc import Sequence

from gpuseg.backend import Array, Backend
from gpuseg.stages.spectral import blocks
from gpuseg.stages.spectral.coarsening import Level

#: Jacobi weights, over each row's absolute sum. The pair are the Chebyshev points of [0.2, 1].
ONE_SWEEP, TWO_SWEEPS = (1.6,), (1.133, 3.153)
RESIDUAL, JACOBI = 1, 2  # modes of laplacian_rows


class VCycle:
    def __init__(
        self, backend: Backend, levels: Sequence[Level], bottom: tuple[Array, Array] | None, width: int
    ) -> None:
        """``bottom`` holds every eigenpair of the last level. Without it, that level is only smoothed."""
        self.backend, self.levels, self.bottom, self.shift = backend, levels, bottom, 0.0
        self.blocks = [backend.xp.empty((3, len(level.mass), width)) for level in levels[1:]]

    def __call__(self, residual: Array, shift: float, out: Array, spare: Array) -> None:
        if not 0.5 * shift < self.shift < 2 * shift:
            self.shift = shift
            self.extra = [level.potential + shift * level.mass for level in self.levels]
            self.step = [
                1 / (level.links.outward + level.links.magnitude + extra)
                for level, extra in zip(self.levels, self.extra, strict=True)
            ]
        self._solve(0, residual, out, spare)

    def _solve(self, depth: int, target: Array, out: Array, spare: Array) -> None:
        backend, is_last = self.backend, depth == len(self.levels) - 1
        if is_last and self.bottom is not None:
            values, vectors = self.bottom
            backend.xp.matmul(vectors, vectors.T @ target / (values + self.shift)[:, None], out=out)
            return

        def run(mode: int, source: Array, result: Array, damping: float = 0.0) -> None:
            arguments = self.extra[depth], source, mode, target, self.step[depth], damping, result
            laplacian = self.levels[depth].links.laplacian
            blocks.launch_rows(backend, "laplacian_rows", laplacian, *arguments, width=out.shape[1])

        # Sweeps pass the answer between two blocks an odd number of times, so it starts in the spare one.
        sweeps = TWO_SWEEPS if depth else ONE_SWEEP
        answer, other = blocks.scale_rows(backend, self.step[depth], target, spare, sweeps[0]), out
        for damping in sweeps[1:]:
            run(JACOBI, answer, other, damping)
            answer, other = other, answer
        if not is_last:
            coarser, (coarse_target, correction, coarse_spare) = self.levels[depth + 1], self.blocks[depth]
            run(RESIDUAL, answer, other)
            blocks.multiply(backend, coarser.restriction, other, coarse_target)
            self._solve(depth + 1, coarse_target, correction, coarse_spare)
            blocks.multiply(backend, coarser.interpolation, correction, answer, add=True)
        for damping in sweeps:
            run(JACOBI, answer, other, damping)
            answer, other = other, answer
