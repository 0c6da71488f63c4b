"""The twin of ``kernels/sum_cells.cu``."""

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, inline, twin
from gpuseg.twins._region_sums import BINS, CELL_CUES, CELL_SUMS, CELLS

A_BINS, B_BINS = 4, 6


@inline
def _joint_place(joint: np.ndarray, plane: int, value: int, dither: int) -> int:
    return (joint[at(256 * plane + min(max((value >> 5) + 128, 0), 255))] + (dither & 15)) >> 4


@twin
def sum_cells(
    count: int,
    region: np.ndarray,
    cells: np.ndarray,
    planes: int,
    low: np.ndarray,
    scale: np.ndarray,
    joint: np.ndarray,
    bits: int,
    sums: np.ndarray,
    histograms: np.ndarray,
    bins: int,
) -> None:
    start, work, shares, width = 0, 0, 1 << bits, CELL_CUES + planes
    while start < count:  # a run of cells in one region adds up in registers
        mine, stop = region[at(start)], start + 1
        while stop < count and region[at(stop)] == mine:
            stop += 1
        row = mine * (CELL_SUMS + width + planes)
        for cell in range(start, stop if mine else start):
            for cue in range(CELL_CUES):
                sums[at(row + CELL_SUMS + cue)] += cells[at(cell * width + cue)]
            if bins > planes * BINS:
                spread, colour = cell * 2654435761 & 0xFFFFFFFF, cell * width + CELL_CUES
                dither = ((spread ^ spread >> 15) * 2246822519 & 0xFFFFFFFF) >> 20
                light = _joint_place(joint, 0, cells[at(colour)], dither)
                a = _joint_place(joint, 1, cells[at(colour + 1)], dither >> 4)
                b = _joint_place(joint, 2, cells[at(colour + 2)], dither >> 8)
                histograms[at(mine * bins + planes * BINS + (light * A_BINS + a) * B_BINS + b)] += shares
        for p in range(planes if mine else 0):
            total, squares, first_bin, origin, factor = 0, 0, mine * bins + p * BINS, low[p], scale[p]
            for cell in range(start, stop):
                value = cells[at(cell * width + CELL_CUES + p)] + 0  # as 64 bits
                total, squares = total + value, squares + value * value
                place = min(max((value - origin) * factor >> 16, 0), (BINS - 1) * shares - 1)
                lower, upper = first_bin + (place >> bits), place & (shares - 1)
                histograms[at(lower)] += shares - upper
                histograms[at(lower + 1)] += upper
            sums[at(row + CELL_SUMS + CELL_CUES + p)] += total
            sums[at(row + CELL_SUMS + width + p)] += squares
        sums[at(row + CELLS)] += (stop - start) * (mine != 0)
        start, work = stop, pace(work + CACHE_MISS + 2 * planes * (stop - start))
