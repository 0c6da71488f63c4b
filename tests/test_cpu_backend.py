"""The CPU's own versions of array operations, against NumPy's and SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gpuseg
from gpuseg.backend import csr_product, flags
from gpuseg.backend.devices import CPU


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_flatnonzero(share):
    chosen = np.random.default_rng(0).random((3, flags.FEW + 5)) < share
    for each in chosen, chosen.T, chosen[0, 1:], chosen[:, ::2], chosen[0, :7]:
        assert_array_equal(CPU.flatnonzero(each), np.flatnonzero(each), strict=True)


@pytest.mark.parametrize("share", [0, 0.05, 1])
@pytest.mark.parametrize("shape", [(1, 1, 1), (40, 30, 50), (60, 1, 70), (3, 80, 2)])
def test_sparse_product(shape, share, monkeypatch):
    rng = np.random.default_rng(0)
    left, right = (rng.normal(size=size) * (rng.random(size) < share) for size in (shape[:2], shape[1:]))
    whole = CPU.sparse_product(csr_array(left), csr_array(right))
    assert_allclose(whole.toarray(), left @ right, atol=1e-12)
    assert whole.nnz == np.count_nonzero(left @ right)

    monkeypatch.setattr(csr_product, "LEAST_SHARE", 5)
    monkeypatch.setattr(csr_product, "CHUNK", 9)
    gpuseg.set_threads(3)
    try:
        in_parts = CPU.sparse_product(csr_array(left), csr_array(right))
    finally:
        gpuseg.set_threads(None)
    for name in "data", "indices", "indptr":
        assert_array_equal(getattr(in_parts, name), getattr(whole, name))
