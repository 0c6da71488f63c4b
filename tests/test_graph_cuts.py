"""Cuts and scores against known blocks and brute force, and the checks of an affinity."""

import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpuseg import graph
from gpuseg.stages import spectral
from gpuseg.stages.spectral.scores import SCORES
from tests import graphs

SIZES, STRENGTHS = (14, 11, 8, 6), (1.6, 1.4, 1.2, 1)


def by_definition(affinity, labels, criterion):
    terms = []
    for label in set(labels):
        inside = np.asarray(labels) == label
        cut, volume = affinity[inside][:, ~inside].sum(), affinity[inside].sum()
        if criterion in ("normalized_cut", "conductance"):
            terms.append(cut / volume if volume else 0)
        else:
            terms.append((cut if criterion == "average_cut" else volume - cut) / inside.sum())
    return max(terms) if criterion == "conductance" else sum(terms)


def random_graph(seed, nodes, density=0.6):
    rng = np.random.default_rng(seed)
    half = np.triu(rng.random((nodes, nodes)) * (rng.random((nodes, nodes)) < density))
    return half + half.T


@pytest.mark.parametrize("criterion", spectral.CRITERIA)
@pytest.mark.parametrize("method", spectral.METHODS)
def test_every_method_finds_the_blocks(device, method, criterion):
    affinity, expected = graphs.blocks(SIZES, 0.002, STRENGTHS)
    labels = graph.normalized_cut(affinity, 4, method=method, criterion=criterion, device=device)
    assert labels.dtype == np.int32
    assert_array_equal(labels, expected)


@pytest.mark.parametrize("method", ["auto", "successive", "perona_freeman", "condense"])
def test_open_ended_methods_count_the_blocks(device, method):
    affinity, expected = graphs.blocks(SIZES, 0.002, STRENGTHS)
    assert_array_equal(graph.normalized_cut(affinity, method=method, n_vectors=4, device=device), expected)
    assert not graph.normalized_cut(affinity, method=method, max_ncut=1e-4, device=device).any()


