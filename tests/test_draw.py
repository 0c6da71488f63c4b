import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from gpuseg import draw
from tests.pictures import NOISE, QUADRANT_LABELS, QUADRANTS

LINES = np.zeros((32, 32), bool)
LINES[15] = LINES[:, 15] = True


@pytest.mark.parametrize("labels", [QUADRANT_LABELS - 1, QUADRANT_LABELS * -(2**40)])
def test_mean_color_paints_every_region(device, labels):
    image = (NOISE * 3.0 - 700).astype(np.float32)
    expected = np.dstack([ndimage.mean(image[..., c], QUADRANT_LABELS, QUADRANT_LABELS) for c in range(3)])
    assert_allclose(draw.mean_color(image, labels, device=device), expected.astype(np.float32), 1e-6, strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i2", "i4"])
def test_mean_color_of_counts(device, dtype):
    image = (NOISE[..., 0] * (np.iinfo(dtype).max / 255) + np.iinfo(dtype).min // 2).astype(dtype)
    expected = ndimage.mean(image, QUADRANT_LABELS, QUADRANT_LABELS)
    assert_allclose(draw.mean_color(image, QUADRANT_LABELS, device=device), expected, rtol=1e-8, atol=0.5)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i8", "f2", "?"])
def test_flat_regions_stay_as_they_are(device, dtype):
    image = np.stack([QUADRANTS - 20] * 3).astype(dtype)
    assert_array_equal(draw.mean_color(image, QUADRANT_LABELS, device=device), image, strict=True)


def test_missing_pixels_count_in_no_mean(device):
    painted = draw.mean_color([[0.2, 0.4, np.nan, 0.9]], [[1, 1, 1, 1]], mask=[[1, 1, 1, 0]], device=device)
    assert_allclose(painted, [[0.3, 0.3, np.nan, 0.9]], 1e-6)


@pytest.mark.parametrize(
    ("image", "ink"),
    [(NOISE, [255, 255, 0]), (NOISE / 255, [1, 1, 0]), (QUADRANTS.astype("u2") * 10, 2300), (QUADRANTS, 255)],
)
def test_boundaries_keep_the_dtype_and_range(device, image, ink):
    expected = image.copy()
    expected[LINES] = ink
    assert_array_equal(draw.boundaries(image, QUADRANT_LABELS - 1, device=device), expected, strict=True)


def test_pictures_for_viewing(device):
    image = QUADRANTS * 100.0
    image[0, 0] = np.nan
    expected = np.dstack([(QUADRANT_LABELS - 1) * 85] * 3).astype(np.uint8)
    assert_array_equal(draw.mean_color(image, QUADRANT_LABELS, as_rgb8=True, device=device), expected, strict=True)
    expected[LINES] = 255, 0, 0
    drawn = draw.boundaries(image, QUADRANT_LABELS, (255, 0, 0), as_rgb8=True, device=device)
    assert_array_equal(drawn, expected, strict=True)


@pytest.mark.parametrize(("factor", "dtype"), [(-1, "i1"), (10**12, ">i8"), (2**61, "u8")])
def test_labels_may_be_any_integers(device, factor, dtype):
    labels = np.random.default_rng(0).integers(5, size=NOISE.shape[:2])
    for part in np.s_[:, :], np.s_[:1, :1]:
        found = draw.mean_color(NOISE[part], ((labels[part] + 1).astype(object) * factor).astype(dtype), device=device)
        assert_array_equal(found, draw.mean_color(NOISE[part], labels[part], device="cpu"))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"labels has shape \(3, 3\)"):
        draw.mean_color(NOISE, np.ones((3, 3), int))
    with pytest.raises(TypeError, match="labels have dtype float64"):
        draw.boundaries(NOISE, QUADRANTS / 2)
    with pytest.raises(ValueError, match=r"color=\(1, 2\)"):
        draw.boundaries(NOISE, QUADRANT_LABELS, (1, 2))


def test_the_advice_for_a_named_colour_works():
    grey, labels = np.zeros((1, 2), np.uint8), [[0, 1]]
    with pytest.raises(ValueError, match=r"give one number .* as_rgb8=True and \(255, 0, 0\)"):
        draw.boundaries(grey, labels, "red")
    assert draw.boundaries(grey, labels, (255, 0, 0), as_rgb8=True)[0, 0].tolist() == [255, 0, 0]
