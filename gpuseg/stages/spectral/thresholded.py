"""The complete graph whose affinity is 1 between alike features and faint between all others.

It is kept as bits. A product with it looks up sums over eight nodes at a time, in full precision.
"""

from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.spectral import blocks
from gpuseg.stages.spectral.graphs import Graph, Pieces

PANEL = 448  # the side of a square of cosines, which stays in a core's own cache
#: Which of eight nodes each byte names.
SUBSETS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float64)


def alike(backend: Backend, directions: Array, tau: float) -> Array:
    """Return True where the product of two unit rows exceeds ``tau``. Each pair is compared once."""
    xp, nodes = backend.xp, len(directions)
    side = max(PANEL, backend.bands(nodes, 4 * nodes)[0].stop)
    strips, links = [slice(start, start + side) for start in range(0, nodes, side)], xp.empty((nodes, nodes), bool)

    def fill(square: tuple[slice, slice]) -> None:
        rows, columns = square
        above = directions[rows] @ directions[columns].T > tau
        if rows == columns:
            links[rows, rows] = above & above.T
        else:
            links[rows, columns], links[columns, rows] = above, above.T

    backend.map(fill, [(rows, columns) for index, rows in enumerate(strips) for columns in strips[index:]])
    return links


class ThresholdedGraph(Graph):
    def __init__(self, backend: Backend, links: Array, faint: float) -> None:
        xp, nodes = backend.xp, len(links)
        self.backend, self.links, self.faint = backend, links, faint
        padded = links if nodes % 8 == 0 else xp.pad(links, ((0, 0), (0, -nodes % 8)))
        self.bits = xp.ascontiguousarray(xp.packbits(padded).reshape(nodes, -1).T)
        node = xp.arange(nodes)  # a self-loop would be added and taken away again, and swamp the faint links
        self.bits[node // 8, node] &= ~(128 >> node % 8).astype(np.uint8)
        self.subsets, self.size = backend.adopt((1 - faint) * SUBSETS), xp.ones(nodes)
        self.loops = xp.where(xp.diagonal(links), 1.0, faint)
        self.outward = self._weigh(xp.ones((nodes, blocks.LANES)), xp.empty((nodes, blocks.LANES)))[:, 0] - faint

    def _weigh(self, block: Array, out: Array) -> Array:
        """Write and return ``W @ block``, with every self-loop faint."""
        backend, (groups, nodes), width = self.backend, self.bits.shape, block.shape[1]
        padded = backend.xp.zeros((8 * groups, width))
        padded[:nodes] = block
        sums = backend.xp.ascontiguousarray(self.subsets @ padded.reshape(groups, 8, width))

        def add_up(band: slice) -> None:
            backend.launch("sum_subsets", out[band].size, band.start, width, groups, nodes, self.bits, sums, out)

        backend.map(add_up, backend.bands(nodes, groups))
        out += self.faint * (self.size @ block)
        return out

    def apply(self, block: Array, extra: Array, out: Array) -> Array:
        own = self.outward + self.faint + extra
        return self.backend.xp.subtract(own[:, None] * block, self._weigh(block, out), out=out)

    def dense_laplacian(self) -> Array:
        xp = self.backend.xp
        laplacian = xp.where(self.links, -1.0, -self.faint)
        xp.fill_diagonal(laplacian, self.outward)
        return laplacian

    def subgraph(self, nodes: Array) -> Graph:
        return ThresholdedGraph(self.backend, self.links.take(nodes, axis=0).take(nodes, axis=1), self.faint)

    def laplacian_between(self, group: Array, count: int) -> Any:
        backend, xp = self.backend, self.backend.xp
        members = blocks.as_block(backend, group[:, None] == xp.arange(count))
        between = (members.T @ self._weigh(members, xp.empty_like(members)))[:count, :count]
        return backend.sparse.csr_array(xp.diag(between.sum(axis=1)) - between)

    def pieces(self) -> Pieces:
        return Pieces(self.backend.xp.zeros(len(self), np.int32), 1)
