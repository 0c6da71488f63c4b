"""The twin of ``kernels/label_nodes.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._union_find import find_root


@twin
def label_nodes(count: int, parent: np.ndarray, place: np.ndarray, region: np.ndarray, first: np.ndarray) -> None:
    for node in range(count):
        root = find_root(parent, node)
        number = region[root]
        parent[node], region[node] = root, number
        if place[node] < first[at(number)]:
            first[at(number)] = place[node]
