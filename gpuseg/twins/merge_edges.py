"""The twin of ``kernels/merge_edges.cu``. With one thread, a window's survivors need no clusters."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, inline, twin
from gpuseg.twins._simd import prefetch
from gpuseg.twins._union_find import find_root

SETTLED, REFUSED, DEFERRED = 0, 1, 2
RECENT_BITS = 12  # of the table that remembers which pairs of regions have a deferred edge
AHEAD = 16  # regions are fetched this many edges before their turn
CACHED_NODES = 1 << 17  # in a larger forest, the filter also fetches ahead


@inline
def live(size: int, limit: float, weight: float, min_size: int) -> bool:
    return abs(size) < min_size if min_size else (size < 0) | (weight <= limit)


@twin
def merge_edges(
    count: int,
    ends: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    scale: float,
    min_size: int,
    table: np.ndarray,
    entries: int,
    nodes: int,
    parent: np.ndarray,
    size: np.ndarray,
    limit: np.ndarray,
    span: int,
    memory: np.ndarray,
    fate: np.ndarray,
) -> None:
    recent = np.zeros(1 << RECENT_BITS, np.uint64)
    items, lefts, rights = memory[:span], memory[span : 2 * span], memory[2 * span : 3 * span]
    both_ends, pairs = ends.view(np.uint64), np.empty(span, np.uint64)
    # Under the paper's rule, edges to waiting regions count as the last of their ties, so that a flat area
    # merges before it starts to wait. `held` lists the regions that will wait once the weight rises.
    held, holding, held_at = memory[3 * span :], 0, 0.0

    work = 0
    for start in range(0, count, span):
        work = pace(work + span * CACHE_MISS)
        # The filter's loops have no branches, so their cache misses overlap. Two steps up mostly find the root.
        length, survivors = min(span, count - start), 0
        for item in range(length):
            pairs[item] = both_ends[at(order[at(start + item)])]
        for item in range(length if nodes > CACHED_NODES else 0):
            prefetch(parent, parent[np.uint32(pairs[item])])
            prefetch(parent, parent[np.uint32(pairs[item] >> at(32))])
        for item in range(length):
            u, v = np.uint32(pairs[item]), np.uint32(pairs[item] >> at(32))
            a, b = parent[np.uint32(parent[u])], parent[np.uint32(parent[v])]
            parent[u], parent[v] = a, b
            items[at(survivors)], lefts[at(survivors)], rights[at(survivors)] = item, a, b
            fate[at(start + item)] = SETTLED
            survivors += a != b

        for survivor in range(survivors):
            if survivor + AHEAD < survivors:
                prefetch(weights, order[at(start + items[at(survivor + AHEAD)])])
                for node in (lefts[at(survivor + AHEAD)], rights[at(survivor + AHEAD)]):
                    prefetch(parent, node)
                    prefetch(size, node)
                    prefetch(limit, node)
            a, b = find_root(parent, lefts[survivor]), find_root(parent, rights[survivor])
            if a == b:
                continue
            position = at(start + items[survivor])
            weight = weights[at(order[position])]
            if holding and (min_size or weight > held_at):
                for i in range(holding):
                    root = find_root(parent, held[i])
                    size[root] = -abs(size[root])
                holding = 0
            size_a, size_b = size[a], size[b]
            live_a, live_b = live(size_a, limit[a], weight, min_size), live(size_b, limit[b], weight, min_size)
            if not (live_a | live_b if min_size else live_a & live_b):
                fate[position] = REFUSED
            elif live_a & (size_a < 0) | live_b & (size_b < 0):
                # Only the first edge between two regions can merge them.
                pair = at(min(a, b)) << at(32) | at(max(a, b))
                slot = pair * at(0x9E3779B97F4A7C15) >> at(64 - RECENT_BITS)
                fate[position] = SETTLED if recent[slot] == pair else DEFERRED
                recent[slot] = pair
                if live_a & (size_a > 0) | live_b & (size_b > 0):
                    root = a if live_a & (size_a > 0) else b
                    if holding == len(held):
                        size[root] = -size[root]
                    else:
                        held[at(holding)], held_at = root, weight
                        holding += 1
            else:
                keeps_a = abs(size_a) >= abs(size_b)
                kept, gone = (a, b) if keeps_a else (b, a)
                parent[gone] = kept
                if not min_size:
                    size[kept] = total = size_a + size_b
                    limit[kept] = weight + (table[at(min(total, entries) - 1)] if entries else scale / total)
                elif live_a & live_b:
                    size[kept] = size_a + size_b

    for i in range(holding):
        root = find_root(parent, held[i])
        size[root] = -abs(size[root])
