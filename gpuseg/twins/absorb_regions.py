"""The twin of ``kernels/absorb_regions.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._region_sums import HOOKED, root_of


@twin
def absorb_regions(
    count: int,
    hooked: np.ndarray,
    tally: np.ndarray,
    parent: np.ndarray,
    heights: np.ndarray,
    this_round: int,
    sums: np.ndarray,
    width: int,
    outlines: np.ndarray,
    outline_width: int,
    histograms: np.ndarray,
    bins: int,
    tops: np.ndarray,
    changed_in: np.ndarray,
) -> None:
    for item in range(min(count, tally[HOOKED])):
        region = hooked[at(item)]
        root = root_of(parent, region)
        for i in range(width):
            sums[at(root * width + i)] += sums[at(region * width + i)]
        for i in range(outline_width):
            outlines[at(root * outline_width + i)] += outlines[at(region * outline_width + i)]
        for i in range(bins):
            histograms[at(root * bins + i)] += histograms[at(region * bins + i)]
        tops[at(root)], changed_in[at(root)] = max(tops[at(root)], heights[at(region)]), this_round
