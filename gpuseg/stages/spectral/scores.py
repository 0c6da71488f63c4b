"""How good a partition is."""

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.spectral import blocks
from gpuseg.stages.spectral.graphs import SparseGraph, survey

SCORES = ("normalized_cut", "average_cut", "average_association", "conductance")


def segment_sums(graph: SparseGraph, segment: Array, count: int) -> Array:
    """Return three rows: the cut, volume and size of each segment, from 0 to ``count - 1``."""
    backend, xp, laplacian = graph.backend, graph.backend.xp, graph.links.laplacian
    crosses = xp.repeat(segment, xp.diff(laplacian.indptr)) != lookup(backend, segment, laplacian.indices)
    leaving = survey(backend, blocks.with_values(backend, laplacian, laplacian.data * crosses)).outward
    return blocks.group_sums(backend, segment, count, leaving, graph.degree, graph.size)


def score(backend: Backend, sums: Array, unit: float, criterion: str) -> float:
    """Return a criterion's value, given :func:`segment_sums` whose weights are in multiples of ``unit``."""
    xp, (cut, volume, size) = backend.xp, sums
    if criterion == "average_cut":
        return float((cut / size).sum()) * unit
    if criterion == "average_association":
        return float(((volume - cut) / size).sum()) * unit
    shares = cut / xp.where(volume > 0, volume, 1.0)
    return float(shares.sum() if criterion == "normalized_cut" else shares.max())
