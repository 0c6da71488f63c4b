"""The twin of ``kernels/spread_markers.cu``. It sweeps forward and then back, which carries a claim far."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin


@twin
def spread_markers(
    count: int,
    pixels: np.ndarray,
    region: np.ndarray,
    grid: np.ndarray,
    distances: np.ndarray,
    claims: np.ndarray,
    moved: np.ndarray,
) -> None:
    work = 0
    for turn in range(2 * count):
        pixel, work = pixels[at(min(turn, 2 * count - 1 - turn))], pace(work + CACHE_MISS)
        line, least = pixel // grid[2], claims[at(pixel)]
        z, y, x = line // grid[1], line % grid[1], pixel - line * grid[2]
        for k in range(max(z - 1, 0), min(z + 2, grid[0])):
            for j in range(max(y - 1, 0), min(y + 2, grid[1])):
                for i in range(max(x - 1, 0), min(x + 2, grid[2])):
                    other = at((k * grid[1] + j) * grid[2] + i)
                    if region[other] == region[at(pixel)] and claims[other] != ~np.uint64(0):
                        step = distances[at((k - z) * 9 + (j - y) * 3 + i - x + 13)]
                        least = min(least, claims[other] + (step << np.uint64(32)))
        if least < claims[at(pixel)]:
            claims[at(pixel)], moved[0] = least, 1
