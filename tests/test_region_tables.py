"""gpuseg.regions against scikit-image and plain NumPy."""

import itertools
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import gpuseg
from gpuseg import regions
from gpuseg.backend import cpu
from gpuseg.stages.tallies import runs

SHAPE = ["axis_major_length", "axis_minor_length"]
FLAT_SHAPE = [*SHAPE, "eccentricity", "orientation", "perimeter"]
USUAL = ["label", "area", "bbox", "centroid", "intensity_mean", "intensity_std", "intensity_min", "intensity_max"]


def blobs(shape, seed=0, count=7):
    """Ragged regions with holes and several parts, among pixels that are left out."""
    field = gaussian_filter(np.random.default_rng(seed).random((count + 1, *shape)), (0,) + (1.2,) * len(shape))
    return np.unique(field.argmax(axis=0), return_inverse=True)[1].reshape(shape).astype(np.int32)


def noise(*shape, dtype=np.float32):
    return (np.random.default_rng(1).random(shape) * 200).astype(dtype)


#: Between them, they launch every kernel of gpuseg.regions.
TOUR = [
    lambda device: [*regions.measure(blobs((9, 11)), noise(9, 11), [*USUAL, "perimeter"], device=device).values()],
    lambda device: regions.pool(blobs((9, 11)), noise(9, 11, 2), device=device),
    lambda device: np.column_stack(regions.adjacency(blobs((9, 11)), device=device)),
]


def regionprops_table(*arguments, **options):
    return pytest.importorskip("skimage.measure").regionprops_table(*arguments, **options)


def assert_tables_close(table, expected):
    assert list(table) == list(expected)
    for name in table:
        assert_allclose(table[name], expected[name], rtol=1e-9, atol=1e-7, err_msg=name)


@pytest.mark.parametrize(
    ("shape", "channels", "dtype", "spacing", "more"),
    [
        ((23, 31), (3,), np.uint8, None, FLAT_SHAPE),
        ((40, 9), (), np.uint16, (0.5, 0.5), FLAT_SHAPE),
        ((14, 15), (1,), np.int16, (2, 0.3), FLAT_SHAPE[:-1]),
        ((6, 9, 11), (2,), np.float32, (3, 1, 0.5), SHAPE),
    ],
)
def test_measure_equals_scikit_image(device, shape, channels, dtype, spacing, more):
    labels, image = blobs(shape), noise(*shape, *channels, dtype=dtype)
    table = regions.measure(labels, image, USUAL + more, spacing=spacing, device=device)
    assert_tables_close(table, regionprops_table(labels, image.astype(float), USUAL + more, spacing=spacing))
    for name, column in regions.measure(labels, image, USUAL, spacing=spacing, device="cpu").items():
        assert_array_equal(table[name], column)


def test_lines_dots_and_squares_have_scikit_images_shapes():
    labels = np.diag([1, 1, 1, 0, 0, 0, 0, 0])
    labels[4, :5], labels[:4, 7], labels[6:, :2], labels[7, 7], labels[[5, 6], [5, 4]] = 2, 3, 4, 5, 6
    assert_tables_close(regions.measure(labels, None, FLAT_SHAPE), regionprops_table(labels, None, FLAT_SHAPE))


@pytest.mark.parametrize("dtype", [np.uint8, ">u2", np.int64, np.uint64])
def test_any_labels_have_their_rows(dtype):
    table = regions.measure(np.array([[1, 3, 3, 0, 5]], dtype), [[9, 1, 3, 9, 7]], start_label=3)
    assert table.pop("label").tolist() == [3, 4, 5]
    assert table.pop("area").tolist() == [2, 0, 1]
    assert_array_equal(table["intensity_mean"], [2, np.nan, 7])
    assert all(np.isnan(column).tolist() == [False, True, False] for column in table.values())


def test_labels_with_no_region(device):
    labels = np.zeros((3, 4), int)
    assert {len(column) for column in regions.measure(labels, labels, "all", device=device).values()} == {0}
    assert regions.adjacency(labels, device=device)[0].shape == (0, 2)
    assert regions.pool(labels, labels, device=device).shape == (0, 1)
    assert_array_equal(regions.vote(labels, labels + 3, device=device), labels)