def test_a_smooth_vector_marks_no_boundary():
    path = graphs.from_links(300, np.arange(299), np.arange(1, 300), 1)
    assert not graph.normalized_cut(path, max_ncut=0.01, device="cpu").any()
    halves = graph.normalized_cut(path, max_ncut=0.01, max_smoothness=1, split="median", device="cpu")
    assert_array_equal(halves, np.arange(300) // 150)


@pytest.mark.parametrize("split", spectral.SPLITS)
@pytest.mark.parametrize("seed", range(3))
def test_two_way_splits(device, split, seed):
    affinity = graphs.gaussian(np.random.default_rng(seed).normal(size=(30, 2)), 1)
    vector = scipy.linalg.eigh(*graphs.pencil(affinity, "normalized_cut"))[1][:, 1]
    evenly = np.linspace(vector.min(), vector.max(), 17)[1:-1]
    points = {"zero": [0], "mean": [vector.mean()], "median": [np.median(vector)], "best": evenly}[split]
    upper = min((vector > point for point in points), key=lambda side: by_definition(affinity, side, "normalized_cut"))
    assert_array_equal(graph.normalized_cut(affinity, 2, split=split, n_splits=15, device=device), upper != upper[0])


@pytest.mark.parametrize("method", spectral.METHODS)
def test_there_are_exactly_as_many_segments_as_asked(device, method):
    cases = [np.ones((7, 7)), graphs.HARD["star"](None, 3), random_graph(0, 12, 0.15), random_graph(1, 9)]
    for index, affinity in enumerate(cases):
        for count in range(1, affinity.shape[0] + 1) if device == "cpu" else [5]:
            options = {"criterion": spectral.CRITERIA[(count + index) % 3], "split": spectral.SPLITS[count % 4]}
            labels = graph.normalized_cut(affinity, count, method=method, device=device, **options)
            distinct, first = np.unique(labels, return_index=True)
            assert_array_equal(distinct, range(count))
            assert_array_equal(first, np.sort(first))


def test_greedy_merging_follows_the_criterion():
    affinity = graphs.gaussian(np.random.default_rng(0).normal(size=(9, 2)), 1)
    for criterion, sign in zip(spectral.CRITERIA, (1, 1, -1), strict=True):
        labels = np.arange(9)
        while len(set(labels)) > 3:
            merges = [np.where(labels == b, a, labels) for a, b in itertools.combinations(sorted(set(labels)), 2)]
            labels = min(merges, key=lambda merged: sign * by_definition(affinity, merged, criterion))
        found = graph.normalized_cut(affinity, 3, method="merge", criterion=criterion, n_clusters=9, device="cpu")
        assert_array_equal(found, np.unique(labels, return_inverse=True)[1])


def test_pieces_are_parted_first(device):
    joined = scipy.linalg.block_diag(np.ones((3, 3)), np.ones((2, 2))) + 0.001
    affinity = scipy.linalg.block_diag([[0]], np.ones((2, 2)), joined, np.ones((3, 3)))
    for count, expected in {2: "00011111000", 3: "00011111222", 4: "01122222333", 5: "01122233444"}.items():
        assert "".join(map(str, graph.normalized_cut(affinity, count, device=device))) == expected
    assert "".join(map(str, graph.normalized_cut(affinity, device=device))) == "01122233444"


def test_graphs_of_one_and_two_nodes(device):
    assert_array_equal(graph.normalized_cut([[0]], device=device), [0])
    assert_array_equal(graph.normalized_cut([[0, 1], [1, 0]], device=device), [0, 0])
    assert_array_equal(graph.normalized_cut([[0, 1], [1, 0]], 2, device=device), [0, 1])
    assert_array_equal(graph.normalized_cut(np.zeros((2, 2)), device=device), [0, 1])


@pytest.mark.parametrize("seed", range(4))
def test_cut_values_are_as_defined(device, seed):
    affinity, labels = 7 * random_graph(seed, 9, 0.3), np.random.default_rng(seed).choice([-5, 0, 3, 99], 9)
    for criterion in SCORES:
        for given in (affinity, scipy.sparse.coo_matrix(affinity)):
            value = graph.cut_value(given, labels, criterion=criterion, device=device)
            assert value == pytest.approx(by_definition(affinity, labels, criterion))


@pytest.mark.parametrize("seed", range(6))
def test_cheeger_bounds_hold_the_least_conductance(device, seed):
    affinity = random_graph(seed, 7, 0.4) + 0.01 * np.eye(7)
    sides = [(0, *rest) for rest in itertools.product((0, 1), repeat=6) if any(rest)]
    lower, upper = graph.cheeger_bounds(affinity, device=device)
    assert lower <= min(by_definition(affinity, side, "conductance") for side in sides) <= upper
    assert (2 * lower, upper**2 / 2) == pytest.approx([graphs.exact_values(affinity, 2)[1]] * 2)


@pytest.mark.parametrize("normalized", [False, True])
def test_rows_of_q(device, normalized):
    affinity, block = graphs.blocks(SIZES)
    root = np.sqrt(affinity.sum(axis=1))
    vectors = np.linalg.eigh(affinity / root / root[:, None] if normalized else affinity)[1][:, -4:]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    q = graph.scott_longuet_higgins(affinity, 4, normalized=normalized, device=device)
    assert_allclose(q.rows([5, 0]), vectors[[5, 0]] @ vectors.T, atol=1e-10)
    assert_array_equal(q.rows(3) > 0.5, block == block[3])
    assert (q.shape, q.vectors.shape) == ((39, 39), (39, 4))
    with pytest.raises(ValueError, match="nodes=39"):
        q.rows([0, 39])


def test_nystrom(device):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 2)) + 4 * rng.integers(3, size=(300, 1))
    exact_values, exact = scipy.linalg.eigh(*graphs.pencil(graphs.gaussian(points, 2), "normalized_cut"))
    for n_samples, error in (60, 1e-2), (1000, 1e-6):
        values, vectors = graph.nystrom(points + 1e6, 4, n_samples=n_samples, sigma=2, device=device)
        assert_allclose(values, exact_values[:4], rtol=error, atol=1e-9)
        assert np.linalg.norm(np.abs(vectors) - np.abs(exact[:, :4])) < 3 * error * np.linalg.norm(exact[:, :4])
    assert_allclose(*(graph.nystrom(points * unit, 3, n_samples=30, device=device)[0] for unit in (1, 50)), atol=1e-9)
    with pytest.raises(ValueError, match="k=2 is more than the 1 independent"):
        graph.nystrom(np.ones((9, 2)), 2, n_samples=5, device=device)
    with pytest.raises(ValueError, match="features holds NaN"):
        graph.nystrom([[0], [np.nan]], 1, n_samples=2, device=device)
    with pytest.raises(ValueError, match="features has masked"):
        graph.nystrom(np.ma.masked_greater(points, 7), 1, n_samples=2, device=device)


