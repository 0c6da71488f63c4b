"""The twin of ``kernels/boxes.cuh``."""

import numpy as np

from gpuseg.twins._jit import at, inline


@inline
def squared_gap(boxes: np.ndarray, width: int, box: int, points: np.ndarray, start: int) -> float:
    total = 0.0
    for axis in range(width):
        low, value = 2 * box * width + axis, points[at(start + axis)]
        gap = max(boxes[at(low)] - value, value - boxes[at(low + width)], 0.0)
        total += gap * gap
    return total


@inline
def box_after(box: int, top: int) -> int:
    while box != top and box & 1:
        box >>= 1
    return 0 if box == top else box + 1
