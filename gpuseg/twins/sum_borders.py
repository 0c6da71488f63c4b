"""The twin of ``kernels/sum_borders.cu``."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin
from gpuseg.twins._region_sums import CELL_CUES, JUMP, LENGTH, LEVEL_CUES, LEVEL_SUMS


@twin
def sum_borders(
    count: int,
    pixels: np.ndarray,
    border: np.ndarray,
    grid: np.ndarray,
    places: np.ndarray,
    cells: np.ndarray,
    levels: int,
    planes: int,
    sums: np.ndarray,
) -> None:
    depth, rows, columns, width, work = grid[0], np.uint32(grid[1]), np.uint32(grid[2]), CELL_CUES + planes, 0
    for crossing in range(count):
        work = pace(work + CACHE_MISS + levels * width)
        source, target = pixels[at(2 * crossing)], pixels[at(2 * crossing + 1)]
        pixel, step = np.uint32(min(source, target)), abs(source - target)
        line = np.uint32(pixel // columns)
        layer = np.uint32(line // rows)
        across = 0 if step >= grid[1] * grid[2] else 1 if step >= grid[2] else 2
        z, y = np.int64(layer), depth + np.int64(line) - np.int64(layer) * grid[1]
        x = depth + grid[1] + np.int64(pixel) - np.int64(line) * grid[2]
        crossed, one, other = (z, y, x) if across == 0 else (y, z, x) if across == 1 else (x, z, y)
        area = grid[at(3 + across)]
        signed_area = area if source < target else -area
        row = border[at(crossing)] * (LEVEL_SUMS + levels * (LEVEL_CUES + planes))
        sums[at(row + LENGTH)] += area
        for level in range(levels):
            along = places[at(3 * one * levels + level)] + places[at(3 * other * levels + level)]
            near = (along + places[at((3 * crossed + 1) * levels + level)]) * width
            far = (along + places[at((3 * crossed + 2) * levels + level)]) * width
            cues = row + LEVEL_SUMS + level * LEVEL_CUES
            for cue in range(JUMP):
                sums[at(cues + cue)] += area * (np.int64(cells[at(near + cue)]) + cells[at(far + cue)])
            steps, p, jump, rise = row + LEVEL_SUMS + levels * LEVEL_CUES + level * planes, 0, 0, 0
            while p < planes:  # too short a loop to gain from vectors
                jump += abs(rise)
                rise = np.int64(cells[at(far + CELL_CUES + p)]) - cells[at(near + CELL_CUES + p)]
                sums[at(steps + p)] += signed_area * rise
                p += 1
            sums[at(cues + JUMP)] += area * jump
