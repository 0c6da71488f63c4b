"""The twin of ``kernels/nearest.cuh``."""

import math

import numpy as np

from gpuseg.twins._jit import at, inline


@inline
def distance_between(points: np.ndarray, width: int, a: int, b: int) -> float:
    total = 0.0
    for axis in range(width):
        gap = points[at(a * width + axis)] - points[at(b * width + axis)]
        total += gap * gap
    return math.sqrt(total)


@inline
def offer(indices: np.ndarray, distances: np.ndarray, start: int, k: int, other: int, distance: float) -> None:
    place = start + k
    while place > start:
        ahead = distances[at(place - 1)]
        if ahead < distance or (ahead == distance and indices[at(place - 1)] < other):
            break
        if place < start + k:
            indices[at(place)], distances[at(place)] = indices[at(place - 1)], ahead
        place -= 1
    if place < start + k:
        indices[at(place)], distances[at(place)] = other, distance
