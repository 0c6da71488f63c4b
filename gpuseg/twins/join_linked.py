"""The twin of ``kernels/join_linked.cu``."""

import numpy as np

from gpuseg.twins._jit import at, twin


@twin
def join_linked(count: int, starts: np.ndarray, columns: np.ndarray, values: np.ndarray, parent: np.ndarray) -> None:
    for row in range(count):
        root = row
        for entry in range(starts[at(row)], starts[at(row + 1)]):
            other = columns[at(entry)]
            if other < row and values[at(entry)] != 0:
                while parent[at(other)] != other:
                    parent[at(other)] = parent[at(parent[at(other)])]
                    other = parent[at(other)]
                parent[at(max(root, other))] = min(root, other)
                root = min(root, other)
    for node in range(count):  # parents come first, so one pass leaves every path one step long
        parent[node] = parent[at(parent[node])]
