"""Many images in one call or command. The method is Felzenszwalb unless said."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from benchmarks.memory import peak_memory
from gpuseg.bench.measure import OPTIONS
from gpuseg.bench.peers import OPENCV_GRAPH
from gpuseg.methods import NAMES

CHECKED = 4  # images of each batch


def run(benchmark, group, function, images, rounds, peer=None, **settings):
    benchmark.group = group
    benchmark.extra_info.update(images=len(images), pixels=sum(image.shape[0] * image.shape[1] for image in images))
    if peer:
        benchmark.extra_info["peer"] = peer
    return benchmark.pedantic(function, rounds=rounds, **settings)


def check(labels, images):
    """Compare a few results, from first to last, with the single call's on the CPU."""
    assert len(labels) == len(images)
    for index in np.linspace(0, len(images) - 1, CHECKED, dtype=int).tolist():
        assert_array_equal(labels[index], gpuseg.felzenszwalb(images[index], device="cpu"))


@pytest.fixture(scope="module")
def batches(small_photos, smoke):
    side = 16 if smoke else 224
    corners = [(top, left) for top in (0, side // 3) for left in (0, side // 5, side // 3)][:5]
    crops = [photo[top : top + side, left : left + side] for top, left in corners for photo in small_photos]
    return {"481 × 321": small_photos, "224 × 224": np.stack(crops)}


SIZES = pytest.mark.parametrize("size", ["481 × 321", "224 × 224"], ids=["481x321", "224x224"])


@SIZES
def test_two_threads(benchmark, batches, threads, size):
    """Target: 3× OpenCV on a pool of two threads."""
    threads(2)
    images = batches[size]
    check(gpuseg.segment_batch(images[:16], device="cpu"), images[:16])
    check(run(benchmark, f"batch of {size}", lambda: gpuseg.segment_batch(images, device="cpu"), images, 3), images)


@SIZES
def test_two_threads_of_opencv(benchmark, batches, threads, size):
    if not OPENCV_GRAPH.installed:
        pytest.skip("OpenCV's ximgproc is not installed")
    threads(2)
    images = batches[size]
    labels = run(benchmark, f"batch of {size}", lambda: list(OPENCV_GRAPH.iterate(images)), images, 1, peer="OpenCV")
    assert [each.shape for each in labels] == [image.shape[:2] for image in images]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("method", NAMES)
def test_cores(benchmark, small_photos, threads, method, count):
    """Target: two threads are 1.8× one."""
    images, options = small_photos[: 120 if method == "felzenszwalb" else 60], OPTIONS.get(method, {})
    threads(count)

    def segment(images=images):
        return gpuseg.segment_batch(images, method, device="cpu", **options)

    single = getattr(gpuseg, method)(images[0], device="cpu")
    assert_array_equal(segment(images[:2])[0], single.cut(**options) if method == "hierarchy" else single)
    run(benchmark, f"cores: {method}", segment, images, 2, peer="one thread" if count == 1 else None)


@pytest.fixture(scope="module")
def jpegs(small_photos, smoke, tmp_path_factory):
    """A folder of 1,600 JPEG files, and their pictures."""
    from PIL import Image

    folder = tmp_path_factory.mktemp("jpegs")
    for index, photo in enumerate(small_photos * (1 if smoke else 8)):
        Image.fromarray(photo).save(folder / f"{index:04}.jpg", quality=90)
    pytest.importorskip("OpenImageIO")
    return folder, [gpuseg.io.read_image(path).pixels for path in sorted(folder.iterdir())]


def test_in_memory(benchmark, jpegs, device):
    images = jpegs[1]
    check(gpuseg.segment_batch(images[:16], device=device), images[:16])
    run(benchmark, "the command", lambda: gpuseg.segment_batch(images, device=device), images, 1, peer="in memory")


def test_the_command(benchmark, jpegs, device, tmp_path):
    """Target: 0.75× the rate in memory. The time includes the start of the process."""
    (folder, images), out = jpegs, tmp_path / "out"

    def segment(source=folder):
        command = [sys.executable, "-m", "gpuseg", "felzenszwalb", source, "-o", out, "--device", device]
        subprocess.run(command, check=True, capture_output=True)

    def written():
        return [gpuseg.io.read_image(path).pixels for path in sorted(out.iterdir())]

    segment(folder / "000[0-3].jpg")
    check(written(), images[:4])
    run(benchmark, "the command", segment, images, 1, setup=lambda: shutil.rmtree(out))
    check(written(), images)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_of_the_command(jpegs, smoke, tmp_path, report):
    """Target: at 10,000 files, within 10% of that at 1,000."""
    gpuseg.io.write_image(tmp_path / "photo.jpg", jpegs[1][0][:96, :96])
    peaks = []
    for count in (10, 100) if smoke else (1_000, 10_000):
        folder, out = tmp_path / f"in{count}", tmp_path / f"out{count}"
        folder.mkdir()
        for index in range(count):
            os.link(tmp_path / "photo.jpg", folder / f"{index}.jpg")
        arguments = ["felzenszwalb", folder, "-o", out, "--device", "cpu"]
        peaks.append(peak_memory("from gpuseg.cli import main", "main(standalone_mode=False)", arguments).peak)
        assert len(list(out.iterdir())) == count
    report(f"{peaks[0] / 2**20:.0f} MiB, and {peaks[1] / peaks[0]:.3f} times that for ten times the files")
