"""The twin of ``kernels/squared_slope.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def squared_slope(count: int, source: np.ndarray, depth: int, rows: int, cols: int, out: np.ndarray) -> None:
    dx = np.empty(cols, np.float32)
    row, layer = -1, 0
    for start in range(0, count, cols):
        row, layer = (row + 1, layer) if row + 1 < rows else (0, (layer + 1) % depth)
        up, down = start - cols * (row > 0), start + cols * (row + 1 < rows)
        front, back = start - rows * cols * (layer > 0), start + rows * cols * (layer + 1 < depth)
        for i in range(cols - 2):
            dx[at(i + 1)] = source[at(start + i + 2)] - source[at(start + i)]
        dx[0] = source[start + min(1, cols - 1)] - source[start]
        dx[cols - 1] = source[start + cols - 1] - source[start + max(cols - 2, 0)]
        for i in range(cols):
            dy, dz = source[at(down + i)] - source[at(up + i)], source[at(back + i)] - source[at(front + i)]
            out[at(start + i)] = (dz * dz + dy * dy + dx[i] * dx[i]) * np.float32(0.25)
