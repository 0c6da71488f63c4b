"""Normalized cuts of a region graph. It is merged down on the device, and the host cuts the few regions that remain."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array
from gpuseg.backend.devices import CPU
from gpuseg.stages import spectral
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.merge_costs import Cost, cost_of, keeping_plain_objects, object_cost
from gpuseg.stages.regions.merge_tree import root_labels
from gpuseg.stages.regions.merger import Merger
from gpuseg.stages.regions.region_graph import FACE_STEPS, LENGTH, SIZE, linked_labels
from gpuseg.stages.spectral.blocks import submatrix

NODES, NODES_PER_SEGMENT = 160, 4  # regions are merged down to this many before a solve, which is then dense and quick
MOST_SPECTRAL = 64  # segments; more are found by merging, as eigenvectors would take the cube of their number
#: An affinity is its border's length. It falls by exp(-SHARPNESS) for each unit of log odds over PLAIN_ODDS.
SHARPNESS, PLAIN_ODDS, LEAST_AFFINITY = 2.0, -1.3, 1e-6
ODDS_SHARE_POWER = 0.3
INSIDE = 12.0  # the self-loops' total, as a multiple of the length of a cut across the image
#: The cheapest cuts are often around specks of under this share of the image, and mean nothing. So their borders have
#: at least this affinity.
SPECK_SHARE, SPECK_AFFINITY = 0.0005, 1.5e-4
#: A plain object, which stands out from its surroundings, costs at most this much to cut out. With no number of
#: segments, each is a segment from KEEPS_PLAIN on, as many equal eigenvalues would hide some from the two-way cuts.
PLAIN_NCUT, KEEPS_PLAIN = 0.004, 0.001
#: Merges under this price are then made first, and fewer as max_ncut rises. A blur leaves shells on a volume's
#: surfaces, which cost more.
CLEAR_PRICE, CLEAR_PRICE_IN_VOLUME = -1.0, 0.3


class Coarse(NamedTuple):
    """The regions that are left in a merger, on the host."""

    #: Each node's number in the merger, rising.
    regions: np.ndarray
    size: np.ndarray
    is_plain: np.ndarray
    #: ``(edges, 2)`` nodes.
    ends: np.ndarray
    #: A SciPy CSR matrix. A self-loop stands for each region's inside, so that its volume follows its size.
    affinity: Any


def cuts_by_merging(n_segments: int | None, options: spectral.CutOptions) -> bool:
    is_default = options.method == "auto" and options.n_vectors is None and options.criterion != "average_association"
    return is_default and (n_segments or 0) > MOST_SPECTRAL


def merge_by_ncut(merger: Merger, n_segments: int) -> None:
    """Merge first the pairs whose link is strongest for their volumes, which lowers the k-way criterion most."""
    merger.merge(_ncut_cost(), n_segments)


def coarsen(merger: Merger, n_segments: int | None, options: spectral.CutOptions) -> None:
    """Merge down to the nodes of a solve. With no number of segments, every plain object is kept besides."""
    parts = linked_labels(merger.backend, len(merger.parent), merger.graph.ends)
    nodes = max(NODES, NODES_PER_SEGMENT * (n_segments or 1)) + int(parts.max()) - 1  # host sync: one count
    merger.merge(object_cost(), nodes, below=0 if _keeps_plain(n_segments, options) else np.inf)
    if _keeps_plain(n_segments, options):  # so that each plain object is one node, with no rim left beside it
        clear = CLEAR_PRICE_IN_VOLUME if merger.graph.is_volume else CLEAR_PRICE
        merger.merge(object_cost(), below=clear - math.log(options.max_ncut / KEEPS_PLAIN))


def coarse_graph(merger: Merger, axes: int) -> Coarse:
    from scipy.sparse import csr_array

    backend, xp, graph = merger.backend, merger.backend.xp, merger.graph
    roots = backend.flatnonzero(merger.parent == xp.arange(len(merger.parent), dtype=np.int32))[1:]
    regions, size = CPU.adopt(roots), CPU.adopt(graph.sums[:, SIZE].take(roots)).astype(np.float64)
    found = graph.ends.take(merger.live, axis=0), graph.border_sums[:, LENGTH].take(merger.live)
    ends, length, *prices = map(CPU.adopt, (*found, *map(merger.prices, _affinity_costs())))  # host syncs
    ends = np.sort(np.searchsorted(regions, ends), axis=1).astype(np.int32)
    order = np.lexsort(ends.T)  # a GPU lists the borders in any order
    ends, length, (odds, standing, price) = ends[order], length[order] / FACE_STEPS, np.array(prices)[:, order]

    (a, b), nodes = ends.T, np.arange(len(size), dtype=np.int32)
    loops = size * (INSIDE * size.sum() ** (-1 / axes))
    smaller = np.where(size[a] < size[b], a, b)
    tininess = np.minimum(SPECK_SHARE * size.sum() / size[smaller], 1) ** 2
    links = length * (np.exp(-SHARPNESS * np.maximum(odds, 0)) + LEAST_AFFINITY + SPECK_AFFINITY * tininess)
    # A rim may stand out on one side, but it is cheap to merge on the other.
    is_plain = np.isin(nodes, smaller[standing >= 0]) & ~np.isin(nodes, smaller[price < 0])
    # However long a clear boundary is, as a winding shore, it is no dearer to cut than a plain object.
    most = PLAIN_NCUT * loops[smaller] * np.exp(-SHARPNESS * price.clip(0, 5))
    links = np.where(is_plain[smaller] | ((price >= 0) & (standing < 0)), np.minimum(links, most), links)
    places = np.concatenate([a, b, nodes]), np.concatenate([b, a, nodes])
    return Coarse(
        regions,
        size,
        is_plain,
        ends,
        csr_array((np.concatenate([links, links, loops]), places), shape=(len(nodes),) * 2),
    )


def cut_coarse(merger: Merger, coarse: Coarse, n_segments: int | None, options: spectral.CutOptions) -> None:
    """Merge the connected pieces of the cut's clusters, and then the cheapest neighbours until few enough are left."""
    nodes, ends = len(coarse.size), coarse.ends
    if n_segments and n_segments <= linked_labels(CPU, nodes + 1, ends + 1).max():
        return merger.merge(object_cost())
    clusters, cut = np.arange(nodes) + nodes, np.arange(nodes)
    if _keeps_plain(n_segments, options):
        cut = np.flatnonzero(~coarse.is_plain)
    clusters[cut] = spectral.cut(CPU, submatrix(CPU, coarse.affinity, cut), n_segments, options, coarse.size[cut])
    piece = linked_labels(CPU, nodes + 1, ends[clusters[ends[:, 0]] == clusters[ends[:, 1]]] + 1)[1:]
    first = np.unique(piece, return_index=True)[1][piece - 1]
    joining = np.flatnonzero(first != np.arange(nodes))
    merger.join(*(merger.backend.adopt(coarse.regions[each].astype(np.int32)) for each in (joining, first[joining])))
    if n_segments:
        merger.merge(object_cost(), n_segments)


