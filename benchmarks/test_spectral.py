"""The eigensolver and the cuts of graphs, beside their peers. Answers are checked before they are timed."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from benchmarks.inputs import feature_map, grid_affinity
from benchmarks.sweep.peers import token_cut
from gpuseg import feature_cut, graph
from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU

VECTORS = 8
SHAPES = {"small": (321, 481), "1mp": (800, 1280), "4mp": (1600, 2560)}


def rayleigh_quotients(affinity, vectors):
    links, degree = affinity.tocoo(), affinity.sum(axis=1)
    return np.array([links.data @ (y[links.row] - y[links.col]) ** 2 / (2 * degree @ y**2) for y in vectors.T])


@pytest.fixture(scope="module")
def affinity_of(small_photos, photos):
    from PIL import Image

    @cache
    def make(size):
        if size == "small":
            return grid_affinity(small_photos[0])
        shape = np.minimum(SHAPES[size], np.array(photos[0].shape[:2]) // (2 if size == "1mp" else 1))
        return grid_affinity(np.asarray(Image.fromarray(photos[0]).resize(shape[::-1].tolist())))

    return make


@pytest.fixture(scope="module")
def exact_values(affinity_of):
    """Shift-invert Lanczos. At 4 MP its factors are too large, and our own solver at a tight tolerance stands in."""

    @cache
    def solve(size):
        affinity = affinity_of(size)
        if size == "4mp":
            return graph.eigenvectors(affinity, VECTORS, tol=1e-4)[0]
        degree = scipy.sparse.diags_array(affinity.sum(axis=1))
        shifted = ((1 + 1e-9) * degree - affinity).tocsc()
        factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        inverse = LinearOperator(affinity.shape, factors.solve, dtype=float)
        return np.sort(eigsh(degree - affinity, VECTORS, degree, sigma=-1e-9, OPinv=inverse)[0])

    return solve


@pytest.mark.parametrize("size", SHAPES)
def test_eigenvectors(benchmark, size, affinity_of, exact_values, device, synchronize, report):
    affinity, backend = affinity_of(size), select_backend(device)
    with backend.active():
        given = backend.sparse.csr_array(affinity)

    def solve():
        vectors = graph.eigenvectors(given, VECTORS, device=device)[1]
        synchronize()
        return vectors

    error = np.abs(rayleigh_quotients(affinity, CPU.adopt(solve()))[1:] / exact_values(size)[1:] - 1).max()
    assert error < 0.01
    tracemalloc.start()
    solve()
    report(f"values within {error:.2%}; {tracemalloc.get_traced_memory()[1] / 2**30:.2f} GiB of host memory at most")
    tracemalloc.stop()
    benchmark.group = f"8 eigenvectors, {size}"
    benchmark.pedantic(solve, rounds=7 if size == "small" else 3)


@pytest.mark.parametrize("k", [20, 200])
def test_many_eigenvectors(benchmark, k, affinity_of, exact_values):
    """The second should take under 25 times as long as the first."""
    affinity = affinity_of("small")
    values = graph.eigenvectors(affinity, k, device="cpu")[0]
    assert np.abs(values[1:VECTORS] / exact_values("small")[1:] - 1).max() < 0.01
    benchmark.group = "many eigenvectors, small"
    benchmark.pedantic(graph.eigenvectors, (affinity, k), {"device": "cpu"}, rounds=3)


@pytest.mark.parametrize("size", ["small", "1mp"])
def test_arpack(benchmark, size, affinity_of, exact_values, report):
    """At 1 MP this takes minutes: leave it out with ``-k "not (arpack and 1mp)"``."""
    manifold, affinity = pytest.importorskip("sklearn.manifold"), affinity_of(size)
    benchmark.group, benchmark.extra_info["peer"] = f"8 eigenvectors, {size}", "spectral_embedding (ARPACK)"
    options = {"n_components": VECTORS, "eigen_solver": "arpack", "drop_first": False, "random_state": 0}
    vectors = benchmark.pedantic(manifold.spectral_embedding, (affinity,), options, rounds=3 if size == "small" else 1)
    error = np.abs(np.sort(rayleigh_quotients(affinity, vectors))[1:] / exact_values(size)[1:] - 1).max()
    report(f"values within {error:.2%}")
    assert error < 0.01


@pytest.mark.parametrize("n_segments", [8, None])
@pytest.mark.parametrize("nodes", [700, 2000])
def test_cut_of_a_graph_the_size_of_a_region_graph(benchmark, nodes, n_segments, photos, device):
    step = max(round((photos[0][..., 0].size / nodes) ** 0.5), 1)
    affinity = grid_affinity(photos[0][::step, ::step])
    count = graph.normalized_cut(affinity, n_segments, device=device).max() + 1
    assert count == n_segments if n_segments else count > 1
    benchmark(graph.normalized_cut, affinity, n_segments, device=device)


@pytest.fixture(scope="module")
def features(smoke):
    return feature_map(15 if smoke else 60)


@pytest.mark.benchmark(group="two-way cut of features")
def test_feature_cut(benchmark, features, device):
    np.testing.assert_array_equal(feature_cut(features, tau=0.2, device=device), token_cut(features))
    benchmark(feature_cut, features, tau=0.2, device=device)


@pytest.mark.benchmark(group="two-way cut of features")
def test_eigh(benchmark, features):
    benchmark.extra_info["peer"] = "scipy.linalg.eigh"
    assert benchmark.pedantic(token_cut, (features,), rounds=3).max() == 2
