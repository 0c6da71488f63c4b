"""A tree of merges as SciPy lists one. These loops run on the host, for every device, and only on request."""

import numpy as np

from gpuseg.twins._jit import twin


@twin
def linkage_rows(pairs: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return SciPy's linkage matrix, given for each merge of a whole tree a leaf from each side, counted from 0."""
    leaves = len(pairs) + 1
    above, members, rows = np.arange(2 * leaves - 1), np.ones(2 * leaves - 1), np.empty((len(pairs), 4))
    for merge in range(len(pairs)):
        node = leaves + merge
        members[node] = 0
        for side in range(2):
            top = pairs[merge, side]
            while above[top] != top:
                above[top] = above[above[top]]
                top = above[top]
            above[top], rows[merge, side] = node, top
            members[node] += members[top]
        rows[merge, 0], rows[merge, 1] = min(rows[merge, 0], rows[merge, 1]), max(rows[merge, 0], rows[merge, 1])
        rows[merge, 2], rows[merge, 3] = distances[merge], members[node]
    return rows


@twin
def enclose(children: np.ndarray, boxes: np.ndarray) -> None:
    """Fill in the boxes of the merges, which follow those of the leaves. A box is its starts and then its stops."""
    axes = boxes.shape[1] // 2
    for merge in range(len(children)):
        node, a, b = len(children) + 1 + merge, children[merge, 0], children[merge, 1]
        for axis in range(axes):
            boxes[node, axis] = min(boxes[a, axis], boxes[b, axis])
            boxes[node, axes + axis] = max(boxes[a, axes + axis], boxes[b, axes + axis])


@twin
def leaf_spans(children: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return each node's start and stop among the leaves, in an order that keeps each node's leaves together."""
    leaves = len(children) + 1
    spans = np.zeros((2 * leaves - 1, 2), np.int32)
    spans[-1, 1] = leaves
    for merge in range(len(children) - 1, -1, -1):
        node, a, b = leaves + merge, children[merge, 0], children[merge, 1]
        middle = spans[node, 0] + (1 if a < leaves else members[a - leaves])
        spans[a, 0], spans[a, 1], spans[b, 0], spans[b, 1] = spans[node, 0], middle, middle, spans[node, 1]
    return spans
