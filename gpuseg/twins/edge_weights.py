"""The twin of ``kernels/edge_weights.cu``."""

import math
from typing import Any

import numpy as np

from gpuseg.twins._jit import at, inline, twin

RUN = 128  # pixels whose edges stay in the first-level cache until every direction is done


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
    sums, both_ends = np.empty(directions * RUN), ends.view(np.uint64)
    for start in range(0, pixels, RUN):
        run = min(RUN, pixels - start)
        for direction in range(directions):
            step, row = steps[direction], direction * RUN
            inside = min(run, pixels - start - step)
            for i in range(run):
                sums[at(row + i)] = 0.0 if i < inside else np.inf
            for channel in range(channels):
                here = channel * pixels + start
                for i in range(inside):
                    difference = planes[at(here + i)] - planes[at(here + i + step)]
                    sums[at(row + i)] += difference * difference
            for i in range(run):
                sums[at(row + i)] = math.sqrt(sums[at(row + i)]) if sums[at(row + i)] < np.inf else np.inf
        # A tuple's length is a constant, and with one the loop that interleaves them vectorises.
        if directions == 4:
            _interleave(start, run, sums, (steps[0], steps[1], steps[2], steps[3]), both_ends, weights)
        elif directions == 2:
            _interleave(start, run, sums, (steps[0], steps[1]), both_ends, weights)
        else:
            _interleave(start, run, sums, steps, both_ends, weights)


@inline
def _interleave(
    start: int, run: int, planar: np.ndarray, steps: Any, both_ends: np.ndarray, weights: np.ndarray
) -> None:
    for i in range(run):
        for direction in range(len(steps)):
            edge, weight = at((start + i) * len(steps) + direction), planar[at(direction * RUN + i)]
            other = start + i + (steps[direction] if weight < np.inf else 0)
            weights[edge], both_ends[edge] = weight, at(start + i) | at(other) << at(32)
