"""The default data range on the values that instruments give, and the ways to choose another."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg
from gpuseg import draw, fit_range, shared_range
from tests.pictures import photograph

TRUTH = np.kron(np.arange(4).reshape(2, 2), np.ones((48, 48), int))


def noise(deviation, shape=TRUTH.shape, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, shape)


def spoilt(image, where, value):
    image = image.copy()
    image[where] = value
    return image


def default_range(image, **options):
    return fit_range(image, keep_standard=True, **options)


COUNTS = (400 + 300 * TRUTH + noise(10)).astype("u2")
MARGIN = np.s_[:, :9]
HARD = {
    "a hot pixel": spoilt(COUNTS, np.s_[5, 5], 65535),
    "many hot pixels": spoilt(COUNTS, noise(1, seed=1) > 2.8, 60000),
    "a hot column": spoilt(COUNTS, np.s_[:, 3], 50000 + np.arange(96)),
    "a margin of 0": spoilt(COUNTS + 9000, MARGIN, 0),
    "one fill": spoilt(COUNTS / 7, np.s_[5, 5], -9999),
    "a margin of fill": spoilt(COUNTS / 7, MARGIN, -9999),
    "fills at both ends": spoilt(spoilt(COUNTS / 7, MARGIN, -9999), np.s_[:5], 32767),
    "a fill in reflectance": spoilt(COUNTS / 1500, MARGIN, -9999),
    "a fill in a drawing": spoilt(TRUTH * 70.5, MARGIN, -9999),
    "a huge fill": spoilt(np.dstack([COUNTS / 7] * 3).astype("f4"), MARGIN, 1e36),
    "the least double": spoilt(COUNTS / 7, MARGIN, np.finfo(float).min),
    "hardly any noise": (100 + 300 * TRUTH + (noise(1) > 0) * 3).astype("u2"),
    "low counts": (100 + 6 * TRUTH + noise(0.6)).round().astype("u2"),
    "different units": np.dstack([0.2 + 0.5 * (TRUTH % 2) + noise(0.01), 800 + 400 * (TRUTH // 2) + noise(2).T]),
    "different offsets": np.dstack([300 + 90 * (TRUTH % 2) + noise(1), 30000 + 90 * (TRUTH // 2) + noise(1).T]),
    "many noisy bands": (1000 + 400 * TRUTH[..., None] + noise(10, (96, 96, 50))).astype("u2"),
}


def axis_of(image):
    return {"channel_axis": -1 if image.ndim == 3 else None}


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift", "hierarchy"])
@pytest.mark.parametrize("name", HARD)
def test_the_quadrants_are_found(name, method):
    found = getattr(gpuseg, method)(HARD[name], **axis_of(HARD[name]))
    labels = found.cut() if method == "hierarchy" else found
    insides = [labels[top : top + 28, left : left + 28] for top in (14, 58) for left in (14, 58)]
    commonest = [np.bincount(inside.ravel()).argmax() for inside in insides]
    assert len(set(commonest)) == 4
    assert all((inside == label).mean() > 0.85 for inside, label in zip(insides, commonest, strict=True))
    if (HARD[name][MARGIN] == HARD[name][-1, 0]).all():
        assert labels[-1, 0] not in commonest


@pytest.mark.parametrize("name", HARD)
def test_every_device_and_tiling_finds_the_same_range(name, cupy):
    image, options = HARD[name], axis_of(HARD[name])
    assert default_range(cupy.asarray(image), **options) == default_range(image, **options)
    assert default_range(Counted(image), **options) == default_range(image, **options)


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift"])
def test_batches_and_tiles_give_the_single_calls_labels(method, device):
    colours = np.dstack([COUNTS, COUNTS.T // 40, COUNTS[::-1]])[30:62, 30:62]
    images = [colours, spoilt(colours, np.s_[29, 29], 65535), spoilt(colours, np.s_[..., 1], 7), colours * 3]
    options = {"spatial_radius": 3} if method == "mean_shift" else {}
    expected = [getattr(gpuseg, method)(image, device="cpu", **options) for image in images]
    assert_array_equal(gpuseg.segment_batch(np.stack(images), method, device=device, **options), expected)
    for image, labels in zip(images[1:3], expected[1:3], strict=True):
        assert_array_equal(gpuseg.segment_tiled(image, method, tile=20, device=device, **options), labels)


class Counted:
    """An array that can only be sliced, and counts the values that are read."""

    def __init__(self, array, chunks=None):
        self._array, self.shape, self.dtype, self.chunks, self.read = array, array.shape, array.dtype, chunks, []

    def __getitem__(self, key):
        self.read.append(self._array[key].size)
        return self._array[key]


def test_tiles_read_only_a_sample_for_the_range():
    image = np.tile(COUNTS, (12, 12))
    by_rows, chunked = Counted(image), Counted(image, chunks=(576, 576))
    assert default_range(by_rows) == default_range(chunked) == default_range(image)
    assert sum(by_rows.read) < image.size / 5
    assert len(chunked.read) == 1 + 4


@pytest.mark.parametrize(("deviation", "shape"), [(3, (256, 256)), (0.7, (128, 128)), (40, (128, 128, 3))])
def test_a_dark_frame_is_one_region(deviation, shape):
    frame = (500 + noise(deviation, shape)).round().astype("u2")
    for labels in (gpuseg.felzenszwalb(frame), gpuseg.mean_shift(frame)):
        assert np.bincount(labels.ravel()).max() > 0.99 * labels.size


@pytest.mark.parametrize(("deviation", "shape"), [(15, (96, 96, 3)), (2, (48, 48, 50))])
def test_a_dark_frame_of_low_counts_is_not_taken_for_8_bits(deviation, shape):
    labels = gpuseg.mean_shift((150 + noise(deviation, shape)).round().astype("u2"), channel_axis=-1)
    assert np.bincount(labels.ravel()).max() > 0.99 * labels.size


def test_an_8_bit_picture_keeps_its_range_in_any_dtype():
    assert default_range(photograph() // 8 * 1.0) == (0, 255)
    for image in (photograph(), photograph() // 3, np.random.default_rng(0).integers(0, 256, (64, 64, 3))):
        assert default_range(image.astype("u2")) == default_range(image.astype(float)) == (0, 255)


def test_hot_pixels_hide_no_edges_from_a_hierarchy():
    image = photograph()[:200, 100:400, 1] * np.uint16(8) + 3000
    hot = spoilt(image, np.random.default_rng(0).random(image.shape) < 0.002, 65535)
    assert gpuseg.metrics.covering(gpuseg.hierarchy(hot).cut(), gpuseg.hierarchy(image).cut()) > 0.75


def test_a_bright_fill_hides_no_edges_from_a_hierarchy(device):
    inside = np.hypot(*(np.indices(TRUTH.shape) - 48)) < 25
    labels = gpuseg.hierarchy(spoilt(COUNTS, ~inside, 65535), device=device).cut()
    assert len({*labels[38:59:20, 38:59:20].ravel(), labels[0, 0]}) == labels.max() == 5


def test_a_hierarchy_keeps_the_parts_of_an_object_far_beyond_white():
    distance = np.hypot(*(np.indices((96, 96)) - 48))
    image = np.select([distance < 6, distance < 12], [9000, 3000], 500) + noise(5)
    assert len(set(gpuseg.hierarchy(image, data_range=(490, 810)).cut()[48, [48, 57, 80]])) == 3


def test_a_constant_channel_changes_no_affinity():
    image = photograph()[100:130, 200:240]
    with_alpha = np.dstack([image, np.full_like(image[..., 0], 255)])
    assert_array_equal(gpuseg.graph.pixel_affinity(with_alpha).data, gpuseg.graph.pixel_affinity(image).data)


def test_a_16_bit_photograph_keeps_its_regions():
    image = photograph()[:200, 100:400]
    assert_array_equal(gpuseg.felzenszwalb(image * np.uint16(257)), gpuseg.felzenszwalb(image))
    assert default_range(image * np.uint16(16)) == pytest.approx((0, 4080), abs=200)


def test_an_area_with_little_noise_is_no_fill():
    assert default_range(HARD["hardly any noise"]) == (100, 1003)


def test_what_the_sample_misses_is_found():
    faint, flat, kept = np.full((300, 300), 0.001), np.full((300, 300), 700.0), np.zeros((960, 960), bool)
    kept[500:520, 40:60] = True
    assert default_range(spoilt(faint + abs(noise(0.001, (300, 300))), np.s_[0, 0], 0.9)) == (0, 1)
    assert default_range(spoilt(flat, np.s_[0, 0], 900)) == (700, 900)
    image = spoilt(np.tile(COUNTS, (10, 10)), np.s_[505, 45], 65535)
    assert default_range(image, mask=kept) == default_range(Counted(image), mask=kept)
    assert default_range(image, mask=kept)[1] < 2000


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift", "normalized_cut"])
@pytest.mark.parametrize("scale", [np.uint8(1), 1 / 255, np.uint16(9)])
def test_a_constant_channel_changes_nothing(method, scale):
    image, segment = photograph()[100:160, 200:280] * scale, getattr(gpuseg, method)
    with_alpha = np.dstack([image, np.full(image.shape[:2], 255, image.dtype)])
    assert_array_equal(segment(with_alpha), segment(image))
    assert_array_equal(segment(with_alpha[..., [3, 0]]), segment(image[..., 0]))


def test_the_filter_keeps_constant_channels_and_fills(device):
    image = spoilt(photograph()[100:116, 200:220] * 3.3, np.s_[:, :5], 1e36)
    filtered = gpuseg.mean_shift_filter(np.dstack([image, np.ones((16, 20))]), 3, device=device)
    assert_array_equal(filtered, np.dstack([gpuseg.mean_shift_filter(image, 3), np.ones((16, 20))]))
    assert_array_equal(filtered[:, :5, :3], 1e36)


def test_values_far_outside_the_range_are_not_clipped():
    image = np.kron([[0, 1e6], [1e6 + 100, 1e6 + 200]], np.ones((9, 9)))
    assert_array_equal(gpuseg.mean_shift(image, data_range=255), np.kron([[1, 2], [3, 4]], np.ones((9, 9))))


def test_a_range_for_each_channel(device):
    image = photograph()[100:130, 200:240]
    scaled = image * np.array([1.0, 4, 16]) + [0, 64, -1024]
    given = [0, 64, -1024], [255, 1084, 3056]
    assert_array_equal(gpuseg.felzenszwalb(scaled, data_range=given, device=device), gpuseg.felzenszwalb(image))
    labels = gpuseg.felzenszwalb(image)
    for drawing in (draw.mean_color, draw.boundaries):
        expected = drawing(image * 1.0, labels) * [1, 4, 16] + given[0]
        assert_allclose(drawing(scaled, labels, data_range=given, device=device), expected, atol=1e-4)


def test_a_fit_whatever_the_dtype():
    reflectance = np.dstack([COUNTS, COUNTS.T * 2.0]) / 40_000
    assert default_range(reflectance) == (0, 1)
    assert fit_range(reflectance) == pytest.approx((0.009, 0.066), abs=0.002)
    assert_allclose(fit_range(reflectance, by_channel=True), [[0.009, 0.018], [0.033, 0.066]], atol=0.002)
    for word, by_channel in (("fit", False), ("channels", True)):
        expected = gpuseg.mean_shift(reflectance, data_range=fit_range(reflectance, by_channel=by_channel))
        assert_array_equal(gpuseg.mean_shift(reflectance, data_range=word), expected)
        assert expected.max() == 4


def test_one_range_for_many_images(tmp_path, monkeypatch):
    images = [COUNTS[:48], spoilt(COUNTS[48:], MARGIN, 0) + np.uint16(0)]
    for number, image in enumerate(images):
        gpuseg.io.write_image(tmp_path / f"{number}.tif", image)
    found = fit_range(images)
    assert found == pytest.approx((365, 1335), abs=15)
    assert fit_range(sorted(tmp_path.iterdir())) == fit_range(np.stack(images)[..., None]) == found
    monkeypatch.setattr(shared_range, "MOST_POOLED", 500)
    assert fit_range(iter(images * 9)) == pytest.approx(found, abs=25)
    with pytest.raises(ValueError, match="1 and 2 channels"):
        fit_range([COUNTS, HARD["different units"]])


@pytest.mark.parametrize("drawing", [draw.mean_color, draw.boundaries])
def test_pictures_of_fitted_data_are_stretched(drawing, device):
    scene = spoilt(np.dstack([COUNTS + 6000, COUNTS * 2 + 6500, COUNTS + 7500]), MARGIN, 0)
    picture = drawing(scene, spoilt(TRUTH, MARGIN, 4), as_rgb8=True, device=device)
    assert (picture[20, 20] < 15).all() and (picture[70, 70] > 240).all()


def test_a_fill_does_not_coarsen_the_other_means():
    image, labels = spoilt(COUNTS / 7, MARGIN, 1e36), spoilt(TRUTH, MARGIN, 4)
    painted = draw.mean_color(image, labels)
    assert_allclose([painted[70, 70], painted[0, 0]], [image[48:, 48:].mean(), 1e36], rtol=1e-7)
