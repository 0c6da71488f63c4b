"""Eigenvectors and cuts of affinity graphs, on any backend. Arguments are trusted; the doors are elsewhere.

``affinity`` is a ``backend.sparse.csr_array``: symmetric, finite and not negative, with no duplicate entries. Its
diagonal holds self-loops, which count in a node's volume. It is not modified. Call inside ``backend.active()``::

    options = spectral.cut_options(n_segments, **keywords)  # checks a user's keywords
    labels = spectral.cut(backend, affinity, n_segments, options, weights=sizes)
    values, vectors = spectral.eigenvectors(backend, affinity, 8, criterion="normalized_cut", tol=0.01)

Labels are ``int32``, from 0 in order of each segment's first node. Given ``n_segments``, which is at most the number
of nodes, there are exactly that many; a segment need not be connected. Vectors are ``(nodes, k) float64``.
"""

from gpuseg.stages.spectral.cuts import cut
from gpuseg.stages.spectral.eigen import eigenvectors
from gpuseg.stages.spectral.options import CRITERIA, METHODS, SPLITS, CutOptions, cut_options

__all__ = ["CRITERIA", "METHODS", "SPLITS", "CutOptions", "cut", "cut_options", "eigenvectors"]
