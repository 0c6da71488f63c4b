"""The CPU's sorting and selecting, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.backend import packed_sort
from gpuseg.backend.devices import CPU
from gpuseg.twins.ranked_distance import _select

KEYS = {
    "distinct": lambda rng, count: rng.random(count),
    "small integers": lambda rng, count: rng.integers(9, size=count),
    "all zeros": lambda rng, count: np.zeros(count),
    "integers of any width": lambda rng, count: rng.integers(1 << rng.integers(10, 63), size=count),
    "two fields": lambda rng, count: rng.integers(count // 20 + 1, size=count) << 31 | rng.integers(99, size=count),
    "mostly zeros": lambda rng, count: rng.choice([0, 0, 0, 5e-324, 1e-320, 1, 2], count),
    "mostly the least": lambda rng, count: rng.choice([1, 1, 1, 1 + 2e-16, 1 + 1e-14, 2], count),
    "sorted": lambda rng, count: np.sort(rng.integers(count // 3 + 1, size=count)) / 3,
    "short runs": lambda rng, count: 1 + rng.integers(count // 8 + 1, size=count) + 1e-13 * rng.integers(9, size=count),
    "long runs": lambda rng, count: rng.integers(1, 4, count) + 1e-15 * rng.integers(30, size=count),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("fewest", [2, packed_sort.FEWEST])
def test_the_order_is_numpys(kind, threads, fewest, monkeypatch):
    monkeypatch.setattr(packed_sort, "LEAST_SHARE", 100)
    monkeypatch.setattr(packed_sort, "FEWEST", fewest)
    rng = np.random.default_rng(0)
    gpuseg.set_threads(threads)
    try:
        for count in (0, 1, 2, 47, 400, 5001, 70_000):
            keys, ties = KEYS[kind](rng, count), rng.integers(5, size=count) << 58 | rng.integers(3, size=count)
            assert_array_equal(CPU.argsort(keys), np.argsort(keys, kind="stable"))
            assert_array_equal(CPU.argsort(keys, ties), np.lexsort([ties, keys]))
    finally:
        gpuseg.set_threads(None)


@pytest.mark.parametrize("kind", KEYS)
def test_a_rank_is_numpys(kind):
    rng = np.random.default_rng(0)
    for count in (1, 2, 47, 400):
        rows = np.array([KEYS[kind](rng, count) * scale for scale in (1.0, 1.01, 1e-300, 1e200, 1.0)])
        rows[-1, ::3], found = np.inf, np.empty(len(rows))
        for rank in {0, count // 3, count - 1}:
            _select(rows.view(np.int64), rank, 0, found.view(np.int64))
            assert_array_equal(found, np.sort(rows)[:, rank])
