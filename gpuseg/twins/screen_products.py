"""The twin of ``kernels/screen_products.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._nearest import distance_between, offer


@twin
def screen_products(
    count: int,
    first_query: int,
    first_other: int,
    others: int,
    products: np.ndarray,
    floors: np.ndarray,
    points: np.ndarray,
    width: int,
    k: int,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    room = np.empty(count)
    for query in range(count):
        row = first_query + query
        room[query] = distances[row * k + k - 1] ** 2 - floors[row]
    for step in range(others):
        other = first_other + step
        floor = floors[other]
        for query in range(count):
            row = first_query + query
            if floor - 2 * products[at(step * count + query)] <= room[at(query)] and other != row:
                offer(indices, distances, row * k, k, other, distance_between(points, width, row, other))
                room[query] = distances[row * k + k - 1] ** 2 - floors[row]
