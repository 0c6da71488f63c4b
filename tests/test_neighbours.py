import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuseg.backend import kd_tree
from gpuseg.backend.devices import CPU
from gpuseg.stages.points import modes, neighbours


def by_brute_force(points, k):
    table = np.sqrt(sum((axis[:, None] - axis) ** 2 for axis in points.T))
    np.fill_diagonal(table, np.inf)
    indices = np.argsort(table, axis=1, kind="stable")[:, : min(k, len(points) - 1)]
    return indices, np.take_along_axis(table, indices, axis=1)


def check(backend, points, k):
    indices, distances = map(CPU.adopt, neighbours.nearest_neighbours(backend, backend.adopt(points), k))
    expected = by_brute_force(points, k)
    assert (indices.dtype, distances.dtype) == (np.int32, np.float64)
    assert_array_equal(indices, expected[0])
    assert_array_equal(distances, expected[1])


CLOUDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lattice": lambda rng, shape: rng.integers(-1, 2, shape) * rng.choice([-0.2, 0.2], shape),
    "copies": lambda rng, shape: rng.normal(size=(7, shape[1]))[rng.integers(0, 7, shape[0])],
    "far apart": lambda rng, shape: rng.normal(size=shape) + rng.choice([0, 1e9, -1e140], (shape[0], 1)),
    "underflowing": lambda rng, shape: rng.integers(0, 3, shape) * 1e-162,
}


@pytest.mark.parametrize("width", [1, 2, 5, 20])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_equals_brute_force_to_the_last_bit(backend, cloud, width, monkeypatch):
    monkeypatch.setattr(neighbours, "PRODUCT_BLOCK", 64)
    monkeypatch.setattr(kd_tree, "CANDIDATES", 256)
    rng = np.random.default_rng(width)
    for count, k in [(1, 4), (2, 4), (17, 16), (90, 1), (150, 6)]:
        check(backend, CLOUDS[cloud](rng, (count, width)), k)


@pytest.mark.parametrize("cloud", CLOUDS)
def test_the_grids_twin_agrees(cloud, monkeypatch):
    monkeypatch.setattr(CPU, "search_tree", lambda *_: False)
    check(CPU, CLOUDS[cloud](np.random.default_rng(0), (700, 3)), 5)


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("count", [1, 9, 128, 129, 300])
def test_the_nearest_centre_is_the_first_of_equals(backend, cloud, count):
    centres, points = np.split(CLOUDS[cloud](np.random.default_rng(count), (count + 150, 3)), [count])
    squared = sum((own[:, None] - other) ** 2 for own, other in zip(points.T, centres.T, strict=True))
    indices, distances = map(CPU.adopt, modes.nearest_centres(backend, backend.adopt(points), backend.adopt(centres)))
    assert_array_equal(indices, squared.argmin(axis=1))
    assert_array_equal(distances, np.sqrt(squared.min(axis=1)))


def test_products_in_several_bands():
    check(CPU, np.asfortranarray(np.random.default_rng(0).normal(size=(1100, 13))), 3)


def test_equal_points_are_not_all_searched(monkeypatch):
    searched, search = [], neighbours._search
    monkeypatch.setattr(neighbours, "_search", lambda *given: searched.append(len(given[1])) or search(*given))
    indices, distances = neighbours.nearest_neighbours(CPU, np.tile([[0.0, 1], [2, 3]], (50_000, 1)), 3)
    assert searched == [8]
    assert_array_equal(indices[-2:], [[0, 2, 4], [1, 3, 5]])
    assert not distances.any()
