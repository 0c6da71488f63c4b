"""Affinity matrices for tests, and the dense oracle for their eigenvalues."""

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.spatial import KDTree


def from_links(nodes, a, b, weights):
    half = scipy.sparse.csr_array((np.broadcast_to(weights, len(a)).astype(float), (a, b)), shape=(nodes, nodes))
    return (half + half.T).tocsr()


def grid_links(rows, cols):
    index = np.arange(rows * cols).reshape(rows, cols)
    return np.r_[index[:-1].ravel(), index[:, :-1].ravel()], np.r_[index[1:].ravel(), index[:, 1:].ravel()]


def grid(side, weigh=np.ones):
    a, b = grid_links(side, side)
    return from_links(side * side, a, b, weigh(len(a)))


def nearly_apart(rng, side):
    """Tiles and a few specks, held together by links a trillion times fainter than the rest."""
    row, col = np.indices((side, side))
    tile = (2 * row // side * 2 + 2 * col // side).ravel()
    for speck in range(2):
        corner = rng.integers(side * (side - 2))
        tile[[corner, corner + 1, corner + side]] = 4 + speck
    a, b = grid_links(side, side)
    return from_links(side * side, a, b, np.where(tile[a] == tile[b], 1, 1e-12) * rng.uniform(0.5, 1, len(a)))


def neighbours(points, count):
    near = KDTree(points).query(points, count + 1)[1][:, 1:]
    return from_links(len(points), np.repeat(np.arange(len(points)), count), near.ravel(), 1)


def cliques(rng, nodes):
    """A ring of cliques of unequal sizes, with one link from each to the next."""
    clique = np.sort(rng.integers(nodes // 15, size=nodes))
    first = np.flatnonzero(np.diff(clique, prepend=-1))
    inside = scipy.sparse.csr_array((clique[:, None] == clique) - np.eye(nodes))
    return inside + from_links(nodes, first, np.roll(first, 1), 1)


def tree(rng, nodes):
    """Its hubs have many leaves."""
    return from_links(nodes, np.arange(1, nodes), (rng.random(nodes - 1) ** 3 * np.arange(1, nodes)).astype(int), 1)


def gaussian(points, sigma):
    return np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / (2 * sigma**2))


#: Each takes a generator and a side, and has about that side squared nodes.
HARD = {
    "flat": lambda rng, side: grid(side),
    "rough": lambda rng, side: grid(side, lambda links: rng.random(links) ** 3),
    "twelve decades": lambda rng, side: grid(side, lambda links: 10 ** rng.uniform(-12, 0, links)),
    "nearly apart": nearly_apart,
    "heavy loops": lambda rng, side: (
        grid(side, lambda links: np.exp(-8 * rng.random(links)))
        + scipy.sparse.diags_array(10 ** rng.uniform(0, 3, side * side))
    ),
    "ring": lambda rng, side: from_links(side**2, np.arange(side**2), np.roll(np.arange(side**2), 1), 1),
    "star": lambda rng, side: from_links(side**2, np.zeros(side**2 - 1, int), np.arange(1, side**2), 1),
    "tree": lambda rng, side: tree(rng, side**2),
    "cliques": lambda rng, side: cliques(rng, side**2),
    "neighbours in 2-D": lambda rng, side: neighbours(rng.random((side**2, 2)), 8),
    "neighbours in 20-D": lambda rng, side: neighbours(rng.normal(size=(side**2, 20)), 8),
    "blobs": lambda rng, side: neighbours(
        rng.normal(size=(side**2, 6)) + 2 * rng.normal(size=(5, 6))[rng.integers(5, size=side**2)], 6
    ),
    "dense": lambda rng, side: scipy.sparse.csr_array(gaussian(rng.normal(size=(side**2, 2)), 0.25)),
    "pieces": lambda rng, side: scipy.sparse.block_diag([grid(side - 4), grid(7), grid(7)], format="csr"),
}


def pencil(affinity, criterion):
    """Return the two dense matrices of a criterion's generalized eigenproblem."""
    weights = affinity.toarray() if scipy.sparse.issparse(affinity) else np.asarray(affinity, float)
    degree, identity = np.diag(weights.sum(axis=1)), np.eye(len(weights))
    if criterion == "average_association":
        return weights, identity
    return degree - weights, degree if criterion == "normalized_cut" else identity


def exact_values(affinity, k, criterion="normalized_cut"):
    values = scipy.linalg.eigh(*pencil(affinity, criterion), eigvals_only=True)
    return (values[::-1] if criterion == "average_association" else values)[:k]


def blocks(sizes, between=0.01, strengths=None, seed=0):
    """Return a noisy, shuffled block matrix, and its blocks numbered in order of their first nodes."""
    rng = np.random.default_rng(seed)
    block = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    inside = 1 if strengths is None else np.take(strengths, block)
    noise = rng.uniform(0.45, 0.55, (len(block), len(block)))
    first = np.unique(block, return_index=True)[1]
    return np.where(block[:, None] == block, inside, between) * (noise + noise.T), first.argsort().argsort()[block]
