"""Connected pieces, against SciPy's and against the sequential clean-up."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from gpuseg.backend import cpu
from gpuseg.backend.devices import CPU
from gpuseg.stages.regions.pieces import connected_pieces
from tests import reference


def blotches(seed, shape):
    rng = np.random.default_rng(seed)
    return ndimage.median_filter(rng.integers(5, size=shape), rng.integers(1, 4)).astype(np.int32)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (17, 23), (5, 6, 7)])
def test_pieces_are_scipys(backend, shape, monkeypatch):
    monkeypatch.setattr(cpu, "BAND_WORK", 64)
    for connectivity in range(1, len(shape) + 1):
        labels, expected = blotches(connectivity, shape), np.zeros(shape, int)
        for value in range(1, 5):
            own = ndimage.label(labels == value, ndimage.generate_binary_structure(len(shape), connectivity))[0]
            expected += (own + expected.max()) * (own > 0)
        names, firsts = np.unique(expected[expected > 0], return_index=True)
        number = np.zeros(expected.max() + 1, int)
        number[names[np.argsort(firsts)]] = np.arange(1, len(names) + 1)
        with backend.active():
            found = connected_pieces(backend, backend.adopt(labels), connectivity)
        assert_array_equal(CPU.adopt(found), number[expected])


@pytest.mark.parametrize(("connectivity", "min_size"), [(1, 2), (1, 9), (2, 5), (1, 1000)])
def test_small_pieces_go_as_in_felzenszwalbs_clean_up(backend, connectivity, min_size):
    labels = blotches(min_size, (19, 24))
    expected = reference.felzenszwalb(labels[..., None], 0, 0, min_size, connectivity=connectivity, mask=labels > 0)
    with backend.active():
        found = connected_pieces(backend, backend.adopt(labels), connectivity, min_size)
    assert_array_equal(CPU.adopt(found), expected)
