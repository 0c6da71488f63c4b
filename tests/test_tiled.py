"""Tiles give the single call's labels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.backend.devices import CPU
from gpuseg.boxes import grow
from gpuseg.stages.merging.merge import by_evidence, by_size
from gpuseg.stages.merging.tiled_merge import merge_remainders
from gpuseg.tiled import felzenszwalb, mean_shift, segment_tiled
from gpuseg.tiled.job import TiledJob
from gpuseg.tiled.source import Source
from tests.pictures import NOISE, QUADRANTS, photograph, random_mask, random_picture, scene


def random_case(rng, device):
    """A picture or a volume in some encoding, the options that all methods share, and a tile."""
    small = device == "cuda"
    if rng.random() < 0.3:
        image = scene(rng, tuple(rng.integers(1, 6 if small else 11, 3)), rng.choice([1, 3]))
    else:
        image = random_picture(rng, 14 if small else 40)
    shape = image.shape[:-1]
    options = {"channel_axis": -1, "mask": random_mask(rng, shape), "start_label": int(rng.choice([0, 1, 7]))}
    match rng.integers(6):
        case 0:
            image = image.astype(np.uint16) * 37 + 500
        case 1:
            image = np.where(rng.random(image.shape) < 0.02, np.nan, image / 255)
        case 2:
            options["data_range"] = (100, 140)
    tile = tuple(int(rng.integers(-(-length // (2 if small else 5)), length + 1)) for length in shape)
    return image, options, tile


def seeds(device):
    return range(6 if device == "cuda" else 60)


def test_felzenszwalb(device, schedule):
    for seed in seeds(device):
        rng = np.random.default_rng(seed)
        image, options, tile = random_case(rng, device)
        options |= {"scale": rng.choice([0, 10, 100, 1000]), "sigma": rng.choice([0, 0.8, 3])}
        options |= {"min_size": rng.choice([0, 5, 60]), "connectivity": rng.integers(1, len(tile) + 1)}
        options |= {"spacing": rng.choice([1, 1, 2], len(tile))}
        options |= [{}, {"scale": 100, "cut_at": 6}, {"scale": 100, "threshold": [40, 9, 3]}, {}][seed % 4]
        schedule(tile=10**6 if device == "cuda" else rng.choice([30, 10**6]))
        expected = gpuseg.felzenszwalb(image, device="cpu", **options)
        assert_array_equal(segment_tiled(image, tile=tile, device=device, **options), expected, str(seed), strict=True)


def test_mean_shift(device):
    for seed in seeds(device):
        rng = np.random.default_rng(seed)
        image, options, tile = random_case(rng, device)
        image = image[..., :1] if image.shape[-1] == 4 else image  # each number of channels is compiled anew
        options |= {"spatial_radius": rng.choice([1.5, 3]), "range_radius": rng.choice([4, 10, 30])}
        options |= {"min_size": rng.choice([0, 5, 20, 100]), "spacing": rng.choice([1, 1, 2], len(tile))}
        expected = gpuseg.mean_shift(image, device="cpu", **options)
        labels = segment_tiled(image, "mean_shift", tile=tile, device=device, **options)
        assert_array_equal(labels, expected, str(seed), strict=True)


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift"])
@pytest.mark.parametrize(
    ("image", "tile", "options"),
    [
        (photograph()[:200, 100:400], 77, {}),
        (photograph()[:200, 100:400], None, {"min_size": 1000}),
        (photograph()[:200, 100:400], (50, 64), {"min_size": 1000}),
        (NOISE[:7, :6], 1, {"min_size": 5}),
        (NOISE.transpose(2, 0, 1), 9, {"start_label": 2**31 - 2, "min_size": 2}),
        (np.ma.masked_greater(QUADRANTS, 200), 11, {}),
        (QUADRANTS, 11, {"mask": np.zeros((32, 32), bool)}),
        (np.full((9, 9), 300.5), 4, {}),
        (QUADRANTS > 100, 11, {}),
        (QUADRANTS[0], 5, {"channel_axis": None, "min_size": 2}),
    ],
)
def test_chosen_inputs(method, image, tile, options):
    expected = getattr(gpuseg, method)(image, **options)
    assert_array_equal(segment_tiled(image, method, tile=tile, **options), expected, strict=True)


def test_a_tile_whose_halo_is_all_missing(device, schedule):
    image, options = np.array([[0, 50, 100, 150, np.nan, 0, 90, 200]]), {"scale": 0, "sigma": 0, "device": device}
    expected = [[1, 1, 1, 1, 0, 2, 2, 2]]
    assert_array_equal(segment_tiled(image, tile=4, **options), expected)
    schedule(tile=4)
    assert_array_equal(gpuseg.felzenszwalb(image, **options), expected)


def test_points_that_walk_out_of_the_margin(device, monkeypatch):
    image, strays, start_tile = photograph()[100:112, 200:240], [], mean_shift._start_tile

    def spy(*arguments):
        tile = start_tile(*arguments)
        strays.append(tile is None)
        return tile

    monkeypatch.setattr(mean_shift, "_start_tile", spy)
    monkeypatch.setitem(mean_shift.LEASH, 2, 0.3)
    options = {"spatial_radius": 3, "min_size": 0, "tol": 0}
    labels = segment_tiled(image, "mean_shift", tile=(12, 10), device=device, **options)
    assert_array_equal(labels, gpuseg.mean_shift(image, device="cpu", **options))
    assert any(strays)


def test_one_outlier_sets_the_fixed_point_of_every_tile():
    image = photograph()[:60, 150:300].astype(float)
    image[0, 0] = 1e6
    options = {"spatial_radius": 2, "data_range": 255, "min_size": 0, "color_space": "raw"}
    assert_array_equal(segment_tiled(image, "mean_shift", tile=30, **options), gpuseg.mean_shift(image, **options))


def test_places_past_32_bits(device):
    """Two tiles at the far corner of a terapixel image merge as they do at the corner of a small one."""

    def merged(side):
        job = TiledJob(NOISE, "felzenszwalb", None, None, False, {"scale": 300})
        shift, source, parts = side - 32, Source(NOISE, "auto", None, None, None), []

        def far(box):
            return tuple(slice(each.start + shift, each.stop + shift) for each in box)

        for tile in np.s_[20:32, 12:22], np.s_[20:32, 22:32]:
            block = source.read(grow(tile, job.method.margin, (32, 32)))
            block = block._replace(box=far(block.box))
            outcome, _ = felzenszwalb._merge_tile(block, far(tile), (side, side), job.method.options, device)
            parts.append(outcome.remainder)
        rules = by_evidence(300), by_size(20)
        whole, numbers = merge_remainders(CPU, parts, far(np.s_[20:32, 12:32]), (side, side), rules)
        return np.divmod(whole.first[1:] - shift * (side + 1), side), whole.ends, np.concatenate(numbers)

    for near, distant in zip(merged(32), merged(2**20), strict=True):
        assert_array_equal(distant, near)


def test_a_region_too_large_to_count_is_refused(monkeypatch):
    monkeypatch.setattr(felzenszwalb, "LARGEST_REGION", 500)
    assert segment_tiled(QUADRANTS, tile=10, sigma=0).max() == 4
    with pytest.raises(ValueError, match=r"passes 500 pixels.*mask"):
        segment_tiled(np.zeros((32, 32)), tile=10)


def test_a_join_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(felzenszwalb, "JOIN_BYTES", 2**50)
    with pytest.raises(MemoryError, match=r"joining tiles.*connectivity=1"):
        segment_tiled(NOISE, tile=16)


def test_a_gpu_array_comes_back_on_its_gpu(cupy):
    labels = segment_tiled(cupy.asarray(NOISE[:8, :8]), tile=5)
    assert_array_equal(labels.get(), gpuseg.felzenszwalb(NOISE[:8, :8], device="cpu"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "normalized_cut"}, "method='normalized_cut' cannot be tiled"),
        ({"method": "slic"}, "method='slic' is unknown"),
        ({"n_segments": 4}, "n_segments=4 cannot be tiled"),
        ({"method": "mean_shift", "n_segments": 4}, "n_segments=4 cannot be tiled"),
        ({"form": "channels"}, "form='channels' cannot be tiled"),
        ({"threshold": np.sqrt}, "threshold=.* cannot be tiled"),
        ({"radius": 4}, "radius=4 is not an option"),
        ({"scale": -1}, "scale=-1"),
        ({"tile": 0}, "tile=0"),
        ({"tile": (4, 4, 3)}, r"tile=\(4, 4, 3\)"),
        ({"mask": np.ones((3, 3))}, "mask has shape"),
        ({"client": "here"}, "client='here'"),
        ({"scratch": "no such folder"}, "scratch='no such folder'"),
        ({"out": np.empty((3, 3), int)}, "out has shape"),
        ({"out": np.empty((32, 32))}, "dtype float64"),
        ({"out": []}, "out is a list"),
        ({"out": np.empty((32, 32), np.uint8), "scale": 0, "min_size": 0}, "labels reach 1,024"),
        ({"out": NOISE[..., 0]}, "out is where the image"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        segment_tiled(NOISE, **arguments)


def test_an_image_too_large_for_one_call_is_sent_here():
    image = np.broadcast_to(np.uint8(0), (10**6, 10**6))
    with pytest.raises(MemoryError, match="segment_tiled"):
        gpuseg.felzenszwalb(image, device="cpu")
    with pytest.raises(MemoryError, match="tile=900000 is too large"):
        segment_tiled(image, tile=900_000, device="cpu")
