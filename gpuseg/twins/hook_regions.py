"""The twin of ``kernels/hook_regions.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._region_sums import CHEAPEST, HOOKED, PRICE_ZERO, SIZE, offer

FAR_LARGER = 4


@twin
def hook_regions(
    count: int,
    live: np.ndarray,
    ends: np.ndarray,
    prices: np.ndarray,
    sums: np.ndarray,
    width: int,
    keys: np.ndarray,
    best: np.ndarray,
    tops: np.ndarray,
    last_limit: int,
    rise: int,
    this_round: int,
    parent: np.ndarray,
    heights: np.ndarray,
    rounds: np.ndarray,
    hooked: np.ndarray,
    tally: np.ndarray,
) -> None:
    lowest = 2 * PRICE_ZERO - 1 - tally[CHEAPEST]
    limit = max(last_limit + rise, (lowest + rise - 1) // rise * rise)
    for item in range(count):
        border = live[at(item)]
        price = prices[at(border)]
        if price > limit:
            continue
        a, b = ends[at(2 * border)], ends[at(2 * border + 1)]
        size_a, size_b = sums[at(a * width + SIZE)], sums[at(b * width + SIZE)]
        a_is_smaller = size_a < size_b if size_a != size_b else keys[at(a)] < keys[at(b)]
        small = a if a_is_smaller else b
        large = a + b - small
        if best[at(small)] != offer(price, keys[at(large)]):
            continue
        if best[at(large)] == offer(price, keys[at(small)]) or max(size_a, size_b) >= FAR_LARGER * min(size_a, size_b):
            parent[at(small)], rounds[at(small)] = large, this_round
            heights[at(small)] = max(price, tops[at(a)], tops[at(b)])
            hooked[at(tally[HOOKED])] = small
            tally[HOOKED] += 1
