"""The twin of ``kernels/averaging_entries.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def averaging_entries(
    count: int,
    first: int,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    least: np.ndarray,
    share: float,
    out: np.ndarray,
) -> None:
    for row in range(first, first + count):
        total = 0.0
        for entry in range(starts[at(row)], starts[at(row + 1)]):
            weight = -values[at(entry)]
            out[at(entry)] = weight if (columns[at(entry)] != row) & (weight > least[at(row)]) else 0.0
            total += out[at(entry)]
        scale, kept = (share / total, 1 - share) if total > 0 else (0.0, 1.0)
        for entry in range(starts[at(row)], starts[at(row + 1)]):
            out[at(entry)] = kept if columns[at(entry)] == row else out[at(entry)] * scale
