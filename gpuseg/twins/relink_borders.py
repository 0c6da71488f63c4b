"""The twin of ``kernels/relink_borders.cu``."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin
from gpuseg.twins._region_sums import SURVIVING, root_of


@twin
def relink_borders(
    count: int,
    live: np.ndarray,
    parent: np.ndarray,
    changed_in: np.ndarray,
    this_round: int,
    ends: np.ndarray,
    border_sums: np.ndarray,
    border_width: int,
    first_signed: int,
    outlines: np.ndarray,
    best: np.ndarray,
    table: np.ndarray,
    bits: int,
    surviving: np.ndarray,
    tally: np.ndarray,
) -> None:
    kept, work = 0, 0
    for item in range(count):
        border, work = live[at(item)], pace(work + CACHE_MISS)
        a, b = root_of(parent, ends[at(2 * border)]), root_of(parent, ends[at(2 * border + 1)])
        mine, other = border * border_width, -1
        best[at(a)] = best[at(b)] = ~np.uint64(0)
        if a == b:
            for i in range(first_signed):
                outlines[at(a * first_signed + i)] -= 2 * border_sums[at(mine + i)]
            continue
        if changed_in[at(a)] == this_round or changed_in[at(b)] == this_round:
            ends[at(2 * border)], ends[at(2 * border + 1)] = a, b
            place = np.int64(np.uint64(min(a, b) << 32 | max(a, b)) * np.uint64(0x9E3779B97F4A7C15) >> at(64 - bits))
            other = table[at(place)] - 1
            while other >= 0:
                c, d = ends[at(2 * other)], ends[at(2 * other + 1)]
                if min(c, d) == min(a, b) and max(c, d) == max(a, b):
                    break
                place = (place + 1) & ((1 << bits) - 1)
                other = table[at(place)] - 1
            if other < 0:
                table[at(place)] = border + 1
        if other < 0:
            surviving[at(kept)], kept = border, kept + 1
            continue
        theirs, sign = other * border_width, 1 if ends[at(2 * other)] == a else -1
        for i in range(border_width):
            border_sums[at(theirs + i)] += border_sums[at(mine + i)] * (sign if i >= first_signed else 1)
    tally[SURVIVING] = kept
