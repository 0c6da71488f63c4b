"""The twin of ``kernels/snap_labels.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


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
    # A row of pixels meets one candidate each at a time. The candidates' values are spread to the pixels' columns
    # once for each row of cells, so that the loops over pixels are contiguous.
    colours, names = np.empty((9, channels, cols), np.float32), np.empty((9, cols), np.int32)
    dx_squared, cost, least = np.empty((3, cols), np.float32), np.empty(cols, np.float32), np.empty(cols, np.float32)
    for step in range(3):
        for i in range(cols):
            dx = np.float32(int(across[i]) + step - 1) + np.float32(0.5) - across[i]
            dx_squared[step, i] = dx * dx
    spread_to = -2
    for line in range(count // cols):
        middle, start = int(down[line]), line * cols
        first_row, stop_row = max(middle - 1, 0), min(middle + 2, cell_rows)
        for row in range(max(first_row, spread_to + 1), stop_row):
            for step in range(3):
                slot = (row + 1) % 3 * 3 + step
                for i in range(cols):
                    col = int(across[i]) + step - 1
                    inside = 0 <= col < cell_cols
                    cell = row * cell_cols + col if inside else 0
                    names[slot, i] = labels[at(cell)] if inside else 0
                    for channel in range(channels):
                        colours[slot, channel, i] = cells[at(channel * cell_rows * cell_cols + cell)]
        spread_to = middle + 1
        for i in range(cols):
            least[i], out[at(start + i)] = np.inf, 0
        for row in range(first_row, stop_row):
            dy = np.float32(row) + np.float32(0.5) - down[line]
            for step in range(3):
                slot = (row + 1) % 3 * 3 + step
                for i in range(cols):
                    cost[i] = np.float32(stiffness) * (dy * dy + dx_squared[step, i])
                for channel in range(channels):
                    for i in range(cols):
                        difference = pixels[at(channel * count + start + i)] - colours[slot, channel, i]
                        cost[i] += difference * difference
                for i in range(cols):
                    name, so_far, chosen = names[slot, i], least[i], out[at(start + i)]
                    better = (name != 0) & (cost[i] < so_far)
                    least[i] = cost[i] if better else so_far
                    out[at(start + i)] = name if better else chosen
