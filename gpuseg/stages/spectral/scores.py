"""How good a partition is."""

from gpuseg.backend import Array
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.spectral import blocks
from gpuseg.stages.spectral.graphs import SparseGraph, survey

SCORES = ("normalized_cut", "average_cut", "average_association", "conductance")


def score(graph: SparseGraph, segment: Array, count: int, criterion: str) -> float:
    """Return a criterion's value for segments numbered from 0 to ``count - 1``."""
    backend, xp, laplacian = graph.backend, graph.backend.xp, graph.links.laplacian
    crosses = xp.repeat(segment, xp.diff(laplacian.indptr)) != lookup(backend, segment, laplacian.indices)
    leaving = survey(backend, blocks.with_values(backend, laplacian, laplacian.data * crosses)).outward
    cut, volume, size = blocks.group_sums(backend, segment, count, leaving, graph.degree, graph.size)
    if criterion == "average_cut":
        return float((cut / size).sum()) * graph.unit
    if criterion == "average_association":
        return float(((volume - cut) / size).sum()) * graph.unit
    shares = cut / xp.where(volume > 0, volume, 1.0)
    return float(shares.sum() if criterion == "normalized_cut" else shares.max())
