"""The eigensolver against a dense generalized eigh."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import eigsh
from scipy.spatial import KDTree
from threadpoolctl import threadpool_info

import gpuseg
from gpuseg import graph
from gpuseg.backend import cpu
from gpuseg.backend.blas import serial_blas
from gpuseg.backend.devices import CPU
from gpuseg.stages import spectral
from gpuseg.stages.spectral import blocks, inverse_iteration, lobpcg, multilevel
from gpuseg.stages.spectral.thresholded import ThresholdedGraph
from tests import graphs


@serial_blas()  # on matrices this small, the oracle's threads only wait for each other
def check(affinity, k, criterion="normalized_cut", tol=0.01, device="cpu"):
    values, vectors = graph.eigenvectors(affinity, k, criterion=criterion, tol=tol, device=device)
    exact, (left, right) = graphs.exact_values(affinity, k, criterion), graphs.pencil(affinity, criterion)
    rounding = 1e-13 * (np.abs(left).sum(axis=1) / np.diag(right)).max()
    assert_allclose(values, exact, rtol=tol, atol=rounding + 0.01 * tol * abs(exact[0]))
    assert_allclose(vectors.T @ right @ vectors, np.eye(k), atol=1e-7)
    assert_allclose(vectors.T @ left @ vectors, np.diag(values), atol=rounding + 1e-7 * np.abs(values).max())
    return values, vectors


@pytest.mark.parametrize("criterion", spectral.CRITERIA)
@pytest.mark.parametrize("kind", graphs.HARD)
def test_hard_graphs(kind, criterion):
    affinity = graphs.HARD[kind](np.random.default_rng(0), 18)
    for k, tol in (2, 0.01), (9, 0.01), (5, 1e-7):
        check(affinity, k, criterion, tol)


@pytest.mark.parametrize(
    ("kind", "side", "criterion"),
    [
        ("rough", 30, "normalized_cut"),
        ("nearly apart", 14, "normalized_cut"),
        ("pieces", 14, "average_cut"),
        ("tree", 14, "average_association"),
    ],
)
def test_every_device(device, kind, side, criterion):
    check(graphs.HARD[kind](np.random.default_rng(1), side), 2 if side > 20 else 5, criterion, device=device)


@pytest.mark.parametrize("kind", graphs.HARD)
def test_a_wide_block_on_hard_graphs(kind):
    affinity = graphs.HARD[kind](np.random.default_rng(0), 26)
    check(affinity, 50, "average_cut")
    check(affinity, 50, tol=1e-7)


def test_a_wide_block_on_every_device(device, monkeypatch):
    monkeypatch.setattr(blocks, "WIDE", 4)
    check(graphs.HARD["rough"](np.random.default_rng(1), 14), 5, device=device)


def test_a_wide_block_finds_a_vector_that_the_coarse_levels_hide():
    links = scipy.sparse.random(1600, 1600, 1.5 / 1600, random_state=0)
    check(scipy.sparse.csr_array(links + links.T), 110, "average_cut")


@pytest.mark.parametrize("is_overshot", [False, True])
def test_many_vectors_take_a_few_cheap_steps(is_overshot, monkeypatch):
    """A grid's values are known. A last level with fewer nodes than vectors must not change the method."""

    def counted(backend, pencil, vectors, values):
        for step in iterate(backend, pencil, vectors, values):
            rows.append(len(vectors))
            yield step

    rows, iterate = [], inverse_iteration.iterate
    monkeypatch.setattr(inverse_iteration, "iterate", counted)
    monkeypatch.setattr(lobpcg, "iterate", None)
    if is_overshot:
        monkeypatch.setattr(multilevel, "NODES_PER_VECTOR", 2)
    path = scipy.sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(70, 70))
    line = 2 - 2 * np.cos(np.arange(70) * np.pi / 70)
    values = graph.eigenvectors(scipy.sparse.kronsum(path, path), 60, criterion="average_cut", device="cpu")[0]
    assert_allclose(values, np.sort(np.add.outer(line, line), axis=None)[:60], rtol=0.01, atol=1e-12)
    assert 2 <= rows.count(70 * 70) <= 8
    assert rows.count(min(rows)) == (multilevel.STEPS_FROM_NOISE if is_overshot else 1)


