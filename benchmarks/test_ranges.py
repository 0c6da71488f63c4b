"""What it costs to fit a data range, and how well the fit keeps a photograph's regions."""

import timeit
from functools import partial

import numpy as np
import pytest

import gpuseg
from benchmarks.bsds import load_split
from gpuseg.inputs import open_picture


@pytest.mark.parametrize("size", ["481x321", "4MP"])
@pytest.mark.parametrize("channels", [slice(None), 1], ids=["colour", "grey"])
@pytest.mark.parametrize("gain", [np.uint16(16), np.float32(0.37)], ids=["uint16", "float32"])
def test_the_cost_of_the_fit(small_photos, photos, report, size, channels, gain):
    image = {"481x321": small_photos, "4MP": photos}[size][0][..., channels] * gain
    fitted, given = (partial(open_picture, image, "auto", None, wish, "cpu") for wish in (None, (0, 4080)))
    seconds = [min(timeit.repeat(call, number=1, repeat=20)) for call in (fitted, given)]
    whole = min(timeit.repeat(partial(gpuseg.felzenszwalb, image, device="cpu"), number=1, repeat=4))
    report(f"{(seconds[0] - seconds[1]) * 1e3:.2f} ms, {(seconds[0] - seconds[1]) / whole:.1%} of felzenszwalb")


@pytest.mark.parametrize("gain", [257, 16])
@pytest.mark.parametrize("method", [gpuseg.felzenszwalb, gpuseg.mean_shift])
def test_a_deeper_copy_keeps_its_regions(bsds, smoke, report, method, gain):
    images = [sample.image for sample in load_split(bsds, "val")[: 2 if smoke else None]]
    covering = np.mean([gpuseg.metrics.covering(method(image * np.uint16(gain)), method(image)) for image in images])
    report(f"mean covering {covering:.3f}")
