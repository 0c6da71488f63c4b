"""The twin of ``kernels/finish_pool.cu``."""

import numpy as np

from gpuseg.twins._interrupt import pace
from gpuseg.twins._jit import at, twin


def finish_pool(
    count: int,
    channels: int,
    totals: np.ndarray,
    areas: np.ndarray,
    divisor: int,
    is_wide: int,
    results: np.ndarray,
    spoiled: np.ndarray,
) -> None:
    results = results.view(np.float64 if is_wide else np.float32)
    spoiled[0] |= _finish(count // channels, channels, totals, areas, divisor, results)


@twin
def _finish(rows: int, channels: int, totals: np.ndarray, areas: np.ndarray, divisor: int, results: np.ndarray) -> bool:
    spoiled = work = 0
    for row in range(rows):
        area, first, infinite = areas[row] if divisor else 1, at(row * channels), 0
        by = np.nan if not area else np.float64(area) if divisor == 2 else 1.0
        for channel in range(at(channels)):
            total = totals[first + channel]
            results[first + channel] = total / by
            infinite += total - total != 0
        spoiled += infinite if area else 0
        work = pace(work + channels)
    return spoiled > 0
