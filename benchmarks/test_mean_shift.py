"""Mean shift with ``spatial_radius=7, range_radius=16``."""

import sys
from functools import partial

import numpy as np
import pytest

import gpuseg
from benchmarks.timing import bytes_a_pixel, check_and_run, run_installed
from gpuseg.bench.peers import OPENCV_FILTER

run_filter = partial(check_and_run, method=gpuseg.mean_shift_filter, color_space="raw", max_iter=5)
run_labels = partial(check_and_run, method=gpuseg.mean_shift)


@pytest.fixture(params=["4 MP", "481 × 321"])
def sized(request, photos, small_photos):
    return f"mean shift, {request.param}", photos if request.param == "4 MP" else small_photos[:20]


def test_filter(benchmark, sized, device):
    """Target at 4 MP: 6× OpenCV."""
    run_filter(benchmark, *sized, 3, device)


def test_whole_segmentation(benchmark, sized, device):
    """Target at 4 MP: 3× OpenCV's filter."""
    run_labels(benchmark, *sized, 3, device)


def test_peer(benchmark, sized):
    group, images = sized
    for image, theirs in zip(images, run_installed(benchmark, group, OPENCV_FILTER, images, 1), strict=True):
        ours = gpuseg.mean_shift_filter(image, color_space="raw", max_iter=5)
        assert np.abs(ours - theirs.astype(int)).mean() < 4  # its window is a cylinder, and it rounds at each step


@pytest.mark.parametrize("channels", [3, 1, 8])
@pytest.mark.parametrize("task", [run_filter, run_labels], ids=["filter", "labels"])
def test_channels(benchmark, photos, device, task, channels):
    """Target: time in proportion to the channels + 2, which is 1.67× the speed of RGB for grey and 0.5× for 8 bands."""
    mix = np.random.default_rng(0).dirichlet(np.ones(3), channels).T if channels != 3 else np.eye(3)
    images = [np.rint(photo[: len(photo) // 2] @ mix).astype(np.uint8) for photo in photos]
    peer = "RGB" if channels == 3 else None
    task(benchmark, f"channels, {task.keywords['method'].__name__}", images, 2, device, peer, channel_axis=-1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory(photos, tmp_path, report):
    """Target: 100 bytes a pixel."""
    report(", ".join(bytes_a_pixel("gpuseg.mean_shift(image, device='cpu')", photo, tmp_path) for photo in photos))
