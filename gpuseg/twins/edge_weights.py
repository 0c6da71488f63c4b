"""The twin of ``kernels/edge_weights.cu``."""

import math

import numpy as np

from gpuseg.twins._jit import at, twin

RUN = 256  # pixels whose edges stay in the first-level cache while each direction is filled in


@twin
def edge_weights(
    count: int,
    planes: np.ndarray,
    channels: int,
    pixels: int,
    steps: np.ndarray,
    directions: int,
    ends: np.ndarray,
    weights: np.ndarray,
) -> None:
    sums = np.empty(RUN)
    for start in range(0, pixels, RUN):
        run = min(RUN, pixels - start)
        for direction in range(directions):
            step = steps[direction]
            inside = min(run, pixels - start - step)
            for i in range(run):
                sums[i] = 0.0 if i < inside else np.inf
            for channel in range(channels):
                here = channel * pixels + start
                for i in range(inside):
                    difference = planes[at(here + i)] - planes[at(here + i + step)]
                    sums[i] += difference * difference
            for i in range(run):
                sums[i] = math.sqrt(sums[i]) if sums[i] < np.inf else np.inf
            for i in range(run):
                edge = (start + i) * directions + direction
                weights[at(edge)] = sums[i]
                ends[at(2 * edge)] = start + i
                ends[at(2 * edge + 1)] = start + i + (step if sums[i] < np.inf else 0)
