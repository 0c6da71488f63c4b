"""Resampling, sketches, cues and region graphs, against plain NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU
from gpuseg.inputs import open_picture
from gpuseg.stages.filters import cues, resampling, sketch
from gpuseg.stages.regions import leaves, region_graph
from tests.pictures import scene

SHAPES = [(1, 1), (1, 9), (7, 2), (13, 41), (4, 5, 6)]


def picture_of(image, device, mask=None):
    return open_picture(image, -1, mask, None, device, lambda *_: 1)


def planes_of(shape):
    return np.random.default_rng(0).random((2, *shape), np.float32) * 255


@pytest.mark.parametrize("shape", SHAPES)
def test_soften_is_a_gaussian_that_ends_at_the_border(backend, shape):
    def blur(planes):
        return ndimage.gaussian_filter(planes, 1.5, mode="constant", radius=4, axes=range(1, planes.ndim))

    planes = planes_of(shape)
    found = CPU.adopt(resampling.soften(backend, backend.adopt(planes), 1.5))
    assert_allclose(found, blur(planes) / blur(np.ones_like(planes)), rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_shrink_averages_areas_and_enlarge_interpolates(backend, shape):
    planes, smaller = planes_of(shape), [-(-2 * length // 5) for length in shape]
    expected = planes.astype(float)
    for axis, (length, shorter) in enumerate(zip(shape, smaller, strict=True), start=1):
        expected = np.stack([part.mean(axis) for part in np.split(expected.repeat(shorter, axis), shorter, axis)], axis)
        assert expected.shape[axis] == shorter <= length
    small = resampling.shrink(backend, backend.adopt(planes), smaller)
    assert_allclose(CPU.adopt(small), expected, rtol=1e-5)
    zoomed = ndimage.zoom(expected, np.divide(planes.shape, small.shape), order=1, mode="nearest", grid_mode=True)
    assert_allclose(CPU.adopt(resampling.enlarge(backend, small, shape)), zoomed, rtol=1e-5)


@pytest.mark.parametrize("inner", [1, 2, 15, 16, 21])
@pytest.mark.parametrize(("lines", "length"), [(1, 1), (50, 2), (37, 5), (3, 16), (1, 90), (4, 700)])
def test_a_band_adds_its_taps_in_order(lines, length, inner):
    planes = np.random.default_rng(0).normal(size=(lines, length, inner)).astype(np.float32)
    planes[lines // 2, length // 2, 0] = np.inf  # it must reach only the windows that hold it
    shrinking = [resampling.by_area(length, -(-length * 4 // factor)) for factor in (5, 8, 31, 60)]
    for band in resampling._gaussian(length, 1.5), resampling._linear(length, 3 * length + 1), *shrinking:
        with np.errstate(invalid="ignore"):
            expected = sum(planes[:, band.first + tap] * row[:, None] for tap, row in enumerate(band.weights))
        assert_array_equal(resampling.resample_axis(CPU, planes, 1, band), expected, strict=True)


@pytest.mark.parametrize(("shape", "cells"), [((23, 130), (9, 60)), ((40, 2), (13, 1)), ((1, 50), (1, 50))])
def test_a_pixel_takes_the_label_of_its_best_cell(device, shape, cells):
    rng = np.random.default_rng(0)
    image, colours = rng.integers(40, size=(*shape, 2)) * 1.0, rng.integers(40, size=(2, *cells)).astype(np.float32)
    image[rng.random(shape) < 0.1] = np.nan
    labels = (np.indices(cells).sum(axis=0) // 4 % 3).astype(np.int32)
    labels[:, cells[1] * 4 // 5 :] = 7
    expected, (rows, cols) = np.zeros(shape, np.int32), np.indices(cells)
    for y, x in np.argwhere(~np.isnan(image[..., 0])):
        down, across = (y + 0.5) * cells[0] / shape[0], (x + 0.5) * cells[1] / shape[1]
        cost = leaves.STIFFNESS * ((rows + 0.5 - down) ** 2 + (cols + 0.5 - across) ** 2)
        cost += ((colours - image[y, x, :, None, None]) ** 2).sum(axis=0)
        allowed = (abs(rows - int(down)) < 2) & (abs(cols - int(across)) < 2) & (labels != 0)
        expected[y, x] = labels[allowed][cost[allowed].argmin()] if allowed.any() else 0
    picture = picture_of(image, device)
    found = leaves._snap(picture, sketch.Sketch(picture.backend.adopt(colours), None), picture.backend.adopt(labels))
    assert_array_equal(CPU.adopt(found), expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_squared_slope(backend, shape):
    planes = planes_of(shape)
    slopes = [ndimage.correlate1d(planes, [-0.5, 0, 0.5], axis + 1, mode="nearest") for axis in range(len(shape))]
    found = cues.squared_slope(backend, backend.adopt(planes))
    assert_allclose(CPU.adopt(found), np.square(slopes).sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("cells", [50, 10_000])
def test_holes_leave_a_flat_sketch_flat(device, schedule, cells):
    schedule(tile=40)
    mask = np.random.default_rng(0).random((30, 40)) < 0.5
    mask[5:25, 5:25] = False
    found = sketch.sketch_of(picture_of(np.where(mask, 77, 200).astype("u1")[..., None], device, mask), cells)
    assert_allclose(CPU.adopt(found.planes), 77, rtol=1e-5)
    assert 0.25 < CPU.adopt(found.present).mean() < 0.9


@pytest.mark.parametrize(("shape", "expected"), [((1600, 2560), (316, 506)), ((2, 10**7), (1, 160_000))])
def test_sketches_have_one_size(shape, expected):
    assert sketch._sketch_shape(shape, sketch.CELLS, (1.0,) * len(shape)) == expected


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_every_device_and_tiling_gets_the_same_bits(cupy, schedule, channels):
    def describe(device):
        picture = picture_of(image, device, mask)
        small = sketch.sketch_of(picture, 300)
        labels, found = leaves.fine_regions(picture, small), cues.find_cues(picture.backend, small.planes)
        graph, _ = region_graph.region_graph(picture.backend, labels, found, 2)
        return [CPU.adopt(part) for part in (labels, found.planes, found.contrast, found.prominence, *graph[:-1])]

    rng = np.random.default_rng(channels)
    image, mask = scene(rng, (37, 45), channels), rng.random((37, 45)) > 0.1
    on_gpu = describe("cuda")
    schedule(tile=100)
    for ours, theirs in zip(describe("cpu"), on_gpu, strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_region_graph_against_counting(device):
    backend, rng = select_backend(device), np.random.default_rng(0)
    labels, boundaries = rng.integers(0, 6, (9, 11)).astype("i4"), rng.random((9, 11), np.float32)
    planes = rng.random((1, 9, 11), np.float32) * 255
    found = cues.find_cues(backend, backend.adopt(planes))
    graph, _ = region_graph.region_graph(backend, backend.adopt(labels), found, 1, backend.adopt(boundaries))

    borders = {}
    for y, x in np.ndindex(9, 11):
        for v, u in ((y + 1, x), (y, x + 1)):
            if v < 9 and u < 11 and 0 != labels[y, x] != labels[v, u] != 0:
                pair = tuple(sorted([labels[y, x] - 1, labels[v, u] - 1]))
                borders.setdefault(pair, []).append(max(boundaries[y, x], boundaries[v, u]))
    pairs, overall = sorted(borders), np.concatenate(list(borders.values())).mean()
    assert_array_equal(graph.ends, pairs)
    assert_array_equal(graph.length, [len(borders[pair]) for pair in pairs])
    assert_allclose(graph.strength, [np.mean(borders[pair]) / overall for pair in pairs], rtol=1e-4)
    assert_array_equal(graph.size, np.bincount(labels.ravel())[1:])
    assert_allclose(graph.histograms.sum(axis=1), graph.size, rtol=1e-5)
    grey = graph.histograms[:, : region_graph.BINS]
    means = grey @ np.linspace(0, 255, region_graph.BINS) / grey.sum(axis=1)
    assert_allclose(means, ndimage.mean(planes[0], labels, range(1, 6)), atol=1.5)
