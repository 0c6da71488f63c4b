"""The twin of ``kernels/finish_statistics.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def finish_statistics(count: int, channels: int, statistics: np.ndarray, columns: np.ndarray) -> None:
    regions = count // channels
    for region in range(regions):
        for channel in range(channels):
            row, out = 6 * (region * channels + channel), channel * regions + region
            pixels, origin, total = statistics[at(row)], statistics[at(row + 1)], statistics[at(row + 2)]
            squares, least, most = statistics[at(row + 3)], statistics[at(row + 4)], statistics[at(row + 5)]
            if not pixels:
                pixels = least = most = np.nan
            columns[at(out)] = least if least == most else (origin * pixels + total) / pixels
            columns[at(out + count)] = np.sqrt((0.0 if squares < 0 else squares) / pixels)
            columns[at(out + 2 * count)], columns[at(out + 3 * count)] = least, most
