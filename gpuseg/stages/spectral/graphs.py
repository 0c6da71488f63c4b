"""What the solver and the cuts ask of a graph, and the sparse kind of graph."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.forest import find_regions, singletons
from gpuseg.stages.spectral import blocks

FAINTEST = 1e-150  # beside the heaviest entry; fainter ones count as absent, so that reciprocals stay finite


class Pieces(NamedTuple):
    #: Each node's connected piece, from 0 in order of their first nodes.
    of_node: Array
    number: int


class Graph(ABC):
    """Affinities W with degrees D, both in multiples of ``unit``."""

    backend: Backend
    #: The weight of each node's links to other nodes.
    outward: Array
    #: The weight of each node's link to itself.
    loops: Array
    #: How many of the caller's nodes each node stands for.
    size: Array
    unit: float = 1.0

    def __len__(self) -> int:
        return len(self.outward)

    @cached_property
    def degree(self) -> Array:
        return self.outward + self.loops

    def mass(self, criterion: str) -> Array:
        """Return what each node adds to a criterion's denominators. A node with no volume gets the least there is."""
        if criterion != "normalized_cut":
            return self.size
        xp, has_volume = self.backend.xp, self.degree > 0
        if bool(has_volume.all()):  # host sync: one flag
            return self.degree
        least = xp.where(has_volume, self.degree, np.inf).min()
        return xp.where(has_volume, self.degree, xp.where(least < np.inf, least, 1.0))

    @abstractmethod
    def apply(self, block: Array, extra: Array, out: Array) -> Array:
        """Write and return ``(D - W + diag(extra)) @ block``."""

    @abstractmethod
    def dense_laplacian(self) -> Array:
        """Return ``D - W`` as a new array."""

    @abstractmethod
    def subgraph(self, nodes: Array) -> "Graph":
        """Return the graph among some nodes, which are in rising order."""

    @abstractmethod
    def laplacian_between(self, group: Array, count: int) -> Any:
        """Return the CSR Laplacian of the graph whose nodes are groups of this one's."""

    @abstractmethod
    def pieces(self) -> Pieces:
        """Return the connected pieces."""

    def condensed(self, group: Array, count: int) -> "SparseGraph":
        """Return the graph of groups, on which every cut has the value that it has on this one."""
        links = survey(self.backend, with_diagonal(self.backend, self.laplacian_between(group, count)))
        volume, size = blocks.group_sums(self.backend, group, count, self.degree, self.size)
        return SparseGraph(self.backend, links, self.backend.xp.maximum(volume - links.outward, 0), size, self.unit)


class Links(NamedTuple):
    """A CSR Laplacian, and for each node the sum, absolute sum and maximum of its links' weights."""

    laplacian: Any
    outward: Array
    magnitude: Array
    heaviest: Array


def with_diagonal(backend: Backend, matrix: Any) -> Any:
    """Return a matrix with these off-diagonal entries and a place for each diagonal one, for :func:`survey` to fill."""
    xp, nodes = backend.xp, matrix.shape[0]
    return matrix + blocks.one_entry_a_row(backend, xp.arange(nodes), nodes, xp.full(nodes, 1e300))


def survey(backend: Backend, laplacian: Any) -> Links:
    """Sum up a Laplacian's links, and set its diagonal from them, in place, free of any cancellation."""
    sums = [backend.xp.empty(laplacian.shape[0]) for _ in range(3)]
    blocks.launch_rows(backend, "survey_links", laplacian, *sums)
    return Links(laplacian, *sums)


def apply_links(backend: Backend, links: Links, block: Array, extra: Array, out: Array) -> Array:
    arguments = extra, block, 0, block, extra, 0.0, out
    blocks.launch_rows(backend, "laplacian_rows", links.laplacian, *arguments, width=block.shape[1])
    return out


def project(backend: Backend, laplacian: Any, interpolation: Any, restriction: Any = None) -> Any:
    """Return the Galerkin product Pᵀ L P."""
    restriction = interpolation.T.tocsr() if restriction is None else restriction
    return backend.sparse_product(restriction, backend.sparse_product(laplacian, interpolation))


class SparseGraph(Graph):
    def __init__(self, backend: Backend, links: Links, loops: Array, size: Array, unit: float) -> None:
        self.backend, self.links, self.outward = backend, links, links.outward
        self.loops, self.size, self.unit = loops, size, unit

    def apply(self, block: Array, extra: Array, out: Array) -> Array:
        return apply_links(self.backend, self.links, block, extra, out)

    def dense_laplacian(self) -> Array:
        return self.links.laplacian.toarray()

    def subgraph(self, nodes: Array) -> Graph:
        links = survey(self.backend, blocks.submatrix(self.backend, self.links.laplacian, nodes))
        return SparseGraph(self.backend, links, self.loops.take(nodes), self.size.take(nodes), self.unit)

    def laplacian_between(self, group: Array, count: int) -> Any:
        return project(self.backend, self.links.laplacian, blocks.one_entry_a_row(self.backend, group, count))

    def pieces(self) -> Pieces:
        backend, matrix, nodes = self.backend, self.links.laplacian, len(self)
        forest = singletons(backend, backend.xp.ones(nodes, np.int32))
        pattern = (part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices))
        backend.launch("join_linked", nodes, *pattern, matrix.data, forest.parent)
        if not forest.parent.any():  # host sync: one flag
            return Pieces(forest.parent, 1)
        regions = find_regions(backend, forest, backend.xp.arange(nodes, dtype=np.int32))
        if len(regions.roots) == 1:
            return Pieces(regions.of_node - 1, 1)
        return Pieces(*blocks.in_order_of_appearance(backend, regions.of_node - 1, len(regions.roots)))


def as_graph(backend: Backend, affinity: Any) -> Graph:
    return affinity if isinstance(affinity, Graph) else sparse_graph(backend, affinity)


def unit_of(affinity: Any) -> float:
    """Return a CSR matrix's heaviest entry, or 1 if none has any weight."""
    return (float(affinity.data.max()) if affinity.nnz else 0.0) or 1.0  # host sync: one number


def sparse_graph(backend: Backend, affinity: Any) -> SparseGraph:
    """Return the graph of a CSR affinity matrix, which is left as it is."""
    xp, unit = backend.xp, unit_of(affinity)
    values = affinity.data.astype(np.float64, copy=False) / -unit
    values *= values < -FAINTEST
    negated = blocks.without_zeros(backend, affinity, values)
    links = survey(backend, with_diagonal(backend, negated))
    return SparseGraph(backend, links, xp.abs(negated.diagonal()), xp.ones(affinity.shape[0]), unit)
