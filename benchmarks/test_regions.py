"""gpuseg.regions beside its peers, on 4 MP: with a photograph's regions, with a million, and with one.

``pytest benchmarks/test_regions.py --photos FOLDER``; fast-regionprops, Higra and PyTorch are skipped if missing.
The memory of a large table is ``python -m benchmarks.table_memory``.
"""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage.measure import regionprops_table

import gpuseg
from benchmarks.timing import run
from gpuseg import regions

USUAL = ("label", "area", "bbox", "centroid", "intensity_mean", "intensity_std", "intensity_min", "intensity_max")
SHAPE = (*USUAL, "axis_major_length", "axis_minor_length", "eccentricity", "orientation", "perimeter")
EVERY_COUNT = pytest.mark.parametrize("count", ["photograph", "million", "one"])
EITHER_LAYOUT = pytest.mark.parametrize("axis", [-1, 0], ids=["channels last", "channels first"])


@pytest.fixture(scope="module")
def photo(photos):
    return np.ascontiguousarray(max(photos, key=np.size)[:1600, :2560])


@pytest.fixture(scope="module")
def labels(photo):
    """The regions of the first scale that gives at most one for each 200 pixels, those of 2 × 2 pixels, and one."""
    scales = (gpuseg.felzenszwalb(photo, scale) for scale in 20 * 1.25 ** np.arange(40))
    found = next(each for each in scales if each.max() <= max(each.size // 200, 1))
    row, column = np.indices(found.shape, np.int32) // 2
    return {"photograph": found, "million": row * (column.max() + 1) + column + 1, "one": np.ones_like(found)}


@pytest.fixture(scope="module")
def features(photo):
    last = np.random.default_rng(0).random((*photo.shape[:2], 32), np.float32)
    return {-1: last, 0: np.ascontiguousarray(np.moveaxis(last, -1, 0))}


def warm_and_run(benchmark, group, call, photo, rounds=5, peer=None):
    call()
    return run(benchmark, group, lambda _: call(), [photo], rounds, peer)[0]


@EVERY_COUNT
@pytest.mark.parametrize("group", ["table", "table with shapes"])
def test_measure(benchmark, photo, labels, count, group, device, report):
    names = USUAL if group == "table" else SHAPE
    table = warm_and_run(benchmark, group, lambda: regions.measure(labels[count], photo, names, device=device), photo)
    sums = np.bincount(labels[count].ravel(), photo[..., 1].ravel())[1:]
    assert_allclose(table["intensity_mean-1"] * table["area"], sums)
    report(f"{len(sums):,} regions")


def test_fast_regionprops(benchmark, photo, labels):
    peer = pytest.importorskip("fast_regionprops").regionprops_table_fast
    warm_and_run(benchmark, "table", lambda: peer(labels["photograph"], photo, USUAL), photo, 2, "fast-regionprops")


@pytest.mark.parametrize("group", ["table", "table with shapes"])
def test_scikit_image(benchmark, photo, labels, group):
    names = USUAL if group == "table" else SHAPE
    run(benchmark, group, lambda _: regionprops_table(labels["photograph"], photo, names), [photo], 1, "scikit-image")


@EVERY_COUNT
def test_adjacency(benchmark, photo, labels, count, device):
    _, lengths = warm_and_run(benchmark, "graph", lambda: regions.adjacency(labels[count], device=device), photo)
    assert lengths.sum() == sum(np.count_nonzero(np.diff(labels[count], axis=axis)) for axis in (0, 1))


def test_higra(benchmark, photo, labels):
    higra = pytest.importorskip("higra")

    def graph():
        grid = higra.get_4_adjacency_graph(photo.shape[:2])
        return higra.make_region_adjacency_graph_from_labelisation(grid, labels["photograph"])

    warm_and_run(benchmark, "graph", graph, photo, 2, "Higra")


@EVERY_COUNT
@EITHER_LAYOUT
def test_pool(benchmark, photo, labels, features, count, axis, device):
    def pool():
        return regions.pool(labels[count], features[axis], channel_axis=axis, device=device)

    means = warm_and_run(benchmark, f"pool, channel_axis={axis}", pool, photo)
    assert_allclose(means[0], features[-1][labels[count] == 1].mean(axis=0, dtype=float), 1e-6)


@pytest.mark.parametrize("peer", ["index_add_", "scatter_reduce"])
@EITHER_LAYOUT
def test_pytorch(benchmark, photo, labels, features, axis, peer):
    """Its indices are made beforehand, and it only sums."""
    torch = pytest.importorskip("torch")
    rows, along = torch.from_numpy(labels["photograph"]).ravel().long() - 1, axis + 1
    values, count = torch.from_numpy(features[axis]).flatten(along, along + 1), int(rows.max()) + 1

    def pool():
        sums = torch.zeros((32, count) if along else (count, 32))
        if peer == "index_add_":
            return sums.index_add_(along, rows, values)
        return sums.scatter_reduce_(along, rows.unsqueeze(1 - along).expand_as(values), values, "sum")

    warm_and_run(benchmark, f"pool, channel_axis={axis}", pool, photo, 2, f"PyTorch's {peer}")


@pytest.mark.parametrize("table", [True, False], ids=["with a table", "without"])
def test_the_command(benchmark, photo, table, tmp_path):
    gpuseg.io.write_image(tmp_path / "photo.jpg", photo)
    command = [sys.executable, "-m", "gpuseg", "felzenszwalb", tmp_path / "photo.jpg", "-o", tmp_path / "labels.tif"]
    command += ["--table"] * table
    peer = None if table else "the command without"
    warm_and_run(benchmark, "command", lambda: subprocess.check_output(command), photo, 3, peer)
