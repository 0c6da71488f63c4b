"""The twin of ``kernels/survey_links.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def survey_links(
    count: int,
    first: int,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    outward: np.ndarray,
    magnitude: np.ndarray,
    heaviest: np.ndarray,
) -> None:
    for row in range(first, first + count):
        total, absolute, most, diagonal = 0.0, 0.0, 0.0, -1
        for entry in range(starts[at(row)], starts[at(row + 1)]):
            if columns[at(entry)] == row:
                diagonal = entry
            else:
                weight = -values[at(entry)]
                total += weight
                absolute += abs(weight)
                most = max(most, weight)
        if diagonal >= 0:
            values[diagonal] = total
        outward[at(row)], magnitude[at(row)], heaviest[at(row)] = total, absolute, most
