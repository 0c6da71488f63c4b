import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU
from gpuseg.stages.filters.colour import from_lab, to_lab

COLOURS = 255 * np.random.default_rng(0).random((3, 40, 50)) ** 2


def test_agrees_with_scikit_image():
    peer = pytest.importorskip("skimage.color").rgb2lab
    assert_allclose(to_lab(CPU, COLOURS), 2.55 * peer(COLOURS / 255, channel_axis=0), atol=0.03)


def test_round_trip():
    assert_allclose(from_lab(CPU, to_lab(CPU, COLOURS)), COLOURS, atol=0.03)
    assert_allclose(from_lab(CPU, to_lab(CPU, COLOURS * 2 - 127)), COLOURS * 2 - 127, atol=1)


def test_devices_give_the_same_bits(cupy):
    colours = COLOURS * 2 - 127
    colours[:, 0, 0] = np.nan
    assert_array_equal(to_lab(select_backend("cuda"), cupy.asarray(colours)).get(), to_lab(CPU, colours))
