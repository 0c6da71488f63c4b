"""Felzenszwalb's method on volumes, by channel, in feature space, and with other thresholds."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import gpuseg
from gpuseg.boxes import Tiling
from gpuseg.inputs import open_picture
from gpuseg.io import Image
from gpuseg.stages.merging import banded_merge
from gpuseg.stages.merging.tiled_merge import merge_in_tiles
from gpuseg.tiled.felzenszwalb import grid_job
from tests import reference
from tests.pictures import NOISE, ramp_and_noise, random_mask, random_picture, scene


def random_rule(rng):
    """Options for us and for the reference. Tables rise, fall and touch 0, in steps that tie with whole weights."""
    match rng.integers(3):
        case 0:
            return ({"scale": rng.choice([0, 5, 40, 300])},) * 2
        case 1:
            return ({"cut_at": rng.choice([0, 2.5, 6, 10, np.inf], p=[0.2, 0.25, 0.25, 0.25, 0.05])},) * 2
    table = rng.choice([0, 2, 6, 10, 20], rng.choice([1, 3, 40]))
    return {"threshold": table}, {"threshold": lambda size: table[min(size, len(table)) - 1]}


def random_options(rng, shape):
    return {
        "sigma": rng.choice([0, 0, 0.6, 1.5]),
        "min_size": rng.choice([0, 3, 20]),
        "mask": random_mask(rng, shape),
        "spacing": rng.choice([0.7, 0.7, 1.1, 5], len(shape)),
    }


def assert_sequential(rng, image, device, **options):
    (ours, theirs), options = random_rule(rng), random_options(rng, image.shape[:-1]) | options
    labels = gpuseg.felzenszwalb(image, channel_axis=-1, device=device, **ours, **options)
    assert_array_equal(labels, reference.felzenszwalb(image, **theirs, **options))


@pytest.mark.parametrize("seed", range(24))
def test_an_image_equals_the_sequential_algorithm(device, schedule, seed):
    rng = np.random.default_rng(seed)
    image = random_picture(rng, 20 if device == "cuda" else 40)
    schedule(tile=rng.choice([150, 10_000] if device == "cuda" else [20, 200]), window=rng.choice([100, 700]))
    assert_sequential(rng, image, device, form="grid" if seed % 3 else "channels", connectivity=rng.integers(1, 3))


@pytest.mark.parametrize("seed", range(24))
def test_a_volume_equals_the_sequential_algorithm(device, schedule, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    volume = scene(rng, rng.integers(1, 9 if device == "cuda" else 14, 3), rng.integers(1, 3))
    monkeypatch.setattr(banded_merge, "SMALLEST_BAND", 500 if device == "cuda" else int(rng.choice([1, 300])))
    schedule(tile=40)
    form = "grid" if seed % 3 else "channels"
    assert_sequential(rng, volume // (16 if seed % 2 else 1) * 2, device, form=form, connectivity=rng.integers(1, 4))


@pytest.mark.parametrize("sigma", [0, 0.8])
def test_a_volumes_bands_agree_with_its_tiles_and_stay_small(monkeypatch, sigma):
    volume, listed, merge = scene(np.random.default_rng(0), (50, 60, 55), 1), [], banded_merge.merge
    volume[:20] = 7
    monkeypatch.setattr(banded_merge, "merge", lambda *job: listed.append(len(job[2])) or merge(*job))
    picture = open_picture(volume, -1, None, None, "cpu", lambda *_: 0)
    job = grid_job(picture, 20, sigma, 10, None)
    tiled = merge_in_tiles(picture.backend, Tiling.even(picture.shape, 30_000), job.graph_of, job.rules, 1)
    assert_array_equal(gpuseg.felzenszwalb(picture, 20, sigma, 10), tiled)
    assert max(listed) < 0.7 * volume.size


@pytest.mark.parametrize("seed", range(10))
def test_feature_space_equals_the_sequential_algorithm(device, seed):
    rng = np.random.default_rng(seed)
    image = random_picture(rng, 16) if seed % 4 else scene(rng, (4, 6, 5), 1)
    options = {"n_neighbors": rng.choice([1, 4, 10]), "pixels_per_level": rng.choice([0.5, 5])}
    assert_sequential(rng, image, device, form="features", **options)


def fenced_field():
    picture = np.random.default_rng(0).normal(60, 1.5, (40, 60))
    is_fence = np.broadcast_to(np.arange(60) % 12 >= 10, picture.shape)
    return (picture + 140 * is_fence).round().astype(np.uint8), is_fence


def test_a_field_seen_through_a_fence_is_one_region():
    picture, is_fence = fenced_field()
    assert len(np.unique(gpuseg.felzenszwalb(picture, 300, 0)[~is_fence])) == 5
    labels = gpuseg.felzenszwalb(picture, 300, 0, form="features")
    assert_array_equal(labels == 1, ~is_fence)


@pytest.mark.parametrize(("shape", "present"), [((1, 1), 1), ((3, 4), 0), ((3, 4), 1), ((1, 3), 3)])
def test_feature_space_with_fewer_pixels_than_neighbours(device, shape, present):
    mask = (np.arange(math.prod(shape)) < present).reshape(shape)
    labels = gpuseg.felzenszwalb(np.zeros(shape), form="features", mask=mask, start_label=5, device=device)
    assert_array_equal(labels, 4 + mask)


def test_a_change_in_one_channel_makes_a_boundary():
    picture = np.random.default_rng(0).integers(0, 60, (30, 40, 3), dtype=np.uint8)
    picture[..., 2] = 6 * (np.arange(40) >= 20)
    assert gpuseg.felzenszwalb(picture, 3000, 0).max() == 1
    assert_array_equal(gpuseg.felzenszwalb(picture, 3000, 0, form="channels"), 1 + (picture[..., 2] > 0))


@pytest.mark.parametrize("threshold", [lambda size: 40 / size, lambda size: 40 / int(size), 40 / np.arange(1, 1025)])
def test_the_papers_threshold_gives_the_papers_labels(threshold):
    assert_array_equal(gpuseg.felzenszwalb(NOISE, threshold=threshold), gpuseg.felzenszwalb(NOISE, 40))


@pytest.mark.parametrize("cut_at", [0, 1, 2, 10, 30, 60, 120])
def test_no_fixed_cut_finds_the_papers_three_regions(cut_at):
    labels = gpuseg.felzenszwalb(ramp_and_noise(), sigma=0, min_size=0, cut_at=cut_at)
    parts = [np.bincount(part.ravel()) for part in (labels[:, :155], labels[:50, 170:], labels[65:175, 205:275])]
    is_whole = all(counts.max() > 0.9 * counts.sum() for counts in parts)
    assert not is_whole or len({counts.argmax() for counts in parts}) < 3


FORMS = [{"form": "features"}, {"form": "channels"}, {"cut_at": 12}, {"threshold": lambda size: 30 / size**0.5}]


@pytest.mark.parametrize("n_segments", [3, 150])
@pytest.mark.parametrize("options", FORMS)
def test_n_segments_gives_so_many_connected_regions(options, n_segments):
    labels = gpuseg.felzenszwalb(scene(np.random.default_rng(0), (24, 30)), n_segments=n_segments, **options)
    pieces = [ndimage.label(labels == label, np.ones((3, 3)))[1] for label in np.unique(labels)]
    assert pieces == [1] * n_segments


@pytest.mark.parametrize("shape", [(9, 12), (3, 5, 6)])
@pytest.mark.parametrize("options", [*FORMS, {}])
def test_a_batch_equals_single_calls(device, shape, options):
    rng = np.random.default_rng(0)
    images = [scene(rng, shape, 2) * gain for gain in (1.0, 7.5, 0.001)]
    images[1][0, 1] = np.nan
    options = {"spacing": (3, 1, 2)[: len(shape)], "min_size": 3, "channel_axis": -1, "start_label": 4} | options
    for labels, image in zip(gpuseg.segment_batch(images, device=device, **options), images, strict=True):
        assert_array_equal(labels, gpuseg.felzenszwalb(image, device="cpu", **options))


def test_each_file_of_a_batch_keeps_its_own_spacing(device):
    volume, spacings = scene(np.random.default_rng(0), (5, 6, 7), 1), [(4.0, 1.0, 1.0), (1.0, 1.0, 1.0)]
    files = [Image(volume[..., 0], None, None, spacing, {"axes": "ZYX"}) for spacing in spacings]
    expected = [reference.felzenszwalb(volume, 5, 1, 2, spacing=spacing) for spacing in spacings]
    assert not np.array_equal(*expected)
    assert_array_equal(gpuseg.segment_batch(files, scale=5, sigma=1, min_size=2, device=device), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "planes"}, "form='planes' is unknown"),
        ({"n_neighbors": 4}, "n_neighbors=4 has no effect.*add form='features'"),
        ({"form": "features", "connectivity": 1}, "connectivity=1 has no effect"),
        ({"form": "features", "n_neighbors": 0}, "n_neighbors=0"),
        ({"form": "features", "pixels_per_level": 0}, "pixels_per_level=0"),
        ({"cut_at": -1}, "cut_at=-1"),
        ({"cut_at": 1, "scale": 5}, "scale=5 has no effect with cut_at"),
        ({"cut_at": 1, "threshold": [1]}, "both given"),
        ({"threshold": 3}, r"threshold has shape \(\)"),
        ({"threshold": [1, np.nan]}, "threshold is nan at size 2"),
        ({"threshold": lambda size: 9 - size}, "threshold is -1 at size 10"),
        ({"threshold": lambda size: size[:5]}, r"threshold turns 1024 sizes into shape \(5,\)"),
        ({"spacing": (1, 1, 1)}, r"spacing=\(1, 1, 1\)"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        gpuseg.felzenszwalb(NOISE, **options)