def test_missing_pixels_are_in_no_statistic(device):
    labels, image = blobs((12, 13)), noise(2, 12, 13)
    image[0, 2], image[1, :, 4], mask = np.nan, np.inf, labels != 3
    kept = mask & np.isfinite(image).all(axis=0)
    table = regions.measure(labels, image, mask=mask, device=device)
    assert_array_equal(table["area"], np.bincount(labels.ravel())[1:])
    for reduce in ("mean", "min", "max"):
        parts = [image[1, kept & (labels == label)].astype(float) for label in table["label"]]
        expected = [getattr(part, reduce)() if len(part) else np.nan for part in parts]
        assert_allclose(table[f"intensity_{reduce}-1"], expected)
        masked = np.ma.masked_array(image, np.stack([~mask, ~mask]))
        assert_allclose(regions.pool(labels, masked, reduce, channel_axis=0, device=device)[:, 1], expected, 1e-6)


def test_an_offset_or_an_outlier_costs_no_precision():
    labels, rng = np.ones((300, 5000), np.int32), np.random.default_rng(0)
    bright = rng.integers(65533, 65536, labels.shape).astype(np.uint16)
    bright[0, 0] = 0
    for image in (bright, 1e12 + rng.normal(size=labels.shape)):
        table, exact = regions.measure(labels, image), image.astype(np.longdouble)
        assert_allclose(table["intensity_mean"], float(exact.mean()), rtol=1e-15)
        assert_allclose(table["intensity_std"], float((exact - exact[0, 1]).std()), rtol=1e-12)


def test_moments_far_from_the_origin_are_exact():
    labels = np.zeros((1, 6_000_000), np.uint8)
    labels[0, -1_000_000:] = 1
    assert_allclose(regions.measure(labels, None, SHAPE)["axis_major_length"], 4 * np.sqrt((1e12 - 1) / 12), 1e-14)


@pytest.mark.parametrize(("shape", "connectivity"), [((30,), 1), ((13, 17), 1), ((13, 17), 2), ((4, 5, 6), 3)])
def test_adjacency_counts_facing_pixels(device, shape, connectivity):
    labels, expected = blobs(shape), Counter()
    for here, step in itertools.product(np.ndindex(shape), itertools.product((-1, 0, 1), repeat=len(shape))):
        there = np.add(here, step)
        is_neighbour = np.count_nonzero(step) <= connectivity and (there >= 0).all() and (there < shape).all()
        if is_neighbour and 0 < labels[here] < labels[*there]:
            expected[labels[here] - 1, labels[*there] - 1] += 1
    for given in (labels, labels.astype(np.uint8)):
        edges, lengths = regions.adjacency(given, connectivity=connectivity, device=device)
        assert list(zip(map(tuple, edges), lengths, strict=True)) == sorted(expected.items())


@pytest.mark.parametrize("reduce", ["mean", "sum", "max"])
def test_pool_is_the_same_in_either_layout_and_on_either_device(device, reduce):
    labels, features = blobs((40, 6), count=2), np.random.default_rng(0).normal(size=(40, 6, 9))
    result = regions.pool(labels, features, reduce, device="cpu")
    assert_allclose(result, [getattr(features[labels == label], reduce)(axis=0) for label in (1, 2)])
    for axis in (0, 2):
        moved = np.ascontiguousarray(np.moveaxis(features, -1, axis))
        assert_array_equal(regions.pool(labels, moved, reduce, channel_axis=axis, device=device), result)


def test_paint_and_vote(device):
    labels, values = blobs((12, 18)), noise(7, 2)
    expected = np.where(labels[..., None] > 0, values[labels - 1], -1)
    assert_array_equal(regions.paint(labels, values, fill=-1, device=device), expected)
    classes = np.random.default_rng(0).integers(0, 3, (4, 3))
    fine = classes.repeat(3, axis=0).repeat(6, axis=1)
    winners = np.array([0] + [np.bincount(fine[labels == label]).argmax() * 50 - 7 for label in range(1, 8)])
    assert_array_equal(regions.vote(labels, classes * 50 - 7, device=device), winners[labels])


def results_of(labels, image, **options):
    table = regions.measure(labels, image, "all", **options)
    table.pop("batch", None)
    pooled = regions.pool(labels, image, channel_axis="auto", **options)
    edges, lengths = regions.adjacency(labels, connectivity=2, **options)
    painted, voted = regions.paint(labels, pooled, **options), regions.vote(labels, labels[..., ::2] % 3, **options)
    return [edges, lengths, pooled, painted.reshape(-1, 2), voted.ravel(), *table.values()]


def test_a_batch_is_its_images_end_to_end(device):
    labels = np.stack([blobs((8, 10), 0, 3), np.zeros((8, 10), np.int32), blobs((8, 10), 2, 4)])
    images = noise(3, 2, 8, 10)
    each = [results_of(*pair, device="cpu") for pair in zip(labels, images, strict=True)]
    each[2][0] += 3
    for result, *parts in zip(results_of(labels, images, batch=True, device=device), *each, strict=True):
        assert_allclose(result, np.concatenate(parts), rtol=1e-14)
    assert regions.measure(labels, batch=True, device=device)["batch"].tolist() == [0] * 3 + [2] * 4


