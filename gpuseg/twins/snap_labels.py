"""The twin of ``kernels/snap_labels.cu``. A vector holds a pixel's nine candidates."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._simd import LANES, first_least, load, splat

RUN = 32  # cells whose candidates are gathered before any is used, as a load waits for the stores that it spans


@twin
def snap_labels(
    count: int,
    pixels: np.ndarray,
    channels: int,
    cols: int,
    down: np.ndarray,
    across: np.ndarray,
    cells: np.ndarray,
    labels: np.ndarray,
    cell_rows: int,
    cell_cols: int,
    stiffness: float,
    out: np.ndarray,
) -> None:
    plane, lines = cell_rows * cell_cols, count // cols
    colours, names = np.zeros((RUN, channels * LANES), np.float32), np.zeros((RUN, LANES + 1), np.int32)
    centres = np.full((RUN, 2 * LANES), np.inf, np.float32)  # down and then across; an empty cell is infinitely far
    lefts, mixed = np.full(cell_cols + 1, cols), np.empty(cell_cols, np.int64)  # each cell's first pixel
    for i in range(cols - 1, -1, -1):
        lefts[int(across[i])] = i
    for col in range(cell_cols - 1, -1, -1):
        lefts[col] = min(lefts[col], lefts[col + 1])

    bottom = 0
    while bottom < lines:
        row, top = int(down[bottom]), bottom
        while bottom < lines and int(down[bottom]) == row:
            bottom += 1
        above, own, below = max(row - 1, 0) * cell_cols, row * cell_cols, min(row + 1, cell_rows - 1) * cell_cols

        # Most cells have one label all round, and so have their pixels.
        for line in range(top, bottom):
            for i in range(cols):
                pixel = at(line * cols + i)
                out[pixel] = labels[at(own + np.int32(across[i]))] * (pixels[pixel] == pixels[pixel])
        found = 0
        for col in range(cell_cols):
            before, after, differs = max(col - 1, 0), min(col + 1, cell_cols - 1), 0
            for start in (above, own, below):
                for other in (before, col, after):
                    differs |= labels[at(start + other)] ^ labels[at(own + col)]
            mixed[at(found)] = col
            found += differs != 0

        for run in range(0, found, RUN):
            for slot in range(min(RUN, found - run)):
                for lane in range(9):
                    y, x = row + lane // 3 - 1, mixed[at(run + slot)] + lane % 3 - 1
                    inside = (at(y) < at(cell_rows)) & (at(x) < at(cell_cols))
                    cell = y * cell_cols + x if inside else 0
                    names[slot, lane] = name = labels[at(cell)] * inside
                    centres[slot, lane] = np.float32(y) + np.float32(0.5 if name else np.inf)
                    centres[slot, LANES + lane] = np.float32(x) + np.float32(0.5)
                    for channel in range(channels):
                        colours[slot, at(channel * LANES + lane)] = cells[at(channel * plane + cell)]
            for line in range(top, bottom):
                for slot in range(min(RUN, found - run)):
                    col, dy = mixed[at(run + slot)], load(centres, 2 * slot * LANES) - splat(down[line])
                    for i in range(lefts[at(col)], lefts[at(col + 1)]):
                        dx = load(centres, (2 * slot + 1) * LANES) - splat(across[at(i)])
                        cost, pixel = splat(stiffness) * (dy * dy + dx * dx), line * cols + i
                        for channel in range(channels):
                            colour = load(colours, (slot * channels + channel) * LANES)
                            difference = splat(pixels[at(channel * count + pixel)]) - colour
                            cost = cost + difference * difference
                        out[at(pixel)] = names[slot, at(first_least(cost))]
