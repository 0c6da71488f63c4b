"""Felzenszwalb on one image, with the default options unless said."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import gpuseg
from benchmarks.timing import bytes_a_pixel, check_and_run, run_installed
from gpuseg.bench.peers import OPENCV_GRAPH, SKIMAGE_GRAPH

PEERS = pytest.mark.parametrize("peer", [OPENCV_GRAPH, SKIMAGE_GRAPH], ids=lambda peer: peer.name)


run_ours = partial(check_and_run, method=gpuseg.felzenszwalb)


def run_peer(benchmark, group, peer, images, rounds):
    results = run_installed(benchmark, group, peer, images, rounds)
    if peer is SKIMAGE_GRAPH:  # the same task, but for the order of ties; OpenCV has no diagonals
        for image, labels in zip(images, results, strict=True):
            assert gpuseg.metrics.covering(gpuseg.felzenszwalb(image), [labels]) > 0.95


def test_4_megapixels(benchmark, photos, device):
    """Target: 4× OpenCV and 18× scikit-image."""
    run_ours(benchmark, "4 MP", photos, 3, device)


@PEERS
def test_4_megapixels_peer(benchmark, photos, peer):
    run_peer(benchmark, "4 MP", peer, photos, 1)


def test_481_by_321(benchmark, small_photos, device):
    """Target: 3× OpenCV."""
    run_ours(benchmark, "481 × 321", small_photos[:20], 7, device)


@PEERS
def test_481_by_321_peer(benchmark, small_photos, peer):
    run_peer(benchmark, "481 × 321", peer, small_photos[:20], 2 if peer is OPENCV_GRAPH else 1)


def pattern(name, shape):
    rows, columns, _ = np.indices(shape)
    return {
        "flat": lambda: rows * 0 + 128,
        "noise": lambda: np.random.default_rng(0).integers(0, 256, shape),
        "ramp": lambda: columns * 256 // shape[1],
        "rings": lambda: np.hypot(rows, columns) * 255 / np.hypot(*shape[:2]),
        "checkerboard": lambda: (rows + columns) % 2 * 255,
        "squares": lambda: (rows // 8 + columns // 8) % 2 * 255,
    }[name]().astype(np.uint8)


def test_a_photograph(benchmark, photos, device):
    run_ours(benchmark, "hard inputs", photos[:2], 3, device, peer="a photograph")


@pytest.mark.parametrize("sigma", [0.8, 0])
@pytest.mark.parametrize("name", ["flat", "noise", "ramp", "rings", "checkerboard", "squares"])
def test_patterns(benchmark, photos, device, name, sigma):
    """Target: at least 0.5× a photograph's speed."""
    run_ours(benchmark, "hard inputs", [pattern(name, photos[0].shape)], 3, device, sigma=sigma)


@pytest.mark.parametrize(("option", "value"), [("sigma", 0), ("scale", 10), ("scale", 1000)])
def test_options(benchmark, photos, device, option, value):
    """Target: at least 0.5× the speed with the defaults."""
    run_ours(benchmark, "hard inputs", photos[:2], 2, device, **{option: value})


def in_ten_parts(photo):
    height, width = photo.shape[0] // 2, photo.shape[1] // 5
    whole = photo[: 2 * height, : 5 * width]
    return whole, [part.copy() for row in np.split(whole, 2) for part in np.split(row, 5, axis=1)]


def test_a_tenth_of_the_pixels(benchmark, photo_4k, device):
    run_ours(benchmark, "scaling", in_ten_parts(photo_4k)[1], 3, device, peer="its ten parts")


def test_ten_times_the_pixels(benchmark, photo_4k, device):
    """Target: at most 13 times the time, which is 0.77× the speed of the ten parts."""
    run_ours(benchmark, "scaling", [in_ten_parts(photo_4k)[0]], 3, device)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("library", ["gpuseg", "scikit-image"])
def test_peak_memory(photos, tmp_path, report, library):
    """Target: 100 bytes a pixel."""
    if library != "gpuseg" and not SKIMAGE_GRAPH.installed:
        pytest.skip("scikit-image is not installed")
    photo = photos[0] if library == "gpuseg" else photos[0][::2, ::2]
    call = "gpuseg.felzenszwalb(image, device='cpu')" if library == "gpuseg" else "SKIMAGE_GRAPH.run(image)"
    report(bytes_a_pixel(call, photo, tmp_path))


@pytest.mark.parametrize("first", [False, True], ids=["cached", "very first"])
def test_cold_start(benchmark, small_photos, tmp_path, device, smoke, first):
    """Target: 1.5 s, and 20 s the very first time."""
    np.save(tmp_path / "photo.npy", small_photos[0])
    code = "import sys, numpy, gpuseg; print(gpuseg.felzenszwalb(numpy.load(sys.argv[1]), device=sys.argv[2]).max())"
    caches = dict.fromkeys(("NUMBA_CACHE_DIR", "CUPY_CACHE_DIR"), str(tmp_path)) if first else {}
    regions = gpuseg.felzenszwalb(small_photos[0], device=device).max()
    command = [sys.executable, "-c", code, tmp_path / "photo.npy", device]
    benchmark.group = "cold start"
    start = partial(subprocess.check_output, command, env=os.environ | caches)
    assert int(benchmark.pedantic(start, rounds=1 if first or smoke else 5)) == regions
