"""Options, pictures and the closing summary that all benchmarks share.

Benchmarks of one ``group`` are compared: the summary gives each of ours as a multiple of the speed of each peer,
which is a benchmark that sets ``benchmark.extra_info["peer"]`` to the peer's name.
"""

from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from gpuseg.backend import select_backend
from gpuseg.backend.devices import usable_gpus
from gpuseg.bench.pictures import synthetic_photograph

BENCHMARKS, FIGURES = pytest.StashKey[list](), pytest.StashKey[list]()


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
def cupy():
    """CuPy on a real GPU. Emulated runs are never timed."""
    if not usable_gpus().count:
        pytest.skip(usable_gpus().problem)
    return pytest.importorskip("cupy")


@pytest.fixture(scope="session")
def synchronize(device):
    """A function that waits until ``device`` has done its work."""
    return (lambda: None) if device == "cpu" else select_backend(device).active().synchronize


def read_rgb(path):
    """Return a photograph as ``uint8`` RGB. It needs only Pillow, which a bare GPU machine can be given."""
    from PIL import Image

    with Image.open(path) as image:
        return np.array(image.convert("RGB"))


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not paths:
        raise pytest.UsageError(f"there is no JPEG or PNG file in {folder}")
    return paths


@pytest.fixture(scope="session")
def named_photos(pytestconfig, smoke):
    """Every photograph of ``--photos`` by its file's stem, or synthetic ones of 2560 × 1600 and 3840 × 2160."""
    if folder := pytestconfig.getoption("--photos"):
        step = 20 if smoke else 1
        return {path.stem: np.ascontiguousarray(read_rgb(path)[::step, ::step]) for path in files_in(folder)}
    shapes = [(80, 128), (108, 192)] if smoke else [(1600, 2560), (1600, 2560), (2160, 3840)]
    return {f"synthetic_{seed}": synthetic_photograph(shape, seed) for seed, shape in enumerate(shapes)}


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
    """200 pictures of 481 × 321, either way up: from ``--bsds``, or synthetic."""
    count, step = (4, 8) if smoke else (200, 1)
    if folder := pytestconfig.getoption("--bsds"):
        distinct = [read_rgb(path) for path in files_in(folder / "images")[:count]]
    else:
        distinct = [synthetic_photograph((321, 481), seed) for seed in range(min(count, 20))]
    return [np.ascontiguousarray(photo[::step, ::step]) for photo in islice(cycle(distinct), count)]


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
