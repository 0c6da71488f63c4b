"""The twin of ``kernels/cell_codes.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def cell_codes(count: int, cells: np.ndarray, width: int, bits: int, codes: np.ndarray) -> None:
    spread = np.zeros(256, np.int64)  # each byte, with its bits `width` apart
    for byte in range(256):
        for bit in range(min(bits, 8)):
            spread[byte] |= (byte >> bit & 1) << bit * width
    for point in range(count):
        code = 0
        for axis in range(width):
            cell = cells[at(point * width + axis)]
            for bit in range(0, bits, 8):
                code |= spread[at(cell >> bit & 255)] << (bit * width + width - 1 - axis)
        codes[point] = code