def test_every_kind_of_matrix_is_read_and_left_alone(device):
    affinity, expected = graphs.blocks((6, 5))
    csr = scipy.sparse.csr_array(affinity)
    doubled = scipy.sparse.csr_array((np.repeat(csr.data / 2, 2), np.repeat(csr.indices, 2), 2 * csr.indptr))
    rounded = affinity.astype("f4") * (1 + np.tri(11, dtype="f4") * 2e-7)
    dense = [affinity.tolist(), affinity.astype(">f4").T, affinity > 0.5, (affinity * 200).astype("u1"), rounded]
    for given in [*dense, doubled, csr.tocsc(), csr.todok(), csr.todia(), scipy.sparse.lil_matrix(csr), csr > 0.5]:
        assert_array_equal(graph.normalized_cut(given, 2, device=device), expected)
    assert doubled.nnz == 2 * csr.nnz


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tensors_come_back_as_tensors():
    torch = pytest.importorskip("torch")
    affinity, expected = graphs.blocks((6, 5))
    tensor = torch.tensor(affinity, requires_grad=True)
    for given in tensor, tensor.to_sparse(), tensor.to_sparse_csr():
        assert torch.equal(graph.normalized_cut(given, 2), torch.tensor(expected, dtype=torch.int32))


def test_device_arrays_stay_on_the_device(cupy):
    import cupyx.scipy.sparse

    affinity, expected = graphs.blocks((6, 5))
    for given in cupy.asarray(affinity), cupyx.scipy.sparse.csr_array(scipy.sparse.csr_array(affinity)):
        for device in "auto", "cpu":
            assert_array_equal(graph.normalized_cut(given, 2, device=device).get(), expected)


@pytest.mark.parametrize(
    ("affinity", "message"),
    [
        ([[0, 1], [2, 0]], r"not symmetric: \[1, 0\]"),
        ([[1, 1e-12], [0, 1]], r"not symmetric: \[0, 1\]"),
        ([[0, -1], [-1, 0]], r"affinity\[0, 1\] is -1"),
        ([[0, 1], [1, np.nan]], r"affinity\[1, 1\] is nan"),
        ([[np.inf]], "is inf"),
        (np.ones((2, 3)), r"shape \(2, 3\)"),
        (scipy.sparse.csr_array((0, 0)), r"shape \(0, 0\)"),
        (scipy.sparse.csr_array([[1j]]), "real numbers"),
    ],
)
def test_a_bad_affinity_is_refused(device, affinity, message):
    with pytest.raises((ValueError, TypeError), match=message):
        graph.eigenvectors(affinity, 1, device=device)


@pytest.mark.parametrize(
    "option",
    [{"n_segments": 4}, {"n_segments": 0}, {"method": "kmeans"}, {"criterion": "x"}, {"tol": 0}, {"splitt": "zero"}],
)
def test_a_bad_option_is_named(option):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(option))}="):
        graph.normalized_cut(np.ones((3, 3)), **option)


def test_a_huge_dense_affinity_is_refused_at_once():
    with pytest.raises(MemoryError, match="nystrom"):
        graph.normalized_cut(np.broadcast_to(1.0, (256**2, 256**2)), 2)
