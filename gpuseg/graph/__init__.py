"""Segmentations, cuts and eigenvectors of graphs.

An *affinity* is a square matrix W of similarities: symmetric, finite and not negative. Its diagonal holds self-loops,
and D is the diagonal matrix of its row sums. It may be a sparse matrix of SciPy, cupyx or PyTorch, or a dense array or
tensor, and is not modified. Results are dense arrays of the same library, on the same device. ``device`` is as in
:mod:`gpuseg`.
"""

from gpuseg.graph.cuts import cheeger_bounds, cut_value, normalized_cut
from gpuseg.graph.eigen import eigenvectors, nystrom
from gpuseg.graph.merging import felzenszwalb
from gpuseg.graph.pixels import pixel_affinity
from gpuseg.graph.relocalisation import QMatrix, scott_longuet_higgins

__all__ = [
    "QMatrix",
    "cheeger_bounds",
    "cut_value",
    "eigenvectors",
    "felzenszwalb",
    "normalized_cut",
    "nystrom",
    "pixel_affinity",
    "scott_longuet_higgins",
]