def test_a_cluster_of_values_that_straddles_k():
    check(graphs.nearly_apart(np.random.default_rng(2), 32), 8)


@pytest.mark.parametrize(("seed", "axes", "k"), [(811, 2, 14), (179, 3, 6)])
def test_a_smooth_vector_that_coarse_levels_rank_too_late(seed, axes, k):
    rng = np.random.default_rng(seed)
    rng.integers(3)  # few clouds have such a vector, and this draw leads to two that do
    points = rng.normal(size=(7000, axes))
    distances, neighbours = (each[:, 1:].ravel() for each in KDTree(points).query(points, 12))
    weights = np.exp(-((distances / np.median(distances)) ** 2) / 2) + 1e-9
    affinity = scipy.sparse.csr_array((weights, (np.arange(7000).repeat(11), neighbours)), shape=(7000, 7000))
    affinity = affinity + affinity.T
    degree = scipy.sparse.diags_array(affinity.sum(axis=1))
    exact = np.sort(eigsh(degree - affinity, 2 * k, degree, sigma=-1e-7, v0=rng.random(7000))[0])[:k]
    assert_allclose(graph.eigenvectors(affinity, k, device="cpu")[0], exact, rtol=0.01, atol=1e-12)


@pytest.mark.parametrize("criterion", spectral.CRITERIA)
@pytest.mark.parametrize(("size", "count"), [(1, 234), (2, 122), (3, 103), (60, 8)])
def test_values_that_repeat_many_times(size, count, criterion):
    for seed, faint, tol in (0, 1e-9, 1e-6), (1, 1e-7, 1e-10), (2, 1e-5, 1e-10):
        rng = np.random.default_rng(seed)
        clique = rng.permutation(np.arange(count).repeat(size))
        links = (clique[:, None] == clique) & (rng.random(count) < 1 / (seed + 1))[clique]
        affinity = np.where(links, 1, faint)
        exact = graphs.exact_values(affinity, 5, criterion)
        full = graph.eigenvectors(affinity, 5, criterion=criterion, tol=tol, device="cpu")[0]
        bits = spectral.eigenvectors(CPU, ThresholdedGraph(CPU, links, faint), 5, criterion=criterion, tol=tol)[0]
        assert_allclose([full, bits], [exact, exact], rtol=tol, atol=1e-13 * size)


def test_residuals_fall_with_tol():
    affinity = graphs.HARD["rough"](np.random.default_rng(0), 25)
    values, vectors = check(affinity, 6, tol=1e-10)
    left, right = graphs.pencil(affinity, "normalized_cut")
    scaled = (right @ vectors * values)[:, 1:]
    assert np.linalg.norm(left @ vectors[:, 1:] - scaled) < 1e-4 * np.linalg.norm(scaled)


