"""The twin of ``kernels/choose_links.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def choose_links(
    count: int,
    first: int,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    asks: np.ndarray,
    offers: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    least: float,
    choice: np.ndarray,
) -> None:
    for row in range(first, first + count):
        chosen, best = -1, 0.0
        if asks[at(row)]:
            for entry in range(starts[at(row)], starts[at(row + 1)]):
                column = columns[at(entry)]
                strength = -values[at(entry)] * (own[at(row)] + other[at(column)])
                bonus = at(row + 12345) * at(column + 12345) * at(0x9E3779B97F4A7C15) >> at(44)
                score = strength * (np.int64(bonus) + (1 << 22))
                better = (column != row) & offers[at(column)] & (strength > least) & (score > best)
                chosen, best = column if better else chosen, score if better else best
        choice[at(row)] = chosen
