"""The proof of the CUDA path where there is no GPU, and that the proof can fail."""

import inspect
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

import gpuseg
from gpuseg import cluster
from gpuseg.backend import cuda, select_backend, sources
from gpuseg.backend.devices import CPU
from gpuseg.stages.filters import smoothing
from gpuseg.stages.merging import forest
from gpuseg.stages.regions import leaves
from tests import reference
from tests.emulation import nvrtc
from tests.pictures import NOISE, QUADRANT_LABELS, QUADRANTS, scene
from tests.test_region_tables import TOUR

KERNELS = sorted(path.stem for path in sources.FOLDER.glob("*.cu"))


@pytest.mark.skipif(not nvrtc.available(), reason="needs the nvidia-cuda-nvrtc wheel")
@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_compiles_without_a_warning(kernel, arch):
    assert kernel.encode() in nvrtc.compile_source(sources.kernel_source(kernel).text, sources.OPTIONS, arch)


@pytest.mark.parametrize("kernel", KERNELS)
def test_has_a_twin_with_the_same_arguments(kernel):
    twin = getattr(import_module(f"gpuseg.twins.{kernel}"), kernel)
    names = [parameter.name for parameter in sources.kernel_source(kernel).parameters]
    assert list(inspect.signature(getattr(twin, "py_func", twin)).parameters) == names


@pytest.mark.parametrize(("shape", "sigma"), [((1, 1), 1), ((2, 3), 3), ((37, 1100), 0.8), ((5, 6, 7), 1.3)])
def test_blur_equals_scipys_to_the_last_bit(backend, shape, sigma):
    planes = np.random.default_rng(0).random((2, *shape))
    keep = tuple(slice(length // 3, length) for length in shape)
    blurred = smoothing.blur(backend, backend.adopt(planes), backend.adopt(smoothing.gaussian_taps(sigma)), keep)
    assert_array_equal(CPU.adopt(blurred), gaussian_filter(planes, (0,) + (sigma,) * len(shape))[:, *keep])


def test_a_launch_refuses_what_cupy_would_misread(cupy):
    backend, good = select_backend("cuda"), cupy.zeros(4, np.int32)
    for bad in (cupy.zeros(4, np.int64), cupy.zeros(8, np.int32)[::2], np.zeros(4, np.int32), 3):
        with pytest.raises(TypeError, match="hold_regions: parent must be"):
            backend.launch("hold_regions", 4, good, bad, good)
    with pytest.raises(TypeError, match="count must be"):
        backend.launch("hold_regions", 4.0, good, good, good)


def test_a_tour_of_every_kernel(cupy, monkeypatch):
    """It is short enough to run under compute-sanitizer, and each result is the CPU's."""
    rng, launched, launch = np.random.default_rng(0), set(), cuda.CudaBackend.launch
    image, points = scene(rng, (24, 28)), rng.normal(size=(150, 14)) + 9 * (np.arange(150) % 2)[:, None]
    monkeypatch.setattr(cuda.CudaBackend, "launch", lambda *call: (call[2] and launched.add(call[1]), launch(*call)))
    monkeypatch.setattr(leaves, "FEWEST_CELLS", 200)
    halves = np.where(np.arange(28)[:, None] < 14, 40, 200) + image // 16
    for call in (
        partial(gpuseg.felzenszwalb, image, form="features"),
        partial(gpuseg.felzenszwalb, image[:12, :12], channel_axis=None),
        partial(gpuseg.segment_tiled, image // 64 * 64, tile=15, sigma=0),
        partial(gpuseg.mean_shift, image, 2),
        lambda device: gpuseg.hierarchy(image, min_size=60, device=device).cut(markers=np.diag(np.arange(28))[:24]),
        partial(gpuseg.normalized_cut, halves, 2, nodes="pixels"),
        partial(gpuseg.feature_cut, points - 4.5),
        lambda device: cluster.MeanShift(device=device).fit_predict(points[:, :2]),
        lambda device: cluster.Felzenszwalb(device=device).fit_predict(points),
        *TOUR,
    ):
        with cupy.cuda.using_allocator(None):  # in CuPy's pool, memcheck would not see where an array ends
            assert_array_equal(call(device="cuda"), call(device="cpu"))
    assert sorted(launched) == KERNELS


def test_only_a_few_counts_reach_the_host(fake_cupy):
    image = fake_cupy.asarray(scene(np.random.default_rng(0), (40, 50)))
    labels = gpuseg.felzenszwalb(image)
    assert fake_cupy.traffic.syncs <= 2
    assert fake_cupy.traffic.bytes_to_host <= 16
    assert_array_equal(labels.get(), reference.felzenszwalb(image.get()))


def wrong_runs(fake_cupy):
    """How many of ten thread schedules go wrong on a maze, where hardly an edge is spare."""
    maze = np.random.default_rng(0).random((64, 64)) < 0.5
    expected, wrong = reference.felzenszwalb(maze[..., None] * 255, 1, 0, 0, connectivity=1), 0
    for fake_cupy.schedule_seed in range(10):
        wrong += not np.array_equal(gpuseg.felzenszwalb(maze, 1, 0, 0, connectivity=1), expected)
    return wrong


def test_no_thread_schedule_changes_the_labels(fake_cupy, schedule):
    schedule(window=4096)
    assert wrong_runs(fake_cupy) == 0
    expected = reference.felzenszwalb(NOISE)
    for fake_cupy.schedule_seed in range(6):
        assert_array_equal(gpuseg.felzenszwalb(NOISE), expected)


def test_a_planted_race_is_caught(fake_cupy, schedule, monkeypatch):
    schedule(window=4096)

    def racy_source(kernel):
        source = sources.kernel_source(kernel)
        atomic = "atomicCAS(&nodes[goes].above, ~goes, ~kept)"
        return source._replace(text=source.text.replace(atomic, "(nodes[goes].above = ~kept, ~goes)"))

    monkeypatch.setattr(cuda, "kernel_source", racy_source)
    assert wrong_runs(fake_cupy) > 0


def test_a_planted_host_conversion_is_caught(fake_cupy, monkeypatch):
    def on_the_host(backend, first, start_label):
        return forest.raster_labels(CPU, np.asarray(first), start_label)

    monkeypatch.setattr("gpuseg.stages.merging.tiled_merge.raster_labels", on_the_host)
    assert_array_equal(gpuseg.felzenszwalb(QUADRANTS, sigma=0, device="cpu"), QUADRANT_LABELS)
    with pytest.raises(TypeError, match="Implicit conversion"):
        gpuseg.felzenszwalb(QUADRANTS, sigma=0, device="cuda")
