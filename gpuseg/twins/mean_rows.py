"""The twin of ``kernels/mean_rows.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def mean_rows(count: int, channels: int, sums: np.ndarray, first_weight: float, means: np.ndarray) -> None:
    for channel in range(channels):  # outermost, as a loop over a few channels costs more to set up than to run
        weight = 1.0 if channel else first_weight
        for row in range(count // channels):
            items = np.float64(max(sums[at(row * (channels + 1) + channels)], 1))
            means[at(row * channels + channel)] = np.float64(sums[at(row * (channels + 1) + channel)]) / items * weight
