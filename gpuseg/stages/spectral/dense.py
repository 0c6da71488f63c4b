"""The kind of graph in which most nodes are linked, kept as a full matrix."""

from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.spectral import blocks
from gpuseg.stages.spectral.graphs import Graph, Pieces, sparse_graph

NEGLIGIBLE = 1e-14  # beside the heaviest link of each of its two nodes
SPARSE_SHARE = 1 / 4  # with no more of the entries than this, multigrid repays a sparse matrix


def graph_of_matrix(backend: Backend, weights: Array) -> Graph:
    """Return the better kind of graph for symmetric weights, each 0 or from ``FAINTEST`` to 1, with a zero diagonal."""
    xp, nodes = backend.xp, len(weights)
    least, bands = NEGLIGIBLE * weights.max(axis=1), backend.bands(nodes, 2 * nodes)

    def matters(band: slice) -> Array:
        return (weights[band] > least[band, None]) | (weights[band] > least)

    if int(sum(backend.map(lambda band: xp.count_nonzero(matters(band)), bands))) > SPARSE_SHARE * nodes**2:
        return DenseGraph(backend, weights)
    places = xp.concatenate(backend.map(lambda band: xp.flatnonzero(matters(band)) + band.start * nodes, bands))
    starts = xp.searchsorted(places, xp.arange(nodes + 1) * nodes).astype(np.int32)
    arrays = weights.take(places), (places % nodes).astype(np.int32), starts
    matrix = backend.sparse.csr_array(arrays, shape=(nodes, nodes))
    return sparse_graph(backend, matrix + matrix.T.tocsr())  # rounding may have kept a link in one direction only


class DenseGraph(Graph):
    def __init__(self, backend: Backend, weights: Array) -> None:
        self.backend, self.weights, self.outward = backend, weights, weights.sum(axis=1)
        self.loops, self.size = backend.xp.zeros(len(weights)), backend.xp.ones(len(weights))

    def apply(self, block: Array, extra: Array, out: Array) -> Array:
        def fill(band: slice) -> None:
            out[band] = (self.outward[band] + extra[band])[:, None] * block[band] - self.weights[band] @ block

        self.backend.map(fill, self.backend.bands(len(self), len(self)))
        return out

    def dense_laplacian(self) -> Array:
        return self.backend.xp.diag(self.outward) - self.weights

    def subgraph(self, nodes: Array) -> Graph:
        return graph_of_matrix(self.backend, self.weights[nodes[:, None], nodes])

    def laplacian_between(self, group: Array, count: int) -> Any:
        backend, xp = self.backend, self.backend.xp
        members = (group[:, None] == xp.arange(count)).astype(np.float64)
        between = members.T @ (self.weights @ members)
        return backend.sparse.csr_array(xp.diag(between.sum(axis=1)) - between)

    def pieces(self) -> Pieces:
        """Spread out from one node after another. So many links leave few pieces, and short paths."""
        backend, xp = self.backend, self.backend.xp
        first, unseen = xp.arange(len(self), dtype=np.int32), self.outward > 0
        while len(front := xp.flatnonzero(unseen)[:1]):  # host sync: one count
            start = front
            while len(front):
                first[front], unseen[front] = start, False
                reached = xp.zeros(len(self), bool)
                for band in backend.bands(len(front), len(self)):
                    if unseen.any():  # host sync: one flag
                        reached |= self.weights.take(front[band], axis=0).any(axis=0)
                front = xp.flatnonzero(reached & unseen)  # host sync: one count
        return Pieces(*blocks.in_order_of_appearance(backend, first, len(self)))
