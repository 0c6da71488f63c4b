import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg
from gpuseg.backend.devices import CPU
from gpuseg.stages.filters.colour import from_lab, to_lab
from gpuseg.stages.merging.forest import singletons
from gpuseg.stages.merging.merge import Edges
from gpuseg.stages.shifting import fusion
from tests import reference
from tests.pictures import NOISE, QUADRANTS, photograph, random_mask, scene

#: Shape and channels, then the radii. Their squares are far from any ratio of small whole numbers,
#: so that no point lies on a window's very edge, where float32 and float64 may differ.
CASES = [
    ((20, 24), 3, 7.013, 16.03),
    ((20, 24), 1, 3.117, 8.07),
    ((9, 40), 3, 10.31, 25.1),
    ((40, 5), 8, 2.53, 40.3),
    ((1, 30), 3, 4.21, 20.2),
    ((30, 1), 1, 4.21, 20.2),
    ((70, 2), 3, 7.013, 60.3),
    ((6, 7, 8), 1, 2.37, 20.2),
]


def make_case(shape, channels, seed):
    rng = np.random.default_rng(seed)
    mask = random_mask(rng, shape) if seed else None
    return scene(rng, shape, channels), np.ones(shape, bool) if mask is None else mask


@pytest.mark.parametrize(("seed", "tol", "max_iter"), [(0, 0, 100), (2, 0.05, 100), (3, 0.05, 2)])
@pytest.mark.parametrize(("shape", "channels", "spatial", "colour"), CASES)
def test_equals_the_definition(device, schedule, shape, channels, spatial, colour, seed, tol, max_iter):
    image, mask = make_case(shape, channels, seed)
    options = {"color_space": "raw", "tol": tol, "max_iter": max_iter, "mask": mask, "channel_axis": -1}
    modes = reference.mean_shift_modes(image, spatial, colour, tol, max_iter, mask)
    schedule(tile=100 if seed else None)

    filtered = gpuseg.mean_shift_filter(image * 1.0, spatial, colour, device=device, **options)
    assert_allclose(filtered, np.where(mask[..., None], modes[..., len(shape) :], image), atol=1e-3)
    for min_size in (6, 70):
        labels = gpuseg.mean_shift(image, spatial, colour, min_size, device=device, **options)
        assert_array_equal(labels, reference.mean_shift_labels(modes, spatial, colour, min_size, mask))


def test_voxels_that_are_not_cubes(device):
    volume, mask = make_case((5, 9, 8), 1, 0)
    modes = reference.mean_shift_modes(volume, 4.3, 20.2, 0.05, 100, mask, spacing=(2, 1, 1.5))
    options = {"spacing": (0.5, 0.25, 0.375), "channel_axis": -1, "device": device}
    assert_allclose(gpuseg.mean_shift_filter(volume * 1.0, 4.3, 20.2, **options), modes[..., 3:], atol=1e-3)
    labels = gpuseg.mean_shift(volume, 4.3, 20.2, 6, **options)
    assert_array_equal(labels, reference.mean_shift_labels(modes, 4.3, 20.2, 6, mask))


def test_a_point_on_the_sphere_is_inside(device):
    row = np.array([[0.0, 200, 200, 4]])  # 3 pixels and 4 levels away is 5 away
    assert gpuseg.mean_shift_filter(row, 5, 5, max_iter=1, device=device)[0, 0] == 2


def test_colour_is_compared_in_cielab(device):
    image, everywhere = scene(np.random.default_rng(0), (14, 15)) * 1.0, np.ones((14, 15), bool)
    lab = np.moveaxis(to_lab(CPU, np.moveaxis(image, -1, 0).copy()), 0, -1)
    modes = reference.mean_shift_modes(lab, 4, 30, 0.05, 100, everywhere)[..., 2:]
    expected = np.moveaxis(from_lab(CPU, np.moveaxis(modes, -1, 0).copy()), 0, -1)
    assert (abs(gpuseg.mean_shift_filter(image, 4, 30, device=device) - expected) < 0.01).mean() > 0.98
    assert abs(gpuseg.mean_shift_filter(image, 4, 30, color_space="raw", device=device) - expected).max() > 2


def test_devices_and_thread_counts_give_the_same_bits(cupy, schedule):
    image = photograph()[110:150, 200:270] / 255
    filtered, labels = gpuseg.mean_shift_filter(image, tol=0, device="cuda"), gpuseg.mean_shift(image, device="cuda")
    assert labels.max() > 5
    schedule(tile=300)
    try:
        for threads in (1, 3):
            gpuseg.set_threads(threads)
            assert_array_equal(gpuseg.mean_shift_filter(image, tol=0, device="cpu"), filtered)
            assert_array_equal(gpuseg.mean_shift(image, device="cpu"), labels)
    finally:
        gpuseg.set_threads(None)


