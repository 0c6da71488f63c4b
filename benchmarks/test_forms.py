"""Felzenszwalb on a volume, and on an image in feature space."""

import math
from functools import partial

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import cKDTree

import gpuseg
from benchmarks.inputs import shaded_blobs
from benchmarks.memory import peak_memory
from benchmarks.timing import check_and_run, run

run_ours = partial(check_and_run, method=gpuseg.felzenszwalb)


@pytest.fixture(scope="module")
def volume(smoke):
    return shaded_blobs((24 if smoke else 256,) * 3)


@pytest.fixture(scope="module")
def megapixel(photo_4k):
    """The middle of a photograph, at half its resolution."""
    half = photo_4k[::2, ::2]
    top, left = (max(side - 1000, 0) // 2 for side in half.shape[:2])
    return np.ascontiguousarray(half[top : top + 1000, left : left + 1000])


def run_by_edge(benchmark, image, device, peer=None):
    """The summary compares the group edge for edge, and its MP/s are millions of edges a second."""
    run_ours(benchmark, "an edge", [image], 3, device, peer, channel_axis=None)
    benchmark.extra_info["pixels"] = image.size * (3**image.ndim // 2)


def test_volume(benchmark, volume, device):
    """Target: an edge takes at most 1.5× as long as in 2-D, which is 0.67× the speed."""
    run_by_edge(benchmark, volume, device)


def test_volume_peer(benchmark, volume, device):
    side = math.isqrt(volume.size) // 4 * 4
    run_by_edge(benchmark, shaded_blobs((side, side)), device, "gpuseg in 2-D")


def test_volume_memory(volume, report, tmp_path):
    """Target: 200 bytes a voxel."""
    np.save(tmp_path / "volume.npy", volume)
    call = "gpuseg.felzenszwalb({}, channel_axis=None, device='cpu')"
    setup = "import numpy, gpuseg\nvolume = numpy.load(sys.argv[1])\n" + call.format("volume[:16, :16, :16]")
    memory = peak_memory(setup, call.format("volume"), [tmp_path / "volume.npy"])
    report(f"{memory.growth / volume.size:.0f} bytes a voxel")
    assert memory.growth < 200 * volume.size + (32 << 20)


def test_feature_space(benchmark, megapixel, device):
    """Target: at most 1.3× the time of SciPy's search alone, which is 0.77× the speed."""
    run_ours(benchmark, "feature space", [megapixel], 2, device, form="features")


def test_feature_space_peer(benchmark, megapixel):
    """The same points and number of neighbours, on as many threads."""
    colours = ndimage.gaussian_filter(megapixel.astype(np.float64), (0.8, 0.8, 0))
    points = np.dstack([*np.indices(megapixel.shape[:2]) / 5, colours]).reshape(-1, 5)

    def search(_):
        return cKDTree(points).query(points, 11, workers=gpuseg.get_threads())

    run(benchmark, "feature space", search, [megapixel], 2, "cKDTree")
