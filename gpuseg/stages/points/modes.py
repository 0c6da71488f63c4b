"""The steps of mean shift on points, with scikit-learn's rules. Every device gives the same bits."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.sources import constant
from gpuseg.stages.points.copies import distinct_points
from gpuseg.stages.points.grid import PointGrid, point_grid
from gpuseg.stages.points.neighbours import GRID_RUN, stand_ins
from gpuseg.stages.points.windows import Windows

BLOCK, KEPT = constant("prelude.cuh", "BLOCK"), constant("settle_modes.cu", "KEPT")
QUANTILE = 0.3
PILE = 0.1  # of the distinct points: how many typical points the copies of one may count as, for the estimate
MOST_PAIRS, FEWEST_QUERIES = 1 << 26, 512  # for the bandwidth's estimate
SETTLED = 1e-3  # of the bandwidth


class Modes(NamedTuple):
    centres: Array
    #: The points in each one's last window.
    counts: Array
    #: The most steps that a seed took, not counting its last.
    iterations: int


def estimate_bandwidth(backend: Backend, grid: PointGrid) -> float:
    """Return the mean radius that holds ``QUANTILE`` of the points, around all or an even spread of them."""
    grid = _without_piles(backend, grid)
    xp, (size, width) = backend.xp, grid.points.shape
    count = min(max(MOST_PAIRS // size, FEWEST_QUERIES), size)
    queries, radii = grid.points.take((2 * xp.arange(count) + 1) * size // (2 * count), axis=0), xp.empty(count)
    shared = xp.ascontiguousarray(grid.points.T), width, size, max(int(size * QUANTILE) - 1, 0)
    backend.map(
        lambda band: backend.launch("ranked_distance", BLOCK * len(radii[band]), queries[band], *shared, radii[band]),
        backend.bands(count, min(size, 1 << 14)),
    )
    return math.fsum(CPU.adopt(radii).tolist()) / count  # host sync: a number a query


def _without_piles(backend: Backend, grid: PointGrid) -> PointGrid:
    """Thin out any point with so many copies that it would fill windows by itself, and so make their radii 0."""
    xp, counts = backend.xp, distinct_points(backend, grid.points).counts
    if counts is None:
        return grid
    typical = int(counts[backend.argsort(counts)[(len(counts) - 1) // 2]])  # host sync: the median
    if (stand_in := stand_ins(backend, grid.points, typical * math.ceil(PILE * len(counts)))) is None:
        return grid
    kept = xp.flatnonzero(stand_in == xp.arange(len(stand_in)))  # host sync: one count
    return point_grid(backend, grid.points.take(kept, axis=0), grid.run)


def binned_seeds(backend: Backend, windows: Windows, side: float, least: int) -> Array:
    """Return the middles of the cubes that hold at least ``least`` points, or the points if each has its own.

    In more than four dimensions, a middle may have no point in its window. One of the cube's points takes its place.
    """
    xp, points, side = backend.xp, windows.grid.points, min(max(side, 1e-200), 1e200)
    cubes = xp.rint(points / side)
    first = stand_ins(backend, cubes, 1)
    if first is None:
        return points if least <= 1 else points[:0]
    chosen = xp.flatnonzero(xp.bincount(first) >= least)  # host sync: counts
    middles, members = cubes.take(chosen, axis=0), points.take(chosen, axis=0)
    doubtful = xp.flatnonzero(((members / side - middles) ** 2).sum(axis=1) > 0.99)  # host sync: one count
    middles *= side
    if len(doubtful):
        stranded = doubtful[windows.means(middles.take(doubtful, axis=0))[1] == 0]  # host sync: one count
        middles[stranded] = members.take(stranded, axis=0)
    return middles


def climb(backend: Backend, windows: Windows, seeds: Array, bandwidth: float, max_iter: int) -> Modes:
    """Move each seed to its window's mean until it settles. Seeds that meet go on as one; stranded ones are dropped."""
    xp, centres, found = backend.xp, seeds, []
    for iteration in range(max_iter + 1):
        if (first := stand_ins(backend, centres, 1)) is not None:
            centres = centres.take(xp.flatnonzero(first == xp.arange(len(first))), axis=0)  # host sync: one count
        means, counts = windows.means(centres)
        steps, count = xp.empty(len(means)), len(means)
        ends = xp.arange(count, dtype=np.int32)[:, None] + xp.arange(2, dtype=np.int32) * count
        backend.launch("pair_distances", count, ends, xp.concatenate([centres, means]), means.shape[1], steps)
        moves = (steps > SETTLED * bandwidth) & (counts > 0) & (iteration < max_iter)
        settled = xp.flatnonzero(~moves & (counts > 0))  # host sync: one count
        found.append((means.take(settled, axis=0), counts.take(settled)))
        centres = means.take(xp.flatnonzero(moves), axis=0)  # host sync: one count
        if not len(centres):
            break
    centres, counts = (xp.concatenate(parts) for parts in zip(*found, strict=True))
    return Modes(centres, counts, iteration)


def strongest_modes(backend: Backend, modes: Modes, bandwidth: float) -> Array:
    """Go through the modes by falling count, then coordinates, and keep each that is not near one already kept."""
    xp, (count, width) = backend.xp, modes.centres.shape
    keys = xp.concatenate([modes.centres.T[::-1], modes.counts[None].astype(np.float64)])
    ranked = modes.centres.take(xp.lexsort(keys)[::-1], axis=0)
    grid, place, state = point_grid(backend, ranked, GRID_RUN), xp.empty(count, np.int32), xp.zeros(count, np.int32)
    place[grid.order] = xp.arange(count, dtype=np.int32)
    while not state.all():  # host sync: one flag
        backend.launch("settle_modes", count, grid.points, width, *grid[1:], place, min(bandwidth, 1e150), state)
    return ranked.take(xp.flatnonzero(state == KEPT), axis=0)  # host sync: one count


def nearest_centres(backend: Backend, points: Array, centres: Array) -> tuple[Array, Array]:
    """Return the ``int32`` index of each point's nearest centre, the first of equals, and the distance to it."""
    xp, (count, width), grid = backend.xp, points.shape, point_grid(backend, centres, GRID_RUN)
    indices, distances = xp.empty(count, np.int32), xp.empty(count)

    def search(band: slice) -> None:
        given = points[band], len(centres), grid.points, width, *grid[1:]
        backend.launch("nearest_in_grid", len(indices[band]), *given, indices[band], distances[band])

    backend.map(search, backend.bands(count, min(len(centres), GRID_RUN) * width))
    return indices, distances
