from contextlib import contextmanager

import numpy as np
import pytest

from gpuseg.backend import cpu, cuda, devices
from gpuseg.stages.merging import grid_merge, tiled_merge
from tests import emulation
from tests.emulation import build


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run only the tests that use a GPU; fail if there is none")
    parser.addoption("--seeds", default="0:3", metavar="FIRST:STOP", help="the seeds of each fuzz test")
    parser.addoption("--calls", default=300, type=int, help="how many calls the leak test makes")


def pytest_generate_tests(metafunc):
    if "fuzz_seed" in metafunc.fixturenames:
        metafunc.parametrize("fuzz_seed", range(*map(int, metafunc.config.getoption("--seeds").split(":"))))


def pytest_report_header():
    gpus = devices.usable_gpus()
    return f"cuda tests run on: {'a real GPU' if gpus.count else 'the emulator'}"


def pytest_sessionstart(session):
    if session.config.getoption("--gpu") and not devices.usable_gpus().count:
        raise pytest.UsageError(f"--gpu: {devices.usable_gpus().problem}")


def pytest_collection_modifyitems(config, items):
    def uses_gpu(item):
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        return "cupy" in getattr(item, "fixturenames", ()) or parameters.get("device") == "cuda"

    if config.getoption("--gpu"):
        config.hook.pytest_deselected(items=[item for item in items if not uses_gpu(item)])
        items[:] = filter(uses_gpu, items)


def forget_devices():
    devices._probe.cache_clear()
    devices._cuda_backend.cache_clear()


@contextmanager
def emulated_gpu():
    if not build.available():
        pytest.skip("the CUDA emulator needs Linux and g++")
    with emulation.installed() as cupy:
        forget_devices()
        cupy.schedule_seed = 0
        cupy.traffic.reset()
        try:
            yield cupy
        finally:
            forget_devices()


@pytest.fixture
def fake_cupy():
    """The strict stand-in for CuPy, even where there is a GPU."""
    with emulated_gpu() as cupy:
        yield cupy


@pytest.fixture
def cupy():
    """CuPy on a real GPU if there is one, else the stand-in."""
    if devices.usable_gpus().count:
        yield pytest.importorskip("cupy")
    else:
        with emulated_gpu() as stand_in:
            yield stand_in


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture
def backend(device):
    return devices.select_backend(device)


@pytest.fixture
def schedule(monkeypatch):
    """Sets how work is divided on every backend, so that small inputs take the paths of large ones."""

    def set_schedule(tile=None, window=None, group=None, most_deferred=np.inf):
        for kind in (cpu.CpuBackend, cuda.CudaBackend):
            if tile:
                monkeypatch.setattr(kind, "tile_pixels", lambda *_: int(tile))
            if window:
                monkeypatch.setattr(kind, "window_span", lambda *_: int(window))
        monkeypatch.setattr(grid_merge, "MOST_DEFERRED", most_deferred)
        if group:
            monkeypatch.setattr(tiled_merge, "GROUP_SIDE", int(group))

    return set_schedule
