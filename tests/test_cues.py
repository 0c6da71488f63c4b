"""Resampling, sketches, cues and region graphs, against plain NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from gpuseg.backend.devices import CPU
from gpuseg.inputs import open_picture
from gpuseg.stages.filters import cues, resampling, sketch
from gpuseg.stages.regions import leaves, region_graph
from gpuseg.stages.regions.merge_down import graph_of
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
    found = leaves.snapped(picture, sketch.Sketch(picture.backend.adopt(colours), None), picture.backend.adopt(labels))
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
def test_a_grid_has_the_cells_that_are_asked_for(shape, expected):
    assert sketch.grid_shape(shape, 160_000, (1.0,) * len(shape)) == expected


def test_the_cues_against_scipy(backend):
    def blur(planes, sigma):
        options = {"mode": "constant", "radius": round(2.5 * sigma + 0.01), "axes": (-2, -1)}
        return ndimage.gaussian_filter(planes, sigma, **options) / ndimage.gaussian_filter(
            planes * 0 + 1, sigma, **options
        )

    def slopes(planes):
        return [ndimage.correlate1d(planes, [-0.5, 0, 0.5], axis, mode="nearest") for axis in (-2, -1)]

    grey = scene(np.random.default_rng(0), (22, 31), 1).transpose(2, 0, 1) * 1.0
    found = cues.find_cues(backend, backend.adopt(grey.astype(np.float32)), (1, 1), 3)
    planes = np.concatenate([grey, ((blur(np.hypot(*slopes(grey)), 1.5) + 2.55) ** 0.125 - 2.55**0.125) * 160])
    moments = np.concatenate([planes, planes**2])
    for level, sigma in enumerate((1.5, 1.28, 1.28)):
        sharp, moments = moments[:2], blur(moments, sigma)
        explained = (1.5 * np.hypot(*slopes(moments[:2]))) ** 2
        contrast = np.sqrt((explained / ((moments[2:] - moments[:2] ** 2 - explained).clip(0) + 60)).sum(axis=0))
        dy, dx = slopes(sharp[0])
        grain = (dx + 1j * dy) ** 2 / (dx**2 + dy**2 + 16)
        ridge = abs(ndimage.laplace(moments[0], mode="nearest"))
        ratios, values = [contrast, grain.real, grain.imag], [np.hypot(*slopes(moments[0])), ridge, *sharp]
        cells = CPU.adopt(found.level(level)).transpose(2, 0, 1)
        assert_allclose(cells[[0, 3, 4]] / cues.RATIO_STEPS, ratios, atol=0.003)
        assert_allclose(cells[[1, 2, 5, 6]] / cues.VALUE_STEPS, values, atol=0.07)
        even = np.pad(moments, [(0, 0), *((0, length % 2) for length in moments.shape[1:])], "edge")
        moments = even.reshape(4, even.shape[1] // 2, 2, -1, 2).mean(axis=(2, 4))


@pytest.mark.parametrize(("channels", "cells"), [(1, 300), (3, 300), (3, np.inf), (5, np.inf)])
def test_every_device_and_tiling_gets_the_same_bits(cupy, schedule, monkeypatch, channels, cells):
    def describe(device):
        picture = picture_of(image, device, mask)
        small = sketch.sketch_of(picture, cells)
        labels = leaves.fine_regions(picture, small, 20)
        return [CPU.adopt(part) for part in (labels, *graph_of(picture, small, labels)[:7])]

    rng = np.random.default_rng(channels)
    image, mask = scene(rng, (37, 45), channels), rng.random((37, 45)) > 0.1
    on_gpu = describe("cuda")
    schedule(tile=100)
    monkeypatch.setattr(cues, "SMALLEST_SIDE", 1)
    for ours, theirs in zip(describe("cpu"), on_gpu, strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_region_graph_against_counting(backend):
    rng = np.random.default_rng(0)
    labels, boundaries = rng.integers(0, 6, (9, 11)).astype("i4"), rng.random((9, 11), np.float32)
    planes = rng.random((1, 9, 11), np.float32) * 255
    found = cues.find_cues(backend, backend.adopt(planes), (1, 1), 1)
    graph = region_graph.region_graph(backend, backend.adopt(labels), found, 1, (1, 1), backend.adopt(boundaries))
    cells, borders = CPU.adopt(found.level(0)).astype(int), {}
    for here in np.ndindex(9, 11):
        for there in ((here[0] + 1, here[1]), (here[0], here[1] + 1)):
            if there[0] < 9 and there[1] < 11 and 0 != labels[here] != labels[there] != 0:
                a, b = sorted([here, there], key=labels.__getitem__)
                given, steps = max(boundaries[a], boundaries[b]) * region_graph.GIVEN_STEPS, (cells[b] - cells[a])[5:]
                row = [1, given, *(cells[a] + cells[b])[:3], abs(steps[0]), *steps]
                borders.setdefault((labels[a], labels[b]), []).append(row)
    pairs = sorted(borders)
    assert_array_equal(CPU.adopt(graph.ends), pairs)
    expected = np.array([np.sum(borders[pair], axis=0) for pair in pairs])
    assert_allclose(CPU.adopt(graph.border_sums) / region_graph.FACE_STEPS, expected, rtol=1e-3)
    sums, outlines, histograms = map(CPU.adopt, (graph.sums, graph.outlines, graph.histograms))
    for label in range(1, 6):
        own = cells[labels == label]
        totals = own.sum(axis=0)  # with one level, that is the coarse one too
        assert_array_equal(sums[label], [len(own), *totals[:5], len(own), len(own), *totals, *(own[:, 5:] ** 2).sum(0)])
        around = expected[(np.array(pairs) == label).any(axis=1), :6].sum(axis=0)
        assert_allclose(outlines[label] / region_graph.FACE_STEPS, around, rtol=1e-3)
        grey = histograms[label, : region_graph.BINS]
        assert grey.sum() == 8 * len(own)
        assert grey @ np.linspace(0, 255, len(grey)) / grey.sum() == pytest.approx(
            planes[0, labels == label].mean(), abs=1.5
        )
