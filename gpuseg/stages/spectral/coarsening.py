"""Smoothed aggregation: ever smaller graphs that keep a graph's smoothest vectors."""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.spectral import blocks
from gpuseg.stages.spectral.graphs import FAINTEST, Links, project, survey, with_diagonal

STRONG = 0.2  # a link's weight over the stiffness of its ends
HANDSHAKES = 3
AVERAGED_SHARE = 0.67
LEAST_AVERAGED = 0.12  # of a node's links; this bounds the entries in a row of the interpolation
STALLED = 0.9


class Level(NamedTuple):
    """The problem ``(L + diag(potential)) x = λ diag(mass) x`` at one resolution."""

    links: Links
    mass: Array
    potential: Array
    #: The CSR matrix that carries this level's vectors to the next finer one, and its transpose.
    interpolation: Any = None
    restriction: Any = None


def coarsen(backend: Backend, finest: Level, smallest: int, spared: int) -> list[Level]:
    """Return levels down to at most ``smallest`` nodes, or as far as the graph shrinks."""
    levels = [finest]
    while len(levels[-1].mass) > smallest and (coarser := _coarser(backend, levels[-1], spared)):
        levels.append(coarser)
    return levels


def _coarser(backend: Backend, level: Level, spared: int) -> Level | None:
    xp, links = backend.xp, level.links
    free = _free_to_join(backend, level, spared)
    # A node with many links is judged by its heaviest, or none of them would be strong.
    stiffness = xp.minimum(links.magnitude, 4 * links.heaviest)
    pair, pairs = _match(backend, links.laplacian, stiffness, free)
    paired = project(backend, links.laplacian, blocks.one_entry_a_row(backend, pair, pairs))
    pair_stiffness, pair_free = blocks.group_sums(backend, pair, pairs, stiffness, free.astype(np.float64))
    group, groups = _match(backend, paired, pair_stiffness, pair_free > 0)
    if groups > STALLED * len(pair):
        return None
    laplacian = project(backend, paired, blocks.one_entry_a_row(backend, group, groups))
    interpolation = blocks.one_entry_a_row(backend, group.take(pair), groups)
    # Where groups have far more neighbours than nodes had, averaging would fill the coarse matrix.
    smoothed = laplacian.nnz <= links.laplacian.nnz / 2
    if smoothed:
        interpolation = backend.sparse_product(_averaging(backend, links, free), interpolation)
    restriction = interpolation.T.tocsr()
    if smoothed:
        laplacian = project(backend, links.laplacian, interpolation, restriction)
    diagonals = blocks.as_block(backend, xp.stack([level.mass, level.potential], axis=1))
    mass, potential = blocks.multiply(backend, restriction, diagonals).T[:2].copy()
    return Level(survey(backend, with_diagonal(backend, laplacian)), mass, potential, interpolation, restriction)


def _free_to_join(backend: Backend, level: Level, spared: int) -> Array:
    """Return False for the few nodes that are most nearly cut off.

    Each is close to a low eigenvector by itself, which coarser levels would lose if it joined a neighbour.
    """
    xp, outward = backend.xp, level.links.outward
    ratio = outward / level.mass
    return ratio >= xp.minimum(xp.partition(ratio, spared)[spared], 0.5 * outward.sum() / level.mass.sum())


def _match(backend: Backend, laplacian: Any, stiffness: Array, free: Array) -> tuple[Array, int]:
    """Pair nodes that choose each other, and let the rest join a pair. Return each node's group, and their number."""
    xp, nodes = backend.xp, len(free)
    node, choice = xp.arange(nodes, dtype=np.int32), xp.empty(nodes, np.int32)
    compliance, single, leader = 1 / xp.maximum(stiffness, FAINTEST**2), free, node
    for _ in range(HANDSHAKES):
        blocks.launch_rows(backend, "choose_links", laplacian, single, single, compliance, compliance, STRONG, choice)
        mutual = (choice >= 0) & (choice.take(xp.maximum(choice, 0)) == node)
        leader = leader + mutual * xp.minimum(choice - node, 0)
        single = single & ~mutual
    # The link must be strong for the node that joins, or a faint node could tie two heavy ones together.
    arguments = single, free & ~single, compliance, xp.zeros(nodes), STRONG, choice
    blocks.launch_rows(backend, "choose_links", laplacian, *arguments)
    leader = leader.take(xp.where(choice >= 0, choice, node))
    number = xp.cumsum(leader == node, dtype=np.int32)
    return number.take(leader) - 1, int(number[-1])  # host sync: one count


def _averaging(backend: Backend, links: Links, free: Array) -> Any:
    """Return one damped Jacobi step across the strong links, as a matrix."""
    xp = backend.xp
    least, entries = xp.where(free, LEAST_AVERAGED * links.magnitude, np.inf), xp.empty(links.laplacian.nnz)
    blocks.launch_rows(backend, "averaging_entries", links.laplacian, least, AVERAGED_SHARE, entries)
    return blocks.without_zeros(backend, links.laplacian, entries)
