"""Every way of cutting a graph, behind one function."""

from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.blas import serial_blas
from gpuseg.backend.devices import CPU
from gpuseg.stages.spectral import blocks, embedding, two_way
from gpuseg.stages.spectral.eigen import solve
from gpuseg.stages.spectral.graphs import Graph, Pieces, as_graph
from gpuseg.stages.spectral.options import CutOptions

CLUSTERS_PER_SEGMENT = 4
OPEN_ENDED_CLUSTERS = 64

BY_SPLITTING = {
    "recursive": two_way.recursive,
    "successive": two_way.successive,
    "perona_freeman": two_way.perona_freeman,
}
BY_CLUSTERING = {
    "discretize": embedding.discretize,
    "kmeans": embedding.kmeans,
    "scott_longuet_higgins": embedding.scott_longuet_higgins,
}


def cut(
    backend: Backend, affinity: Any, n_segments: int | None, options: CutOptions, weights: Array | None = None
) -> Array:
    """Return each node's segment. ``weights`` are positive node sizes, for clusters, means, medians and histograms."""
    graph = as_graph(backend, affinity)
    weights = graph.size if weights is None else weights.astype(np.float64)
    if options.method == "auto":
        options = options._replace(method="recursive" if n_segments in (None, 2) else "discretize")
    with serial_blas():
        if (pieces := graph.pieces()).number == 1:
            labels = _cut_connected(graph, n_segments, options, weights)
        else:
            labels = _cut_pieces(graph, pieces, n_segments, options, weights)
    return blocks.in_order_of_appearance(backend, labels, n_segments or int(labels.max()) + 1)[0]


def _cut_pieces(graph: Graph, pieces: Pieces, n_segments: int | None, options: CutOptions, weights: Array) -> Array:
    """Keep pieces apart. If they are too many, the lightest share a segment; if too few, the best eigenvalues split."""
    backend, xp = graph.backend, graph.backend.xp
    if n_segments and pieces.number >= n_segments:
        mass = blocks.group_sums(backend, pieces.of_node, pieces.number, graph.mass(options.criterion))[0]
        return xp.minimum(backend.argsort(backend.argsort(mass.max() - mass)), n_segments - 1).take(pieces.of_node)
    order, stops = backend.argsort(pieces.of_node), np.cumsum(CPU.adopt(xp.bincount(pieces.of_node))).tolist()
    members = [order[start:stop] for start, stop in zip([0, *stops], stops, strict=False) if stop - start > 1]
    parts = [graph.subgraph(nodes) for nodes in members]
    shares: list[Any] = [None] * len(parts)
    known: list[Array] = [None] * len(parts)
    if n_segments:
        spare, sign = n_segments - pieces.number, -1 if options.criterion == "average_association" else 1
        pairs = [solve(part, min(spare + 1, len(part)), options.criterion, options.tol) for part in parts]
        spectra, known = [values[1:] for values, _ in pairs], [vectors for _, vectors in pairs]
        owners = np.repeat(np.arange(len(parts)), [len(values) for values in spectra])
        best = np.argsort(sign * np.concatenate(spectra), kind="stable")[:spare]
        shares = (1 + np.bincount(owners[best], minlength=len(parts))).tolist()
    labels, used = pieces.of_node.copy(), pieces.number
    for nodes, part, share, vectors in zip(members, parts, shares, known, strict=True):
        inner = _cut_connected(part, share, options, weights.take(nodes), vectors)
        labels[nodes] = xp.where(inner > 0, inner + (used - 1), labels.take(nodes))
        used += int(inner.max())  # host sync: one count
    return labels


def _cut_connected(
    graph: Graph, n_segments: int | None, options: CutOptions, weights: Array, vectors: Array | None = None
) -> Array:
    """``vectors`` are the graph's best eigenvectors, if some are at hand."""
    backend, xp, nodes = graph.backend, graph.backend.xp, len(graph)
    if n_segments == 1 or nodes == 1:
        return xp.zeros(nodes, np.int32)
    if n_segments == nodes:
        return xp.arange(nodes, dtype=np.int32)
    if options.method in BY_SPLITTING:
        labels, found = _label(graph, BY_SPLITTING[options.method](graph, n_segments, options, weights))
    else:
        k = min(options.n_vectors or n_segments or two_way.OPEN_ENDED_VECTORS, nodes)
        if vectors is None or vectors.shape[1] < k:
            vectors = solve(graph, k, options.criterion, options.tol)[1]
        rows = embedding.unit_rows(backend, vectors[:, :k])
        if n_segments and options.method in BY_CLUSTERING:
            clusters = BY_CLUSTERING[options.method](backend, rows, n_segments, weights)
            labels, found = blocks.in_order_of_appearance(backend, clusters, n_segments)
        else:
            labels, found = _from_more_clusters(graph, rows, n_segments, options, weights)
    if n_segments and found < n_segments:
        segments = [two_way.whole(graph).part(labels == label) for label in range(found)]
        labels, _ = _label(graph, two_way.split_cheapest(segments, n_segments, options, weights))
    return labels


def _label(graph: Graph, segments: list[Array]) -> tuple[Array, int]:
    labels = graph.backend.xp.empty(len(graph), np.int32)
    for label, nodes in enumerate(segments):
        labels[nodes] = label
    return labels, len(segments)


def _from_more_clusters(
    graph: Graph, rows: Array, n_segments: int | None, options: CutOptions, weights: Array
) -> tuple[Array, int]:
    """Find more clusters than are wanted, and merge them or cut the graph between them."""
    backend = graph.backend
    count = options.n_clusters or (CLUSTERS_PER_SEGMENT * n_segments if n_segments else OPEN_ENDED_CLUSTERS)
    count = min(count, len(graph))
    clusters, count = blocks.in_order_of_appearance(backend, embedding.kmeans(backend, rows, count, weights), count)
    if count <= (n_segments or 1):
        return clusters, count
    condensed = graph.condensed(clusters, count)
    if n_segments and options.method == "merge":
        segments = _merge_greedily(condensed, n_segments, options.criterion)
    else:
        segments = two_way.recursive(
            condensed, n_segments, options, blocks.group_sums(backend, clusters, count, weights)[0]
        )
    labels, found = _label(condensed, segments)
    return labels.take(clusters), found


def _merge_greedily(graph: Graph, n_segments: int, criterion: str) -> list[Array]:
    """Merge the two nodes that leave the best k-way criterion, until few enough are left. The graph is small."""
    laplacian, degree, mass = (
        CPU.adopt(part) for part in (graph.dense_laplacian(), graph.degree, graph.mass(criterion))
    )
    # A segment costs its entry on this matrix's diagonal, over its mass.
    costs = laplacian - np.diag(degree) if criterion == "average_association" else laplacian
    mass, members = mass.copy(), [[node] for node in range(len(graph))]
    while len(members) > n_segments:
        own = np.diagonal(costs)
        change = (own[:, None] + own + 2 * costs) / (mass[:, None] + mass) - (own / mass)[:, None] - own / mass
        change[np.tril_indices(len(members))] = np.inf
        stays, goes = divmod(int(change.argmin()), len(members))
        costs[stays] += costs[goes]
        costs[:, stays] += costs[:, goes]
        mass[stays] += mass[goes]
        members[stays] += members.pop(goes)
        costs, mass = np.delete(np.delete(costs, goes, 0), goes, 1), np.delete(mass, goes)
    return [graph.backend.adopt(np.array(nodes)) for nodes in members]
