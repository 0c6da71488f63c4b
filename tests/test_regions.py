import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.backend.devices import CPU
from gpuseg.stages.regions.borders import crossings, distinct_pairs, region_sums
from tests import reference


def test_region_sums(backend):
    rng = np.random.default_rng(0)
    region = np.repeat(rng.integers(0, 9, 100, dtype=np.int32), rng.choice([1, 2, 7, 70], 100))
    values = rng.integers(-(2**31), 2**31, (2, len(region)), dtype=np.int32)
    expected = [[*values[:, region == r].sum(axis=1, dtype=np.int64), (region == r).sum()] for r in range(10)]
    assert_array_equal(CPU.adopt(region_sums(backend, backend.adopt(region), 10, backend.adopt(values))), expected)


@pytest.mark.parametrize(
    ("shape", "connectivity"), [((1, 1), 2), ((9, 1), 2), ((7, 8), 1), ((7, 8), 2), ((3, 4, 5), 3)]
)
def test_touching_regions(backend, shape, connectivity):
    labels = np.random.default_rng(0).integers(0, 12, shape, dtype=np.int32)
    flat = labels.ravel().tolist()
    expected = [(u, v) for u, v in reference.neighbour_pairs(labels > 0, connectivity) if flat[u] != flat[v]]
    found = crossings(backend, backend.adopt(labels), connectivity)
    assert sorted(map(tuple, found.pixels.tolist())) == expected
    pairs, pair_of = map(CPU.adopt, distinct_pairs(backend, found.regions, 12))
    assert list(map(tuple, pairs.tolist())) == sorted({tuple(sorted((flat[u], flat[v]))) for u, v in expected})
    assert_array_equal(pairs[pair_of], np.sort(labels.take(CPU.adopt(found.pixels)), axis=1))


@pytest.mark.parametrize("method", [gpuseg.felzenszwalb, gpuseg.mean_shift, gpuseg.normalized_cut])
def test_a_line_is_cut_near_its_step(method, device):
    line = np.repeat(np.array([20, 200], np.uint8), 30)
    labels = method(line, n_segments=2, channel_axis=None, device=device)
    assert_array_equal(labels[:27], 1)
    assert_array_equal(labels[33:], 2)
