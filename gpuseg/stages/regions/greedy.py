"""The loop that merges the cheapest pair of regions again and again. It runs on the host, for every device."""

import heapq
import math

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, inline, twin

ROOT_UNIT = 1 << 14  # a histogram's square roots are integers, so that their sums vectorise and repeat exactly
#: A region with more edges than this has them all priced anew only once it has grown by GROWTH. Otherwise a
#: background that takes in a million specks would cost a million squared.
BUSY, GROWTH = 128, 1.02


@inline
def _take_roots(histograms: np.ndarray, size: np.ndarray, region: int, roots: np.ndarray) -> None:
    factor = np.float32(ROOT_UNIT**2 / size[region])
    for i in range(histograms.shape[1]):
        roots[at(region), i] = np.int16(np.sqrt(histograms[at(region), i] * factor) + np.float32(0.5))


@twin
def merge_greedily(
    ends: np.ndarray,
    length: np.ndarray,
    evidence: np.ndarray,
    size: np.ndarray,
    histograms: np.ndarray,
    roughness: np.ndarray,
    price: tuple[float, float, float, float, float, float],
    merges: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Make up to ``merges`` merges, overwriting a graph's arrays. Of equal prices, the first edge's goes first.

    Returns each merge's pair of regions, named by their least members with the lesser first, and its log price; and
    for each edge, the edge that it became part of, or itself, and the merge that closed it, or -1.
    """
    regions, edges, pixels = len(size), len(length), size.sum()
    unlike_power, unlike_floor, size_power, contact_power, contact_floor, rough_rate = price
    roots, perimeter = np.empty(histograms.shape, np.int16), np.zeros(regions)
    work, region_work = 0, histograms.shape[1] + 4 * CACHE_MISS
    for region in range(regions):
        work = pace(work + region_work)
        _take_roots(histograms, size, region, roots)

    # End `side` of an edge is link `2 * edge + side`. Each region has a list of links, from which the links of
    # dead edges, whose length is 0, are dropped as they are met.
    owner, later = ends.reshape(-1).astype(np.int64), np.empty(2 * edges, np.int64)
    head, degree = np.full(regions, -1), np.zeros(regions, np.int64)
    for link in range(2 * edges):
        work = pace(work + CACHE_MISS)
        later[link], head[owner[link]] = head[owner[link]], link
        degree[owner[link]] += 1
        perimeter[owner[link]] += length[link >> 1]

    def price_of(edge: int) -> float:
        a, b, apart = at(owner[2 * edge]), at(owner[2 * edge + 1]), np.int32(0)
        for i in range(histograms.shape[1]):
            step = np.int32(np.int32(roots[a, i]) - np.int32(roots[b, i]))
            apart = np.int32(apart + np.int32(step * step))
        return (
            math.log(evidence[edge] / length[edge])
            + unlike_power * math.log(apart / ROOT_UNIT**2 + unlike_floor)
            + size_power * math.log(size[a] * size[b] / ((size[a] + size[b]) * pixels))
            - contact_power * math.log(length[edge] / min(perimeter[a], perimeter[b]) + contact_floor)
            + rough_rate * abs(roughness[a] / size[a] - roughness[b] / size[b])
        )

    def edge_between(a: int, b: int) -> int:
        if degree[a] > degree[b]:
            a, b = b, a
        link = head[a]
        while link >= 0 and not (length[link >> 1] and owner[link ^ 1] == b):
            link = later[link]
        return link >> 1

    # The heap holds, for each live edge, an entry at `queued`, which is at most its price. It may also hold others.
    prices = np.empty(edges)
    for edge in range(edges):
        work = pace(work + region_work)
        prices[edge] = price_of(edge)
    queued, heap = prices.copy(), [(prices[edge], edge) for edge in range(edges)]
    heapq.heapify(heap)

    def reprice(edge: int) -> None:
        prices[edge] = price_of(edge)
        if prices[edge] < queued[edge]:
            queued[edge] = prices[edge]
            heapq.heappush(heap, (prices[edge], edge))

    pairs, paid, done = np.empty((merges, 2), np.int32), np.empty(merges), 0
    part_of, closed_by = np.arange(edges), np.full(edges, -1)
    name, priced_size, touched = np.arange(regions), size.copy(), np.empty(edges, np.int64)
    while done < merges and heap:
        work = pace(work + 8 * CACHE_MISS)
        entry, edge = heapq.heappop(heap)
        if not length[edge] or entry != queued[edge]:
            continue
        if entry < prices[edge]:
            queued[edge] = prices[edge]
            heapq.heappush(heap, (prices[edge], edge))
            continue
        stays, goes = owner[2 * edge], owner[2 * edge + 1]
        if degree[stays] < degree[goes]:
            stays, goes = goes, stays
        pairs[done, 0], pairs[done, 1] = min(name[stays], name[goes]), max(name[stays], name[goes])
        name[stays], paid[done], closed_by[edge] = pairs[done, 0], entry, done
        done += 1
        perimeter[stays] += perimeter[goes] - 2 * length[edge]
        size[stays] += size[goes]
        roughness[stays] += roughness[goes]
        length[edge] = 0
        degree[stays] -= 1
        for i in range(histograms.shape[1]):
            histograms[at(stays), i] += histograms[at(goes), i]
        _take_roots(histograms, size, stays, roots)

        changed, link = 0, head[goes]
        while link >= 0:
            moved, neighbour, next_link = link >> 1, owner[link ^ 1], later[link]
            if length[moved]:
                parallel = edge_between(stays, neighbour)
                if parallel < 0:
                    owner[link], later[link], head[stays] = stays, head[stays], link
                    degree[stays] += 1
                else:
                    length[parallel] += length[moved]
                    evidence[parallel] += evidence[moved]
                    length[moved], part_of[moved] = 0, parallel
                    degree[neighbour] -= 1
                touched[changed] = moved if parallel < 0 else parallel
                changed += 1
            link = next_link

        if degree[stays] <= BUSY or size[stays] >= GROWTH * priced_size[stays]:
            changed, link, priced_size[stays] = 0, head[stays], size[stays]
            head[stays] = -1
            while link >= 0:
                next_link = later[link]
                if length[link >> 1]:
                    later[link], head[stays], touched[changed] = head[stays], link, link >> 1
                    changed += 1
                link = next_link
        for i in range(changed):
            reprice(touched[i])
        work += changed * region_work
    return pairs[:done], paid[:done], part_of, closed_by


@twin
def linkage_rows(pairs: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Rewrite the pairs of a whole tree as SciPy's linkage matrix."""
    leaves = len(pairs) + 1
    cluster, members, rows = np.arange(leaves), np.ones(leaves), np.empty((len(pairs), 4))
    for merge in range(len(pairs)):
        stays, goes = pairs[merge, 0], pairs[merge, 1]
        members[stays] += members[goes]
        rows[merge, 0], rows[merge, 1] = min(cluster[stays], cluster[goes]), max(cluster[stays], cluster[goes])
        rows[merge, 2], rows[merge, 3] = distances[merge], members[stays]
        cluster[stays] = leaves + merge
    return rows
