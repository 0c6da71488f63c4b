"""A region graph as an affinity matrix, and what its eigenvectors say of each border. This is on the host."""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend.devices import CPU
from gpuseg.stages import spectral
from gpuseg.stages.regions.merge_tree import merge_regions
from gpuseg.stages.regions.region_graph import RegionGraph, linked_groups
from gpuseg.stages.spectral.blocks import submatrix

NODES = 160  # regions are merged down to this many before a solve, which is then dense and quick
VECTORS = 12
LEAST_AFFINITY = 1e-6
SPECK_SHARE = 0.0005  # of the image. The cheapest cuts are often around regions this small, and mean nothing
# In a drawing every border is a boundary, and a mean above these would make them look ordinary.
MOST_MEAN_STRENGTH, MOST_MEAN_UNLIKENESS = 1.5, 0.75


class Sharpness(NamedTuple):
    """How fast an affinity falls with a border's strength and unlikeness, each relative to its mean."""

    strength: float = 2.5
    unlikeness: float = 4.0
    #: The self-loops' total, as a multiple of the image's girth.
    inside: float = 12.0
    #: The least affinity along a speck's border.
    speck: float = 0.0


def region_affinity(graph: RegionGraph, sharpness: Sharpness) -> Any:
    """Return a SciPy CSR matrix. A self-loop stands for each region's inside, so that its volume follows its size."""
    from scipy.sparse import csr_array

    nodes, (a, b) = np.arange(len(graph.size), dtype=np.int32), graph.ends.T
    fall = sharpness.strength * graph.relative(graph.strength, MOST_MEAN_STRENGTH)
    fall += sharpness.unlikeness * graph.relative(graph.unlikeness(), MOST_MEAN_UNLIKENESS)
    links = graph.length * (np.exp(-fall) + LEAST_AFFINITY + sharpness.speck * _tininess(graph.size, a, b))
    loops = graph.size * (sharpness.inside * graph.girth / graph.size.sum())
    places = np.concatenate([a, b, nodes]), np.concatenate([b, a, nodes])
    return csr_array((np.concatenate([links, links, loops]), places), shape=(len(nodes), len(nodes)))


def coarsened(graph: RegionGraph, nodes: int) -> tuple[RegionGraph, np.ndarray]:
    """Return the graph merged down to ``nodes``, and one more for each further piece; and each old node's new one."""
    groups = merge_regions(graph, nodes + int(linked_groups(len(graph.size), graph.ends).max())).groups()
    return graph.condensed(groups), groups


def spectral_strength(graph: RegionGraph) -> np.ndarray:
    """Return how far apart the normalized cut's eigenvectors put the two sides of each edge, relative to the mean.

    Each vector is divided by the root of its eigenvalue, so that the cheapest cuts count most. Specks get 0.
    """
    if not len(graph.ends):
        return np.zeros(0)
    coarse, groups = coarsened(graph, NODES)
    linked = np.unique(coarse.ends)
    pieces = int(linked_groups(len(coarse.size), coarse.ends).max()) + 1 - (len(coarse.size) - len(linked))
    affinity = submatrix(CPU, region_affinity(coarse, Sharpness()), linked)
    values, vectors = spectral.eigenvectors(CPU, affinity, min(pieces + VECTORS, len(linked)))
    place = np.zeros((len(coarse.size), len(values) - pieces))
    place[linked] = vectors[:, pieces:] / np.sqrt(np.maximum(values[pieces:], 1e-15))
    a, b = groups.take(graph.ends).T
    return graph.relative(np.linalg.norm(place[a] - place[b], axis=1)) * (1 - _tininess(coarse.size, a, b))


def _tininess(size: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return 1 for each pair of nodes that holds a speck, falling quickly to 0 for larger ones."""
    return np.minimum(SPECK_SHARE * size.sum() / np.minimum(size[a], size[b]), 1) ** 2
