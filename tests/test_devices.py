"""Choosing a device, and living with threads and processes."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.backend import select_backend
from tests.conftest import forget_devices
from tests.pictures import scene

LARGE = scene(np.random.default_rng(0), (200, 300))
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    forget_devices()
    try:
        assert select_backend("auto").name == "cpu"
        with pytest.raises(RuntimeError, match=r"CuPy is not installed.*cuda12"):
            select_backend("cuda")
    finally:
        forget_devices()


def test_without_a_driver(fake_cupy, monkeypatch):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")

    monkeypatch.setattr(fake_cupy.cuda.runtime, "getDeviceCount", no_driver)
    assert select_backend("auto").name == "cpu"
    with pytest.raises(RuntimeError, match=r"InsufficientDriver.*check that the driver"):
        select_backend("cuda:0")


def test_which_gpu(fake_cupy):
    assert select_backend("auto").name == "cuda:0"
    assert select_backend("auto", home=1).name == "cuda:1"
    assert select_backend("cuda:0", home=1).name == "cuda:0"
    with fake_cupy.cuda.Device(1):
        assert select_backend("cuda").name == "cuda:1"
    with pytest.raises(ValueError, match="cuda:0 to cuda:1"):
        select_backend("cuda:2")


def test_thread_setting(monkeypatch):
    monkeypatch.delenv("GPUSEG_THREADS", raising=False)
    monkeypatch.setattr("gpuseg.backend.limits._most_threads", lambda process: None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 4, 5}, raising=False)
    assert gpuseg.get_threads() == 3
    monkeypatch.setenv("GPUSEG_THREADS", "5")
    assert gpuseg.get_threads() == 5
    gpuseg.set_threads(2)
    assert gpuseg.get_threads() == 2
    gpuseg.set_threads(None)
    monkeypatch.setenv("GPUSEG_THREADS", "many")
    with pytest.raises(TypeError, match="GPUSEG_THREADS='many'"):
        gpuseg.get_threads()


def segment_large(device):
    return gpuseg.felzenszwalb(LARGE, device=device)


def test_calls_from_many_threads():
    with ThreadPoolExecutor(4) as pool:
        for labels in pool.map(segment_large, ["cpu"] * 8):
            assert_array_equal(labels, segment_large("cpu"))


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_uses_the_cpu(cupy):
    expected = segment_large("cpu")
    assert select_backend("auto").name == "cuda:0"
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(segment_large, ["auto"]).get(60), expected)
        with pytest.raises(RuntimeError, match="spawn"):
            pool.apply_async(segment_large, ["cuda"]).get(60)


def test_importing_loads_nothing_heavy():
    heavy = {"numba", "cupy", "scipy", "torch", "tifffile", "OpenImageIO", "PIL"}
    code = "import sys, gpuseg; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "gpuseg" in loaded
    assert not heavy.intersection(loaded)


def test_other_names_are_imported_on_first_use():
    code = """
import sys, gpuseg
assert all({*package.__all__} <= {*dir(package)} for package in (gpuseg, gpuseg.io))
gpuseg.felzenszwalb([[0, 9]], device="cpu")
assert not {f"gpuseg.{name}" for name in ("batch", "graph", "regions", "tiled", "io.read", "io.write")} & {*sys.modules}
from gpuseg import *
from gpuseg.io import *
assert callable(hierarchy) and callable(read_image) and regions.measure and not hasattr(gpuseg, "other")
"""
    subprocess.run([sys.executable, "-c", code], check=True)