def test_no_division_of_the_work_changes_a_result(monkeypatch):
    labels, image = blobs((50, 60), count=40), noise(2, 50, 60)
    expected = results_of(labels, image, device="cpu")
    monkeypatch.setattr(cpu, "BAND_WORK", 100)
    monkeypatch.setattr(runs, "_SMALLEST_SHARE", 1)
    monkeypatch.setattr(cpu.CpuBackend, "useful_tasks", lambda _: 5)
    for result, whole in zip(results_of(labels, image, device="cpu"), expected, strict=True):
        assert_array_equal(result, whole)


def test_results_stay_on_the_gpu(fake_cupy):
    labels, image = fake_cupy.asarray(blobs((8, 10))), fake_cupy.asarray(noise(2, 8, 10))
    assert all(isinstance(result, fake_cupy.ndarray) for result in results_of(labels, image))
    assert fake_cupy.traffic.bytes_to_host < 100


def test_gradients():
    torch = pytest.importorskip("torch")
    labels = torch.tensor([[[1, 1, 2], [0, 2, 2]], [[1, 2, 2], [1, 1, 2]]])
    features = torch.from_numpy(noise(2, 2, 2, 3, dtype=float)).requires_grad_()
    calls = [
        lambda x, reduce=reduce: regions.pool(labels, x, reduce, channel_axis=1, batch=True, device="cpu")
        for reduce in ("mean", "sum", "min", "max")
    ]
    calls += [
        lambda x: regions.pool(labels[0], x[0, 0], mask=[[1, 0, 1], [1, 1, 1]], device="cpu"),
        lambda x: regions.paint(labels, x.reshape(4, 6), channel_axis=1, batch=True, device="cpu"),
        lambda x: regions.paint(labels[0].numpy(), x[0, 0, 0], device="cpu"),
    ]
    for call in calls:
        assert torch.autograd.gradcheck(call, features, fast_mode=True)
        assert torch.autograd.gradgradcheck(call, features, fast_mode=True)
    tied = torch.tensor([2, 2, 1, np.nan], dtype=torch.bfloat16, requires_grad=True)
    regions.pool([1, 1, 1, 1], tied, "max", device="cpu").sum().backward()
    assert tied.grad.tolist() == [0.5, 0.5, 0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: regions.measure([[0.5]]), "give integers"),
        (lambda: regions.measure([[2**40]]), "without gaps"),
        (lambda: regions.measure([[1]], None, ["intensity_mean"]), "needs an image"),
        (lambda: regions.measure([[1]], None, ["perimeter"], spacing=(1, 2)), "square pixels"),
        (lambda: regions.measure([[1]], None, ["solidity"]), "'solidity' is unknown"),
        (lambda: regions.pool(np.ones((4, 5), int), np.ones((3, 4, 5))), "pass channel_axis=0"),
        (lambda: regions.paint([[1, 3]], [1, 2]), r"give \(3,\)"),
        (lambda: regions.adjacency([[1]], connectivity=3), "connectivity=3"),
        (lambda: gpuseg.regions.vote([[1]], [1]), "same axes"),
    ],
)
def test_errors_name_the_fix(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_many_runs_of_channels_that_lie_apart(dtype):
    rng = np.random.default_rng(0)
    labels, features = rng.integers(1, 50, (90, 100)), rng.random((19, 90, 100)).astype(dtype)
    for reduce in ("mean", "sum", "min", "max"):
        expected = [getattr(np, reduce)(features[:, labels == label].astype(float), axis=1) for label in range(1, 50)]
        found = regions.pool(labels, features, reduce, channel_axis=0, device="cpu")
        assert found.dtype == dtype
        assert_allclose(found, expected, 50 * np.finfo(float).eps + np.finfo(dtype).eps)


def test_a_pair_may_be_counted_over_several_bands(monkeypatch):
    monkeypatch.setattr("gpuseg.backend.cpu.BAND_WORK", 16)
    labels = np.random.default_rng(0).choice([1, 2, 3, 4, 5], (30, 8), p=[0.48, 0.48, 0.02, 0.01, 0.01])
    sides = (labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])
    pairs = np.sort(np.concatenate([np.stack([a[a != b], b[a != b]], 1) for a, b in sides])) - 1
    for found, expected in zip(
        regions.adjacency(labels, device="cpu"), np.unique(pairs, axis=0, return_counts=True), strict=True
    ):
        assert_array_equal(found, expected)
