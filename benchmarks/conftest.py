"""Options, pictures and the closing summary that all benchmarks share.

Benchmarks of one ``group`` are compared: the summary gives each of ours as a multiple of the speed of each peer,
which is a benchmark that sets ``benchmark.extra_info["peer"]`` to the peer's name.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from benchmarks import inputs
from gpuseg.backend import select_backend

BENCHMARKS, FIGURES = pytest.StashKey[list](), pytest.StashKey[list]()
collect_ignore = ["feature_cut.py", "train_boundaries.py"]  # scripts that import PyTorch, which is optional


def pytest_addoption(parser):
    parser.addoption("--photos", type=Path, help="a folder of photographs of 4 MP and more (default: synthetic ones)")
    parser.addoption("--bsds", type=Path, help="the BSDS500 folder that holds images/ and groundTruth/")
    parser.addoption("--split", default="val", help="the BSDS500 split to score; tune on train (default: val)")
    parser.addoption("--device", default="cpu", help="the device of the benchmarks that take one (default: cpu)")
    parser.addoption("--smoke", action="store_true", help="use a few tiny pictures, only to see that everything runs")


def pytest_configure(config):
    config.stash[BENCHMARKS], config.stash[FIGURES] = [], []


def pytest_report_header(config):
    photos, bsds = (config.getoption(name) or "synthetic" for name in ("--photos", "--bsds"))
    return f"gpuseg: {gpuseg.get_threads()} threads; photographs: {photos}; BSDS500: {bsds}"


@pytest.fixture(scope="session")
def smoke(pytestconfig):
    return pytestconfig.getoption("--smoke")


@pytest.fixture(scope="session")
def device(pytestconfig):
    return select_backend(pytestconfig.getoption("--device")).name


@pytest.fixture(scope="session")
def synchronize(device):
    """A function that waits until ``device`` has done its work."""
    return (lambda: None) if device == "cpu" else select_backend(device).active().synchronize


@pytest.fixture(scope="session")
def named_photos(pytestconfig, smoke):
    return inputs.named_photos(pytestconfig.getoption("--photos"), smoke)


@pytest.fixture(scope="session")
def photo_4k(named_photos):
    """The largest photograph."""
    return max(named_photos.values(), key=np.size)


@pytest.fixture(scope="session")
def photos(named_photos, photo_4k):
    """The photographs smaller than the largest, or all if they are of one size."""
    return [photo for photo in named_photos.values() if photo.size < photo_4k.size] or list(named_photos.values())


@pytest.fixture(scope="session")
def bsds(pytestconfig):
    """The folder of ``--bsds``. Without it, the benchmark is skipped."""
    return pytestconfig.getoption("--bsds") or pytest.skip("needs --bsds")


@pytest.fixture(scope="session")
def small_photos(pytestconfig, smoke):
    return inputs.small_photos(pytestconfig.getoption("--bsds"), smoke)


@pytest.fixture
def threads():
    """``gpuseg.set_threads``, undone afterwards."""
    yield gpuseg.set_threads
    gpuseg.set_threads(None)


@pytest.fixture
def report(request):
    """A function that adds a figure which is not a time, such as peak memory, to the closing summary."""
    return lambda text: request.config.stash[FIGURES].append(f"{request.node.name}: {text}")


@pytest.fixture(autouse=True)
def _remember_benchmark(request):
    if "benchmark" in request.fixturenames:
        request.config.stash[BENCHMARKS].append(request.getfixturevalue("benchmark"))


def pytest_terminal_summary(terminalreporter, config):
    groups = defaultdict(list)
    for benchmark in config.stash[BENCHMARKS]:
        if benchmark.stats:
            groups[benchmark.group].append(benchmark)
    terminalreporter.section("speed, as a multiple of each peer's")
    for group, members in groups.items():
        peers = [member for member in members if group and "peer" in member.extra_info]
        for ours in (member for member in members if member not in peers):
            figures = [f"{cost(ours, per_pixel=False) * 1e3:,.1f} ms"]
            for key, unit, size in (("pixels", "MP/s", 1e6), ("images", "images/s", 1)):
                if key in ours.extra_info:
                    figures.append(f"{ours.extra_info[key] / size / cost(ours, per_pixel=False):,.1f} {unit}")
            for peer in peers:
                per_pixel = "pixels" in ours.extra_info and "pixels" in peer.extra_info
                figures.append(f"{cost(peer, per_pixel) / cost(ours, per_pixel):.2f}× {peer.extra_info['peer']}")
            terminalreporter.write_line(f"{ours.name}: {'; '.join(figures)}")
    for figure in config.stash[FIGURES]:
        terminalreporter.write_line(figure)


def cost(benchmark, per_pixel):
    """Return the median time. Benchmarks that state their ``extra_info["pixels"]`` are compared pixel for pixel."""
    return benchmark.stats.stats.median / (benchmark.extra_info["pixels"] if per_pixel else 1)