def test_a_large_flat_grid_has_its_known_values_after_few_steps(monkeypatch):
    monkeypatch.setattr(multilevel, "MOST_STEPS", 4)
    path = 4 * np.sin(np.pi * np.arange(8) / 300) ** 2
    values, _ = graph.eigenvectors(graphs.grid(150), 8, criterion="average_cut", device="cpu")
    assert_allclose(values, np.sort(path[:, None] + path, axis=None)[:8], rtol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_small_graphs_in_full(device, seed):
    rng = np.random.default_rng(seed)
    half = np.triu(rng.random((seed + 1, seed + 1)))
    for criterion in spectral.CRITERIA:
        check(half + half.T, seed + 1, criterion, 1e-10, device)


def test_pieces_and_isolated_nodes(device):
    parts = [graphs.grid(3), scipy.sparse.csr_array((2, 2)), graphs.grid(4)]
    affinity = scipy.sparse.block_diag(parts, format="csr")
    mass = np.maximum(affinity.sum(axis=1), 2)
    for k in 3, 6:
        values, vectors = graph.eigenvectors(affinity, k, device=device)
        assert_array_equal(values[:4], 0)
        assert_allclose(values[4:], graphs.exact_values(parts[2], 3)[1 : max(k - 3, 1)])
        assert_allclose(vectors.T @ (mass[:, None] * vectors), np.eye(k), atol=1e-12)
        assert np.ptp(vectors[:, 0]) == 0 < vectors[0, 0]
    assert_array_equal(graph.eigenvectors(scipy.sparse.csr_array((300, 300)), 3, device=device)[0], 0)


@pytest.mark.parametrize("side", [6, 16])
def test_a_faint_node_takes_its_neighbours_value(side):
    nodes = side * side
    affinity = scipy.sparse.block_diag([graphs.grid(side), [[0]]]) + graphs.from_links(nodes + 1, [0], [nodes], 1e-80)
    values, vectors = graph.eigenvectors(affinity, 4, tol=1e-6, device="cpu")
    assert_allclose(vectors[-1], vectors[0] / (1 - values), atol=0.01 * np.abs(vectors[:-1]).max())


@pytest.mark.parametrize("unit", [1e-250, 1e250])
def test_the_unit_does_not_matter(unit):
    affinity = graphs.HARD["rough"](np.random.default_rng(0), 15)
    expected = graph.eigenvectors(affinity, 4, tol=1e-10, device="cpu")
    values, vectors = graph.eigenvectors(affinity * unit, 4, tol=1e-10, device="cpu")
    assert_allclose(values, expected[0])
    assert_allclose(vectors * unit**0.5, expected[1], atol=1e-5)


def test_signs_do_not_depend_on_the_solver(monkeypatch):
    path = graphs.from_links(200, np.arange(199), np.arange(1, 200), 1)
    iterated = graph.eigenvectors(path, 5, tol=1e-8, device="cpu")[1]
    monkeypatch.setattr(multilevel, "DENSE_NODES", 200)
    assert_allclose(graph.eigenvectors(path, 5, device="cpu")[1], iterated, atol=1e-4)
    assert (iterated[0] > 0).all()


def test_failure_is_loud(monkeypatch):
    monkeypatch.setattr(multilevel, "MOST_STEPS", 2)
    with pytest.raises(RuntimeError, match="did not reach tol=1e-09"):
        graph.eigenvectors(graphs.grid(20), 4, tol=1e-9, device="cpu")


def test_threads_and_concurrent_callers_change_nothing(monkeypatch):
    monkeypatch.setattr(cpu, "BAND_WORK", 1 << 14)
    affinity, before = graphs.HARD["rough"](np.random.default_rng(0), 40), threadpool_info()

    def solve(_=None):
        return graph.eigenvectors(affinity, 4, device="cpu")[1]

    try:
        gpuseg.set_threads(1)
        expected = solve()
        gpuseg.set_threads(3)
        with ThreadPoolExecutor(3) as callers:
            for vectors in callers.map(solve, range(3)):
                assert_array_equal(vectors, expected)
    finally:
        gpuseg.set_threads(None)
    assert threadpool_info() == before


def test_blas_is_serial_until_the_last_caller_leaves():
    def numpys_threads():
        return {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}

    before, first, last = numpys_threads(), serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as other:
        with first:
            other.submit(last.__enter__).result()
        between = numpys_threads()
        other.submit(last.__exit__, None, None, None).result()
    assert between <= {1}
    assert numpys_threads() == before


def test_an_iteration_waits_for_the_device_once(fake_cupy, monkeypatch):
    waits, iterate = [], lobpcg.iterate

    def counting(*arguments):
        for step in iterate(*arguments):
            waits.append(fake_cupy.traffic.syncs)
            yield step

    monkeypatch.setattr(lobpcg, "iterate", counting)
    affinity = sys.modules["cupyx.scipy.sparse"].csr_array(graphs.grid(14))
    values, _ = graph.eigenvectors(affinity, 2)
    assert set(np.diff(waits)) == {1}
    assert_allclose(values.get(), graphs.exact_values(graphs.grid(14), 2), rtol=0.01, atol=1e-14)


def test_import_is_light():
    code = "import sys, gpuseg.graph; assert not {'scipy', 'numba', 'threadpoolctl'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