def merged_labels(merger: Merger, leaves: Array, start_label: int) -> Array:
    return lookup(merger.backend, root_labels(merger.backend, merger.parent, start_label), leaves)


def node_labels(merger: Merger, coarse: Coarse, leaves: Array) -> Array:
    """Return each pixel's node in the coarse graph, from 1, or 0 if it is left out."""
    backend, xp = merger.backend, merger.backend.xp
    label_of, node_of = root_labels(backend, merger.parent), xp.zeros(len(coarse.size) + 1, np.int32)
    node_of[label_of.take(backend.adopt(coarse.regions))] = xp.arange(1, len(node_of), dtype=np.int32)
    return lookup(backend, node_of.take(label_of), leaves)


def _keeps_plain(n_segments: int | None, options: spectral.CutOptions) -> bool:
    return n_segments is None and options.max_ncut >= KEEPS_PLAIN


@cache
def _affinity_costs() -> tuple[Cost, Cost, Cost]:
    """Return the costs that say how an affinity falls, whether a region stands out, and whether it is an object."""
    odds = cost_of(learnt=1, constant=-PLAIN_ODDS, share=ODDS_SHARE_POWER)
    return odds, keeping_plain_objects(cost_of(constant=-1)), object_cost()


@cache
def _ncut_cost() -> Cost:
    """Return -log(link / volume) / SHARPNESS. A border's length is the root of its elongation times the pair's size."""
    power = 0.5 / SHARPNESS
    return keeping_plain_objects(cost_of(learnt=1, constant=-2, share=power, border_elongation=-power))
