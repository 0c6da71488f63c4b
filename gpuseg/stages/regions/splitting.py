"""More regions than a picture's edges give, by splitting the large ones along a grid."""

from collections.abc import Sequence

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.borders import region_sizes
from gpuseg.stages.regions.merge_costs import size_cost
from gpuseg.stages.regions.merger import merged_to
from gpuseg.stages.regions.pieces import connected_pieces
from gpuseg.stages.regions.region_graph import region_graph


def split_by_grid(backend: Backend, labels: Array, large: Array, sides: Sequence[float]) -> Array:
    """Split the regions that are ``large``, by label, along a grid of blocks with these sides."""
    xp, block = backend.xp, backend.xp.zeros((), np.uint8)
    for length, side in zip(labels.shape, sides, strict=True):  # blocks that touch differ in some coordinate's parity
        block = 2 * block[..., None] + backend.adopt((np.arange(length) // side % 2).astype(np.uint8))
    codes = xp.arange(len(large), dtype=np.int32 if len(large) < 2**27 else np.int64) << (labels.ndim + 1)
    codes[1:] += large[1:]
    codes = lookup(backend, codes, labels)
    return connected_pieces(backend, codes + (codes & 1) * block, 1)


def at_least(backend: Backend, labels: Array, wanted: int) -> Array:
    """Split regions if they are too few, unless there are none."""
    return _enough_pieces(backend, labels, wanted)[0] if 0 < int(labels.max()) < wanted else labels  # host sync


def _enough_pieces(backend: Backend, labels: Array, wanted: int) -> tuple[Array, Array]:
    """Return the labels of the first of a series of ever finer splits that has enough regions, and of the one before.

    Each split divides the regions that are larger than a block, along a grid that is twice as fine as the last.
    There must be ``wanted`` pixels, and fewer regions.
    """
    sizes, axes = region_sizes(backend, labels), max(sum(length > 1 for length in labels.shape), 1)
    coarsest = side = 1 << (max(labels.shape) - 1).bit_length()
    while side > 1 and int((-(-sizes[1:] // side**axes)).sum()) < wanted:  # host sync: a lower bound on their number
        side //= 2

    def split(side: int) -> Array:
        if side >= coarsest:
            return labels
        return split_by_grid(backend, labels, sizes > side**axes, (side,) * labels.ndim)

    fine = split(side)
    while int((coarse := split(2 * side)).max()) >= wanted:  # host sync: one count
        fine, side = coarse, 2 * side
    return fine, coarse


def split_to(backend: Backend, labels: Array, count: int, spacing: Sequence[float], start_label: int) -> Array:
    """Split regions into exactly ``count``. The result for a larger count lies inside that for a smaller one."""
    fine, coarse = _enough_pieces(backend, labels, count)
    groups = backend.xp.zeros(int(fine.max()) + 1, np.int32)  # host sync: one count
    groups[fine] = coarse
    graph = region_graph(backend, fine, None, labels.ndim, spacing, groups=groups)
    return merged_to(backend, fine, graph, size_cost(), count, start_label)
