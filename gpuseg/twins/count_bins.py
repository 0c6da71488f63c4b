"""The twin of ``kernels/count_bins.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin

SHARES = 8
RUN = 512  # items whose places are worked out together, in vector loops


@twin
def count_bins(
    count: int,
    region: np.ndarray,
    planes: np.ndarray,
    channels: int,
    low: np.ndarray,
    scale: np.ndarray,
    bins: int,
    counts: np.ndarray,
) -> None:
    steps, last = np.empty((channels, RUN), np.int32), np.float32((bins - 1) * SHARES - 1)
    for start in range(0, count, RUN):
        run = min(RUN, count - start)
        for channel in range(channels):
            origin, factor = low[channel], scale[channel] * np.float32(SHARES)
            for i in range(run):
                place = (planes[at(channel * count + start + i)] - origin) * factor
                steps[channel, i] = np.int32(min(max(place, np.float32(0)), last))
        for i in range(run):
            mine = region[at(start + i)]
            if mine:
                for channel in range(channels):  # innermost, so that one addition need not wait for the last
                    step = steps[channel, i]
                    lower, upper = (mine * channels + channel) * bins + step // SHARES, step % SHARES
                    counts[at(lower)] += SHARES - upper
                    counts[at(lower + 1)] += upper
