"""Hierarchies and normalized cuts of volumes, and what their spacing does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

import gpuseg
from gpuseg.backend.devices import CPU
from gpuseg.inputs import open_picture
from gpuseg.stages.filters.sketch import sketch_of
from gpuseg.stages.regions.region_graph import FACE_STEPS, LENGTH, region_graph
from tests.pictures import scene


def phantom(shape, noise=12):
    """A noisy volume that holds a slab, a ball and a box, and its true labels."""
    z, y, x = np.meshgrid(*[(np.arange(length) + 0.5) / length for length in shape], indexing="ij")
    ball, box = (z - 0.5) ** 2 + (y - 0.3) ** 2 + (x - 0.3) ** 2 < 0.04, (z > 0.6) & (y > 0.62)
    truth = np.select([x > 0.6, ball, box], [2, 3, 4], 1)
    volume = np.array([0, 50, 110, 200, 150])[truth] + np.random.default_rng(0).normal(0, noise, shape)
    return volume.clip(0, 255).astype(np.uint8), truth


METHODS = {
    "hierarchy": lambda volume, **options: gpuseg.hierarchy(volume, **options).cut(4),
    "regions": lambda volume, **options: gpuseg.normalized_cut(volume, 4, **options),
    "pixels": lambda volume, **options: gpuseg.normalized_cut(volume, 4, nodes="pixels", **options),
}


@pytest.mark.parametrize(("shape", "spacing"), [((24, 24, 24), None), ((6, 36, 36), (3, 0.5, 0.5))])
@pytest.mark.parametrize("method", METHODS)
def test_finds_the_objects_of_a_volume(method, shape, spacing):
    volume, truth = phantom(shape)
    labels = METHODS[method](volume, channel_axis=None, spacing=spacing, device="cpu")
    assert gpuseg.metrics.covering(labels, [truth]) > (0.85 if method == "pixels" else 0.97)


@pytest.mark.parametrize(("side", "blur"), [(24, 0), (48, 0), (48, 1)])
def test_a_volume_gets_no_thin_extra_regions(side, blur):
    volume = phantom((side,) * 3, noise=0)[0]
    volume = gaussian_filter(volume * 1.0, blur) + np.random.default_rng(0).normal(0, 8, volume.shape)
    assert gpuseg.normalized_cut(volume, channel_axis=None, data_range=255).max() == 4
    assert gpuseg.hierarchy(volume, channel_axis=None, data_range=255).cut(threshold=0.55).max() == 4


@pytest.mark.parametrize("method", ["hierarchy", "regions"])
def test_a_large_volumes_regions_follow_its_voxels(method):
    volume, truth = phantom((70, 70, 70))
    assert gpuseg.metrics.covering(METHODS[method](volume, channel_axis=None, device="cpu"), [truth]) > 0.98


@pytest.mark.parametrize("method", ["hierarchy", "regions"])
def test_devices_agree_on_a_masked_volume(cupy, method):
    volume, mask = phantom((5, 12, 12))[0], np.random.default_rng(0).random((5, 12, 12)) > 0.1
    on_cpu, on_gpu = (
        METHODS[method](volume, channel_axis=None, spacing=(2.5, 1, 1), mask=mask, device=device)
        for device in ("cpu", "cuda")
    )
    assert_array_equal(on_cpu > 0, mask)
    assert_array_equal(on_gpu, on_cpu)


def test_a_border_counts_by_its_area(backend):
    labels = np.ones((4, 6, 10), np.int32)
    labels[2:], labels[:2, :, 7:] = 3, 2
    graph = region_graph(backend, backend.adopt(labels), None, 3, (4, 2, 1))
    assert_array_equal(CPU.adopt(graph.ends), [[1, 2], [1, 3], [2, 3]])
    lengths = CPU.adopt(graph.border_sums)[:, LENGTH] / FACE_STEPS
    assert_allclose(lengths * 4, [8 * 12, 12 * 7, 12 * 3])  # a cube of a voxel's volume has faces of 4


@pytest.mark.parametrize(
    ("spacing", "cells"), [(None, (5, 20, 20)), ((4, 1, 1), (13, 13, 13)), ((50, 1, 1), (20, 10, 10))]
)
def test_a_sketchs_cells_are_as_near_to_cubes_as_can_be(spacing, cells):
    picture = open_picture(np.zeros((20, 80, 80), np.uint8), None, None, None, "cpu", lambda *_: 0, spacing)
    assert CPU.adopt(sketch_of(picture, 2000).planes).shape[1:] == cells


@pytest.mark.parametrize(("spacing", "radius"), [((2.5, 1, 1), 1), ((2, 1, 1.5), 2.6), ((0.1, 0.1, 0.3), 3)])
def test_pixel_affinity_measures_true_distances(device, spacing, radius):
    volume, places = scene(np.random.default_rng(0), (3, 4, 5), 1), np.argwhere(np.ones((3, 4, 5)))
    apart = cdist(places * spacing, places * spacing) / min(spacing)
    nearness = np.where((apart > 0) & (apart <= radius + 1e-9), np.exp(-((apart / 4) ** 2)), 0)
    far_sides = (cdist(places, places) == 1) & (nearness == 0)
    nearness[far_sides] = np.exp(-((radius / 4) ** 2)) * radius / apart[far_sides]
    expected = nearness * np.exp(-((cdist(volume.reshape(-1, 1), volume.reshape(-1, 1)) / 25) ** 2))
    options = {"affinity": "gaussian", "channel_axis": -1, "spacing": spacing, "device": device}
    found = gpuseg.graph.pixel_affinity(volume, radius, **options)
    assert found.has_canonical_format
    assert_allclose(found.toarray(), expected, rtol=1e-9)


@pytest.mark.parametrize("channel_axis", ["auto", -1, 3])
def test_naming_the_channels_of_a_file_keeps_its_spacing(channel_axis):
    volume = scene(np.random.default_rng(0), (6, 12, 14), 3)
    image = gpuseg.io.Image(volume, -1, None, (4.0, 1.0, 1.0), {"axes": "ZYXS"})
    expected = gpuseg.felzenszwalb(volume, channel_axis=-1, spacing=(4, 1, 1), device="cpu")
    assert not np.array_equal(expected, gpuseg.felzenszwalb(volume, channel_axis=-1, device="cpu"))
    for segment in (gpuseg.felzenszwalb, gpuseg.segment_tiled):
        assert_array_equal(segment(image, channel_axis=channel_axis, device="cpu"), expected)
