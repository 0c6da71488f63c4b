"""The CPU's single passes over a symmetric matrix, which may be the caller's own memory."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpuseg import cluster, graph
from gpuseg.backend.devices import CPU
from gpuseg.stages.spectral import METHODS
from tests import graphs


def examine(values, columns, starts):
    return CPU.as_symmetric(np.array(values, float), np.array(columns, int), np.array(starts))


def test_it_is_symmetric_just_when_it_equals_its_transpose():
    rng, found = np.random.default_rng(0), 0
    for nodes in rng.integers(1, 7, 1500):
        half = np.triu(rng.integers(3, size=(nodes, nodes)))
        dense = half + np.triu(half, 1).T
        for _ in range(rng.integers(3)):
            dense[*rng.integers(nodes, size=2)] = rng.integers(3)
        matrix = scipy.sparse.csr_array(dense)
        symmetric = examine(matrix.data, matrix.indices, matrix.indptr)
        assert (symmetric is not None) == np.array_equal(dense, dense.T)
        if symmetric:
            (ends, weights), found = symmetric.upper_entries(), found + 1
            assert_array_equal(ends, np.argwhere(np.triu(dense, 1)))
            assert_array_equal(weights, dense[*ends.T])
    assert 500 < found < 1200


@pytest.mark.parametrize(
    ("columns", "starts"),
    [
        ([2, 1, 0, 0], [0, 2, 3, 4]),
        ([1, 1, 0, 0], [0, 2, 4, 4]),
        ([0, 0], [0, 2, 2]),
        ([2, 0], [0, 1, 2]),
        ([-1, 0], [0, 1, 2]),
        ([1, 0], [0, 9, 2]),
        ([1, 0], [0, -1, 2]),
        ([1, 0], [0, 1, 3]),
    ],
)
def test_unsorted_repeated_and_stray_entries_are_not_taken_as_they_are(columns, starts):
    assert examine([1] * len(columns), columns, starts) is None


def test_nothing_writes_to_the_callers_matrix():
    matrix = scipy.sparse.csr_array(graphs.blocks((14, 11, 8), 0.002, (1.6, 1.4, 1.2))[0])
    matrix = matrix + matrix.T + scipy.sparse.eye_array(33, format="csr")
    parts = matrix.data, matrix.indices, matrix.indptr
    assert np.shares_memory(CPU.as_symmetric(*parts).values, matrix.data)
    before = [part.copy() for part in parts]
    for method in METHODS:
        labels = graph.normalized_cut(matrix, 3, method=method, device="cpu")
    graph.cut_value(matrix, labels, device="cpu")
    graph.cheeger_bounds(matrix, device="cpu")
    graph.eigenvectors(matrix, 3, criterion="average_association", device="cpu")
    graph.scott_longuet_higgins(matrix, 3, device="cpu")
    graph.felzenszwalb(matrix, cut_at=0.5, device="cpu")
    cluster.SpectralClustering(3, affinity="precomputed", device="cpu").fit(matrix)
    for part, copy in zip(parts, before, strict=True):
        assert_array_equal(part, copy)