def test_a_long_walk_out_of_shared_memory(device):
    image = np.where(np.arange(96) % 32 > np.arange(12)[:, None] * 2.7, np.nan, 100 + np.arange(96.0) % 7)
    present = ~np.isnan(image)
    modes = reference.mean_shift_modes(image[..., None], 5.1, 30.1, 0, 1000, present)
    assert np.nanmax(abs(modes[..., 1] - np.arange(96))) > 7
    assert_allclose(gpuseg.mean_shift_filter(image, 5.1, 30.1, tol=0, device=device), modes[..., 2], atol=1e-3)


def test_a_noisy_step_is_two_flat_regions_with_the_edge_in_place(device):
    step = np.where(np.arange(40) < 17, 80.0, 160) * np.ones((24, 1))
    noisy = step + np.random.default_rng(0).normal(0, 5, step.shape)
    assert_array_equal(gpuseg.mean_shift(noisy, data_range=255, device=device), 1 + (step > 100))
    assert np.std(gpuseg.mean_shift_filter(noisy, data_range=255, device=device) - step) < 1.2


@pytest.mark.parametrize(
    "image",
    [
        QUADRANTS,
        np.stack([QUADRANTS] * 3),
        np.dstack([QUADRANTS] * 3).astype(">u2") * 9,
        QUADRANTS > 99,
        QUADRANTS / -7,
    ],
)
def test_the_filter_keeps_flat_areas_with_their_shape_dtype_and_units(device, image):
    filtered = gpuseg.mean_shift_filter(image, 3, device=device)
    assert filtered.dtype == image.dtype
    assert_allclose(filtered, image, rtol=1e-6)


def test_the_filter_returns_the_kind_of_array_that_it_got():
    masked = np.ma.masked_equal(QUADRANTS, 90)
    assert_array_equal(gpuseg.mean_shift_filter(masked).mask, masked.mask)
    torch = pytest.importorskip("torch")
    assert gpuseg.mean_shift_filter(torch.tensor(NOISE).bfloat16()).dtype == torch.bfloat16


def test_extreme_radii(device):
    assert_array_equal(gpuseg.mean_shift_filter(NOISE, 1e-9, device=device), NOISE)
    assert_array_equal(gpuseg.mean_shift_filter(NOISE[:9], 3, 0.01, color_space="raw", device=device), NOISE[:9])
    assert_allclose(
        gpuseg.mean_shift_filter(NOISE[:4, :4, 0] * 1.0, 127, np.inf, device=device), NOISE[:4, :4, 0].mean()
    )


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("spatial_radius", 0),
        ("spatial_radius", 128),
        ("range_radius", np.nan),
        ("range_radius", 1e-9),
        ("min_size", -1),
        ("tol", -1),
        ("spacing", (1, 2, 3)),
        ("max_iter", 0),
        ("color_space", "hsv"),
    ],
)
def test_a_bad_parameter_is_named(option, value):
    with pytest.raises(ValueError, match=re.escape(f"{option}={value!r}")):
        gpuseg.mean_shift(NOISE, **{option: value})


def test_cielab_needs_three_channels():
    with pytest.raises(ValueError, match="needs 3 channels"):
        gpuseg.mean_shift(QUADRANTS, color_space="lab")


def test_no_image_reaches_the_host(fake_cupy):
    assert gpuseg.mean_shift(fake_cupy.asarray(scene(np.random.default_rng(0), (20, 30)))).shape == (20, 30)
    assert fake_cupy.traffic.bytes_to_host < 200


@pytest.mark.parametrize("step", [1, 2**33])
def test_equal_offers_go_by_first_pixels_however_far_those_are(backend, step):
    firsts = np.random.default_rng(0).integers(12, size=(60, 2)) * step
    edges = Edges(backend.xp.zeros((60, 2), np.int32), backend.xp.ones(60))
    forest = singletons(backend, backend.xp.ones(1, np.int32))
    order, _ = fusion.take_offers(backend, fusion.Offers(edges, backend.adopt(firsts), 2), forest)
    assert order.tolist() == sorted(range(60), key=lambda edge: sorted(firsts[edge]))


def test_finer_starts_stop_at_the_least_range_radius():
    labels = gpuseg.mean_shift(np.full((6, 7), 9, np.uint8), 60, 2, n_segments=5, device="cpu")
    assert_array_equal(np.unique(labels), np.arange(1, 6))
