"""Tiles on a mosaic of the photographs: the time and peak memory of one run in a new process.

Each is compared, pixel for pixel, with the single call on 4 MP parts of the same mosaic. Pick sizes by their ids:
``-k "felzenszwalb and (100MP or in_memory)"``. A gigapixel needs about 8 GB in pytest's temporary folder.
"""

import math
import shutil

import pytest

import gpuseg
from benchmarks.memory import peak_memory
from benchmarks.mosaic import Mosaic
from benchmarks.timing import run
from gpuseg.boxes import Tiling

SIZES = [("felzenszwalb", 100), ("felzenszwalb", 250), ("felzenszwalb", 1000), ("mean_shift", 100), ("mean_shift", 250)]

_SETUP = """
import pathlib, sys, time, zarr
from gpuseg.tiled import segment_tiled
folder, method, device = pathlib.Path(sys.argv[1]), *sys.argv[2:]
image = zarr.open(folder / "image.zarr", mode="r")
segment_tiled(image[:600, :600], method, tile=300, device=device)
"""
_STATEMENT = """
start = time.perf_counter()
segment_tiled(image, method, out=folder / "labels.zarr", device=device)
(folder / "seconds").write_text(str(time.perf_counter() - start))
"""


def mosaic_of(named_photos, megapixels, smoke):
    return Mosaic(list(named_photos.values()), math.ceil(math.sqrt(megapixels * (1e3 if smoke else 1e6))))


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift"])
def test_in_memory(benchmark, method, named_photos, smoke, device):
    mosaic = mosaic_of(named_photos, 100, smoke)
    parts = [mosaic[box] for box in Tiling.even(mosaic.shape[:2], 4_000_000).boxes[::2]]
    call = getattr(gpuseg, method)
    call(parts[0], device=device)
    run(benchmark, f"tiled {method}", lambda part: call(part, device=device), parts, 1, peer="4 MP in memory")


@pytest.mark.parametrize(("method", "megapixels"), SIZES, ids=[f"{method}-{size}MP" for method, size in SIZES])
def test_zarr_to_zarr(benchmark, report, method, megapixels, named_photos, smoke, device, folder):
    zarr, mosaic = pytest.importorskip("zarr"), mosaic_of(named_photos, megapixels, smoke)
    mosaic.copy_to(zarr.create_array(folder / "image.zarr", shape=mosaic.shape, dtype="u1", chunks=(512, 512, 3)))
    benchmark.group, benchmark.extra_info["pixels"] = f"tiled {method}", math.prod(mosaic.shape[:2])
    memory = benchmark.pedantic(peak_memory, (_SETUP, _STATEMENT, [folder, method, device]), rounds=1)
    assert zarr.open(folder / "labels.zarr", mode="r")[-1].min() > 0
    seconds = float((folder / "seconds").read_text())
    benchmark.extra_info |= {"peak_bytes": memory.peak, "seconds_without_start": seconds}
    report(f"peak {memory.peak / 2**30:.2f} GiB; {seconds:.1f} s without the start of the process")
