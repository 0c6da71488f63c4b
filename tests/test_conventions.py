"""What every image method does with axes, values, missing pixels and kinds of array."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.inputs import open_picture
from tests.pictures import NOISE, QUADRANT_LABELS, QUADRANTS, scene
from tests.region_checks import assert_regions

#: Each method, set so that it finds flat areas exactly.
METHODS = {
    "felzenszwalb": partial(gpuseg.felzenszwalb, sigma=0),
    "mean_shift": partial(gpuseg.mean_shift, spatial_radius=3),
    "normalized_cut": gpuseg.normalized_cut,
    "hierarchy": lambda image, **options: gpuseg.hierarchy(image, **options).cut(),
}
PIXEL_METHODS = pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift"], indirect=True)
COLOUR_QUADRANTS = np.dstack([QUADRANTS] * 3)
SCENE = scene(np.random.default_rng(0), (20, 26))


@pytest.fixture(params=METHODS)
def method(request):
    return METHODS[request.param]


@pytest.fixture
def segment(method, device):
    return partial(method, device=device)


def range_of(image, **options):
    return open_picture(image, "auto", options.get("mask"), options.get("data_range"), "cpu", lambda *_: 1).data_range


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([0, 1], "u1", (0, 255)),
        ([0, 1], "?", (0, 1)),
        ([0, 1], "i4", (0, 1)),
        ([-0.5, 1.5], "f4", (0, 1)),
        ([0, 0.02], "f8", (0, 1)),
        ([0, 0.019], "f8", (0, 0.019)),
        ([3, 200], "f2", (0, 255)),
        ([3, 200], "u2", (0, 255)),
        ([3, 200.5], "f8", (3, 200.5)),
        ([3, 256], "u2", (3, 256)),
        ([-128, 127], "i1", (-128, 127)),
        ([np.nan, -np.inf, 300, 900], "f8", (300, 900)),
    ],
)
def test_default_range(values, dtype, expected):
    assert range_of(np.array([values], dtype)) == expected


def test_given_range():
    assert range_of(NOISE, data_range=4095) == (0, 4095)
    assert range_of(NOISE, data_range=np.array([-1, 1])) == (-1, 1)
    assert range_of([[1000, 2000, 9e9]], mask=[[1, 1, 0]]) == (1000, 2000)


def test_encodings_of_one_picture_agree(segment):
    expected = segment(SCENE)
    assert expected.max() > 2
    for image in (SCENE / 255, SCENE.astype("f4"), SCENE.astype(">i4"), SCENE.astype(np.longdouble), SCENE.tolist()):
        assert_array_equal(segment(image), expected)
    assert_array_equal(segment(SCENE.astype("u2") * 257, data_range=65535), expected)


@pytest.mark.parametrize("image", [QUADRANTS.astype("u2") * 3 + 291, QUADRANTS * 1e-6, QUADRANTS - 1000.0])
def test_narrow_ranges_are_stretched(segment, image):
    assert_array_equal(segment(image), QUADRANT_LABELS)


def test_layouts_agree_and_the_input_is_left_alone(segment, tmp_path):
    expected, image = segment(SCENE), SCENE * 1.0
    np.save(tmp_path / "image.npy", image)
    strided = np.repeat(image, 2, axis=1)[::-1].copy()[::-1, ::2]
    for layout in (image, np.asfortranarray(image), strided, np.load(tmp_path / "image.npy", mmap_mode="r")):
        assert_array_equal(segment(layout), expected)
        assert_array_equal(layout, SCENE)
    assert_array_equal(segment(SCENE.transpose(2, 0, 1)), expected)
    assert_array_equal(segment(SCENE.transpose(0, 2, 1), channel_axis=1), expected)


@pytest.mark.parametrize("channels", [1, 2, 4, 5])
def test_any_number_of_channels(segment, channels):
    options = {"channel_axis": -1} if channels > 4 else {}
    assert_array_equal(segment(np.dstack([QUADRANTS] * channels), **options), QUADRANT_LABELS)


@pytest.mark.parametrize(
    ("shape", "choices"),
    [((6, 20, 20), "axis=0.*axis=-1.*axis=None.*segment_batch"), ((2, 8, 8, 3), "_batch.*axis=-1")],
)
def test_an_ambiguous_shape_is_refused_with_the_choices(method, shape, choices):
    with pytest.raises(ValueError, match=choices):
        method(np.zeros(shape))


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (12, 13)])
def test_a_flat_image_of_any_shape_is_one_region(segment, shape):
    for value in (0, 1000.5):
        labels = segment(np.full(shape, value))
        assert labels.dtype == np.int32
        assert_array_equal(labels, np.ones(shape, np.int32), strict=True)


@PIXEL_METHODS
def test_min_size_over_the_image_size_leaves_one_region_an_island(segment):
    mask = np.ones(SCENE.shape[:2], bool)
    mask[:, 10] = False
    assert_array_equal(segment(SCENE, min_size=10**12, mask=mask)[0], [1] * 10 + [0] + [2] * 15)


def test_every_way_to_leave_a_pixel_out(segment):
    mask = np.ones(QUADRANTS.shape, bool)
    mask[0, 0] = mask[15, 16] = False
    images = [np.ma.masked_array(COLOUR_QUADRANTS, np.dstack([~mask, mask & False, mask & False]))]
    for bad in (np.nan, np.inf, -np.inf):
        images.append(COLOUR_QUADRANTS / 255)
        images[-1][~mask, 1] = bad
    for image in images:
        assert_array_equal(segment(image), QUADRANT_LABELS * mask)
    assert_array_equal(segment(COLOUR_QUADRANTS, mask=mask * np.uint8(255)), QUADRANT_LABELS * mask)


@pytest.mark.parametrize("name", METHODS)
def test_a_missing_pixel_tints_nothing(name, device):
    segment = partial(gpuseg.felzenszwalb if name == "felzenszwalb" else METHODS[name], device=device)
    mask, image = np.random.default_rng(0).random(SCENE.shape[:2]) > 0.2, SCENE * 3.5
    assert_array_equal(segment(np.where(mask[..., None], image, -1e308), mask=mask), segment(image, mask=mask))
    assert_array_equal(segment(image, mask=mask | True), segment(image))


@PIXEL_METHODS
@pytest.mark.parametrize(("image", "n_segments"), [(SCENE, 1), (SCENE, 4), (SCENE, 150), (SCENE * 0, 7)])
def test_exactly_so_many_connected_regions(segment, image, n_segments):
    mask = np.arange(20 * 26).reshape(20, 26) > 2
    assert_regions(segment(image, n_segments=n_segments, mask=mask), mask, n_segments, 2)
    with pytest.raises(ValueError, match="n_segments=521"):
        segment(image, n_segments=521)


def test_nothing_present(segment):
    assert_array_equal(segment(SCENE, mask=np.zeros(SCENE.shape[:2], bool)), 0)
    assert_array_equal(segment(np.full((3, 3), np.nan), start_label=0), -1)


@pytest.mark.parametrize(("start", "dtype"), [(0, "i4"), (7, "i4"), (2**31 - 4, "i4"), (2**31 - 3, "i8")])
def test_start_label(segment, start, dtype):
    assert_array_equal(segment(QUADRANTS, start_label=start), (QUADRANT_LABELS - 1 + start).astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("image", "options", "error", "message"),
    [
        (np.zeros((0, 5)), {}, ValueError, r"image is empty.*\(0, 5\)"),
        (np.zeros((5, 5), complex), {}, TypeError, "image must be.*complex128"),
        ("photo.jpg", {}, TypeError, "read_image"),
        ([[1, 2], [3]], {}, ValueError, "image is not an array"),
        (np.zeros(5), {}, ValueError, r"image has shape \(5,\)"),
        (NOISE, {"data_range": "auto"}, ValueError, "data_range='auto'.*fit"),
        (NOISE, {"data_range": (0, [1, 2])}, ValueError, "2 numbers at each end.*3 channels"),
        ([[-1.7e308, 1.7e308]], {}, ValueError, "mask"),
        (NOISE, {"channel_axis": 3}, ValueError, "channel_axis=3"),
        (NOISE, {"channel_axis": "last"}, TypeError, "channel_axis='last'"),
        (NOISE, {"mask": np.ones((3, 3))}, ValueError, r"mask has shape \(3, 3\).*\(32, 32\)"),
        (NOISE, {"data_range": (5, 5)}, ValueError, r"data_range=\(5, 5\)"),
        (NOISE, {"data_range": np.nan}, ValueError, "data_range=nan"),
        (NOISE, {"start_label": -1}, ValueError, "start_label=-1"),
        (NOISE, {"device": "gpu"}, ValueError, "device='gpu'.*cuda"),
        (np.broadcast_to(np.uint8(0), (10**6, 10**6)), {}, MemoryError, r"needs up to [\d,.]+ GiB"),
    ],
)
def test_bad_input_is_named(method, image, options, error, message):
    with pytest.raises(error, match=message):
        method(image, **options)


def test_pil_images_follow_the_rules_for_files(method):
    pil = pytest.importorskip("PIL.Image")
    alpha = np.full(QUADRANTS.shape, 255, np.uint8)
    alpha[3, 3] = 0
    assert_array_equal(method(pil.fromarray(np.dstack([COLOUR_QUADRANTS, alpha]))), QUADRANT_LABELS * (alpha > 0))
    assert_array_equal(method(pil.fromarray(COLOUR_QUADRANTS).quantize(4)), QUADRANT_LABELS)


def test_the_frames_of_a_file_are_no_volume(method):
    with pytest.raises(ValueError, match=r"2 pages.*page=N"):
        method(gpuseg.io.Image(np.stack([QUADRANTS] * 2), None, None, None, {"axes": "IYX"}))


def test_tensors_come_back_as_tensors(segment):
    torch = pytest.importorskip("torch")
    image = torch.tensor(SCENE).permute(2, 0, 1)
    for tensor in (image, image.bfloat16(), image.float().requires_grad_()):
        labels = segment(tensor, mask=torch.ones(20, 26, dtype=torch.bool))
        assert labels.dtype == torch.int32
        assert_array_equal(labels.numpy(), segment(SCENE))


class Foreign:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_other_dlpack_arrays(method, cupy):
    assert_array_equal(method(Foreign(QUADRANTS)), QUADRANT_LABELS)
    assert_array_equal(method(Foreign(cupy.asarray(QUADRANTS))).get(), QUADRANT_LABELS)


@pytest.mark.parametrize("device", ["auto", "cpu", "cuda", "cuda:0"])
def test_cupy_arrays_come_back_to_their_own_gpu(method, fake_cupy, device):
    with fake_cupy.cuda.Device(1):
        image = fake_cupy.asarray(QUADRANTS * 1.0)
    labels = method(image, mask=np.ones(QUADRANTS.shape, bool), device=device)
    assert labels.device.id == 1
    assert (fake_cupy.traffic.bytes_to_host >= image.nbytes) == (device == "cpu")
    assert_array_equal(labels.get(), QUADRANT_LABELS)
