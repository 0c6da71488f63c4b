"""The twin of ``kernels/list_links.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def list_links(
    count: int,
    first: int,
    weights: np.ndarray,
    planes: int,
    pixels: int,
    steps: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    entry = np.int64(starts[first])
    for pixel in range(first, first + count):
        for plane in range(planes):
            weight = weights[at(plane * pixels + pixel)]
            if weight != 0:
                columns[at(entry)], values[at(entry)] = pixel + steps[plane], weight
                entry += 1
