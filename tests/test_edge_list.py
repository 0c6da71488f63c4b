"""Felzenszwalb's method on graphs."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import Delaunay

from gpuseg import graph
from gpuseg.backend.devices import CPU
from gpuseg.stages.merging.edge_list import segment_edges
from tests import reference
from tests.test_merge import expected_labels, random_graph


@pytest.mark.parametrize("seed", range(6))
def test_an_edge_list_equals_the_sequential_algorithm(backend, seed):
    rng = np.random.default_rng(seed)
    ends, weights = random_graph(rng, 200, 150 * seed)
    job = 200, float(rng.choice([1, 8, 50])), int(rng.choice([1, 4, 30]))
    labels = segment_edges(backend, backend.adopt(ends.astype(np.int64)), backend.adopt(weights), *job)
    assert_array_equal(CPU.adopt(labels) + 1, expected_labels(ends, weights, *job))


def upper_triangle(rng, nodes=120):
    """Distinct pairs in order, with many equal weights and some of 0."""
    rows, columns = np.nonzero(np.triu(rng.random((nodes, nodes)) < 0.04, 1))
    return rows, columns, rng.integers(0, 8, len(rows)) * 2.0


@pytest.mark.parametrize("seed", range(3))
def test_either_triangle_or_both_give_the_sequential_labels(device, seed):
    rng = np.random.default_rng(seed)
    rows, columns, weights = upper_triangle(rng)
    expected = expected_labels(np.column_stack([rows, columns]), weights, 120, 3, 5) - 1
    assert expected.max() > 3

    def both(extra):
        return sparse.coo_array((np.r_[weights + extra, weights], (np.r_[rows, columns], np.r_[columns, rows])), shape)

    shape = (120, 120)
    upper = sparse.coo_array((weights, (rows, columns)), shape)
    for costs in (upper, upper.T.tocsc(), sparse.csr_matrix(upper, dtype=np.uint8), both(0), both(3)):
        labels = graph.felzenszwalb(costs, 3, 5, device=device)
        assert labels.dtype == np.int32
        assert_array_equal(labels, expected)


def test_a_stored_zero_is_an_edge_and_a_lone_node_is_a_region(device):
    costs = sparse.coo_array(([0, -0.0, np.inf, 1], ([0, 4, 2, 3], [2, 1, 1, 3])), shape=(5, 5))
    assert_array_equal(graph.felzenszwalb(costs, 0, device=device), [0, 1, 0, 2, 1])
    assert_array_equal(graph.felzenszwalb(costs, 0, 3, device=device), [0, 0, 0, 1, 0])
    assert_array_equal(graph.felzenszwalb(sparse.csr_array((3, 3)), 10, 2, device=device), [0, 1, 2])


def test_a_fixed_cut_is_the_spanning_tree_without_its_heavy_edges(device):
    rows, columns, weights = upper_triangle(np.random.default_rng(0))
    costs = sparse.csr_array((weights + 1, (rows, columns)), (120, 120))
    tree = csgraph.minimum_spanning_tree(costs.toarray()).toarray()
    expected = csgraph.connected_components(tree * (tree <= 5), directed=False)[1]
    assert_array_equal(graph.felzenszwalb(costs, cut_at=5, device=device) + 1, reference.renumber(expected))


def test_a_threshold_function(device):
    rows, columns, weights = upper_triangle(np.random.default_rng(1))
    costs, sets = sparse.coo_array((weights, (rows, columns)), (120, 120)), reference.Sets(120)
    sets.merge_by(sorted(zip(weights, rows, columns, strict=True)), threshold=lambda size: size % 3 * 2)
    labels = graph.felzenszwalb(costs, threshold=lambda size: size % 3 * 2, device=device)
    assert_array_equal(labels + 1, sets.labels(np.ones(120, bool)))


def test_a_matrix_on_a_gpu_gives_labels_there(cupy):
    from cupyx.scipy.sparse import csr_array

    parts = np.array([0.0, 9, 1]), np.array([1, 2, 3], np.int32), np.array([0, 1, 2, 3, 3], np.int32)
    labels = graph.felzenszwalb(csr_array(tuple(map(cupy.asarray, parts)), shape=(4, 4)), 2)
    assert_array_equal(labels.get(), [0, 0, 1, 1])


def mesh(seed):
    """Three edges for each face of a triangulation, with costs that differ between repeats, and the least of each."""
    rng = np.random.default_rng(seed)
    ends = Delaunay(rng.random((60, 2))).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    ends = np.where(rng.random((len(ends), 1)) < 0.5, ends, ends[:, ::-1])
    weights, least = rng.integers(0, 12, len(ends)).astype(float), {}
    for pair, weight in zip(map(tuple, np.sort(ends)), weights, strict=True):
        least[pair] = min(least.get(pair, np.inf), weight)
    pairs = sorted(least)
    expected = expected_labels(np.array(pairs), np.array([least[pair] for pair in pairs]), 60, 3, 3) - 1
    assert expected.max() > 3
    return ends, np.where(weights > 0, weights, -1e-7), expected


def compressed(ends, weights):
    order = np.argsort(ends[:, 0], kind="stable")
    return weights[order], ends[order, 1], np.searchsorted(ends[order, 0], np.arange(61)).astype(ends.dtype)


@pytest.mark.parametrize("seed", range(2))
def test_the_least_of_an_edges_repeats_counts(device, seed):
    ends, weights, expected = mesh(seed)
    values, *pattern = compressed(ends, weights)
    for costs in (
        sparse.coo_array((weights, ends.T), (60, 60)),
        sparse.coo_matrix((np.r_[weights, weights], np.r_[ends, ends[:, ::-1]].T), (60, 60)),
        sparse.csr_array((values, *pattern), (60, 60)),
        sparse.csc_array((values, *pattern), (60, 60)),
        sparse.bsr_array((values[:, None, None], *pattern), (60, 60)),
        (ends, weights),
        (ends[::-1].T.astype(">u2"), weights[::-1, None].astype("f4")),
    ):
        before = pickle.dumps(costs[1] if isinstance(costs, tuple) else costs.data)
        assert_array_equal(graph.felzenszwalb(costs, 3, 3, device=device), expected)
        assert pickle.dumps(costs[1] if isinstance(costs, tuple) else costs.data) == before


@pytest.mark.filterwarnings("ignore:Sparse")
def test_repeats_in_tensors():
    torch = pytest.importorskip("torch")
    ends, weights, expected = mesh(0)
    edges, costs = torch.tensor(ends.T), torch.tensor(weights, requires_grad=True)
    by_rows = torch.sparse_csr_tensor(*map(torch.tensor, compressed(ends, weights)[::-1]), (60, 60))
    for given in (torch.sparse_coo_tensor(edges, costs, (60, 60)), by_rows, (edges, weights), (ends, costs)):
        assert_array_equal(graph.felzenszwalb(given, 3, 3, device="cpu").numpy(), expected)


def test_a_list_on_a_gpu_gives_labels_there(cupy):
    ends, weights, expected = mesh(0)
    for given in ((cupy.asarray(ends.T), cupy.asarray(weights)), (ends, cupy.asarray(weights))):
        assert_array_equal(graph.felzenszwalb(given, 3, 3).get(), expected)


@pytest.mark.parametrize("below", [np.float32(-1e-7), np.float16(-1e-3)])
def test_rounding_below_zero_counts_as_zero(device, below):
    assert not graph.felzenszwalb(([[0, 1]], [below]), 0, device=device).any()
    assert not graph.felzenszwalb(sparse.csr_array([[0, -1e-7], [-1e-7, 0]]), 0, device=device).any()
    affinity = np.kron(np.eye(2), np.ones((2, 2))) - 1e-7
    assert_array_equal(graph.normalized_cut(affinity, 2, device=device), [0, 0, 1, 1])


def test_nodes_that_no_edge_names(device):
    assert_array_equal(graph.felzenszwalb(([[0, 2], [0, 3]], [1, 1]), 9, n_nodes=5, device=device), [0, 1, 0, 0, 2])
    assert_array_equal(graph.felzenszwalb(([], []), 9, 2, n_nodes=2, device=device), [0, 1])
    for costs in (([[0, 2]], [1]), sparse.csr_array((3, 3))):
        with pytest.raises(ValueError, match="n_nodes=2"):
            graph.felzenszwalb(costs, 9, n_nodes=2, device=device)


@pytest.mark.parametrize(
    ("costs", "scale", "error", "message"),
    [
        (np.ones((2, 2)), 1, TypeError, "costs is a dense ndarray"),
        (sparse.csr_array(np.ones((2, 3))), 1, ValueError, r"costs has shape \(2, 3\)"),
        (
            sparse.csr_array([[0, 1j], [0, 0]]),
            1,
            TypeError,
            "costs must be an array of real numbers, not dtype complex",
        ),
        (sparse.csr_array([[0, 1], [-2, 0]]), 1, ValueError, r"costs\[1, 0\] is -2"),
        (sparse.csr_array([[0, np.nan], [0, 0]]), 1, ValueError, r"costs\[0, 1\] is nan"),
        (sparse.csr_array([[0, 1], [0, 0]]), None, TypeError, "scale=None"),
        (sparse.coo_array(([3, -1.0], ([0, 0], [1, 1])), (2, 2)), 1, ValueError, r"costs\[0, 1\] is -1"),
        (([[0, 1], [1, 2]], [np.inf, -0.001]), 1, ValueError, r"weights\[1\] is -0.001"),
        (([[0, 1, 2]], [1]), 1, ValueError, r"edges has shape \(1, 3\)"),
        (([[0, 1]], [[1, 2]]), 1, ValueError, r"weights has shape \(1, 2\)"),
        (([[0, 1.5]], [1]), 1, TypeError, "edges has dtype float64"),
        (([[0, -1]], [1]), 1, ValueError, "edges holds -1"),
        (([], []), 1, ValueError, "edges is empty"),
    ],
)
def test_a_bad_argument_is_named(costs, scale, error, message):
    with pytest.raises(error, match=f"{message}.*give"):
        graph.felzenszwalb(costs, scale)
