"""The twin of ``kernels/list_edges.cu``."""

import math

import numpy as np

from gpuseg.twins._jit import at, twin

#: The place of the lowest set bit, for every set of a volume's 13 directions.
LOWEST_BIT = np.array([(bits & -bits).bit_length() - 1 for bits in range(1 << 13)], np.int8)


@twin
def list_edges(
    count: int,
    first: int,
    planes: np.ndarray,
    channels: int,
    pixels: int,
    steps: np.ndarray,
    keys: np.ndarray,
    marks: np.ndarray,
    stops: np.ndarray,
    least: float,
    ends: np.ndarray,
    weights: np.ndarray,
) -> None:
    edge = 0
    for item in range(count):
        pixel, bits = first + item, np.int64(marks[item])
        while bits:
            other, total = pixel + steps[at(LOWEST_BIT[at(bits)])], 0.0
            for channel in range(channels):
                difference = planes[at(channel * pixels + pixel)] - planes[at(channel * pixels + other)]
                total += difference * difference
            a, b = keys[at(pixel)], keys[at(other)]
            ends[at(2 * edge)], ends[at(2 * edge + 1)] = max(a, ~a), max(b, ~b)
            weights[at(edge)] = max(math.sqrt(total), least)
            bits &= bits - 1
            edge += 1
