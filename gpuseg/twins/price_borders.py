"""The twin of ``kernels/price_borders.cu``. Two vectors hold the network's columns."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin
from gpuseg.twins._region_sums import CHEAPEST, FEATURES, PRICE_STEPS, PRICE_ZERO, offer
from gpuseg.twins._simd import LANES, load, splat, store

COLUMNS = 2 * LANES


@twin
def price_borders(
    count: int,
    live: np.ndarray,
    ends: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    changed_in: np.ndarray,
    last_round: int,
    keys: np.ndarray,
    prices: np.ndarray,
    best: np.ndarray,
    tally: np.ndarray,
) -> None:
    inputs, units, feature_bits = np.empty(FEATURES, np.float32), np.empty(COLUMNS, np.float32), features.view(np.int32)
    outputs, lowest, work, one = (FEATURES + 1) * COLUMNS, 2 * PRICE_ZERO - 1, 0, np.float32(1)
    for item in range(count):
        border, work = live[at(item)], pace(work + CACHE_MISS)
        a, b = at(ends[at(2 * border)]), at(ends[at(2 * border + 1)])
        if changed_in[a] == last_round or changed_in[b] == last_round:
            for f in range(FEATURES):
                bits = feature_bits[at(item * FEATURES + f)]
                fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(1 / 0x800000)
                bend = np.float32(0.346) * fraction * (one - fraction)
                inputs[f] = (np.float32(np.int32((bits >> 23) - 127)) + fraction + bend) * np.float32(0.6931472)
            low, high = load(weights, FEATURES * COLUMNS), load(weights, FEATURES * COLUMNS + LANES)
            for f in range(FEATURES):
                low = low + splat(inputs[f]) * load(weights, f * COLUMNS)
                high = high + splat(inputs[f]) * load(weights, f * COLUMNS + LANES)
            store(units, 0, low)
            store(units, LANES, high)
            price, floor = units[COLUMNS - 2], units[COLUMNS - 1]
            for u in range(COLUMNS - 2):
                price += max(units[u], np.float32(0)) * weights[outputs + u]
            price = max(price, min(floor, weights[outputs + COLUMNS - 1] + floor * np.float32(0.0078125)))
            price = min(max(price, np.float32(-8192)), np.float32(8192))
            prices[at(border)] = PRICE_ZERO + np.int32(price * np.float32(PRICE_STEPS))
        known = prices[at(border)]
        best[a], best[b] = min(best[a], offer(known, keys[b])), min(best[b], offer(known, keys[a]))
        lowest = min(lowest, known)
    tally[CHEAPEST] = max(tally[CHEAPEST], 2 * PRICE_ZERO - 1 - lowest)
