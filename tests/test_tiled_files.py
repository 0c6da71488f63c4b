"""Tiles from and to stored arrays, in Python and in the command."""

import json
import os
import shutil
import signal
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.backend.cpu import CpuBackend
from gpuseg.cli import main
from gpuseg.io import ImageFileError, blocks, open_image, read_image, write_image
from gpuseg.tiled import segment_tiled
from gpuseg.tiled.labels import Labels
from tests.pictures import scene

zarr = pytest.importorskip("zarr")

IMAGE = scene(np.random.default_rng(0), (50, 70))
EXPECTED = gpuseg.felzenszwalb(IMAGE, device="cpu")
PIXEL_SCALE = (33550, 12, 3, (30.0, 30.0, 0.0), True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(blocks, "BLOCK_PIXELS", 600)
    monkeypatch.setattr(blocks, "_TIFF_TILE", 32)


def names():
    return sorted(path.name for path in Path().iterdir())


def command(*arguments):
    return CliRunner().invoke(main, list(arguments))


def stored(path):
    return zarr.open(path, mode="r")[...] if path.endswith(".zarr") else read_image(path).pixels


def test_only_boxes_are_read_and_written():
    sizes = []

    class Watched:
        def __init__(self, array):
            self.array, self.shape, self.dtype = array, array.shape, array.dtype

        def __getitem__(self, key):
            sizes.append(np.prod(self.array[key].shape[:2]))
            return self.array[key]

        def __setitem__(self, key, block):
            sizes.append(block.size)
            self.array[key] = block

    out = Watched(np.empty(EXPECTED.shape, np.int64))
    assert segment_tiled(Watched(IMAGE * 1.0), out=out, tile=16, mask=Watched(EXPECTED > 0)) is out
    assert_array_equal(out.array, EXPECTED)
    assert max(sizes) <= 600


def test_zarr_dask_and_memory_maps():
    source = zarr.create_array("in.zarr", data=IMAGE, chunks=(16, 16, 3))
    np.save("in.npy", IMAGE)
    lazy = pytest.importorskip("dask.array").from_array(IMAGE, chunks=20)
    for index, array in enumerate([source, "in.zarr", Path("in.npy"), np.load("in.npy", mmap_mode="r"), lazy]):
        out = zarr.create_array(f"{index}.zarr", shape=EXPECTED.shape, dtype="i4", chunks=(13, 29))
        assert_array_equal(segment_tiled(array, out=out, tile=30)[...], EXPECTED)
    assert_array_equal(segment_tiled(source, out=np.memmap("out", "i4", "w+", shape=(50, 70)), tile=30), EXPECTED)


def test_hdf5():
    with pytest.importorskip("h5py").File("both.h5", "w") as file:
        image = file.create_dataset("image", data=IMAGE, chunks=True)
        segment_tiled(image, out=file.create_dataset("labels", EXPECTED.shape, "i4", chunks=(9, 9)), tile=30)
        assert_array_equal(file["labels"][...], EXPECTED)


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (IMAGE, {"tile": (16, 16), "compression": "zlib"}),
        (IMAGE * np.uint16(200), {"byteorder": ">", "metadata": None}),
        (IMAGE.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate", "compression": "lzw"}),
        (np.dstack([IMAGE, (IMAGE[..., 0] < 150) * np.uint8(255)]), {"extrasamples": ["unassalpha"]}),
        (IMAGE[..., 0] // 8 * np.uint16(99), {"extratags": [(42113, "s", 0, "1584", True)], "metadata": None}),
        (IMAGE[..., 0], {"colormap": np.random.default_rng(0).integers(0, 65536, (3, 256), np.uint16)}),
        (IMAGE[:, :40, 0].reshape(5, 10, 40), {"imagej": True, "metadata": {"axes": "ZYX", "spacing": 3}}),
    ],
)
def test_a_tiff_is_read_in_parts_as_it_is_whole(pixels, options):
    tifffile.imwrite("in.tif", pixels, **options)
    with open_image("in.tif") as image:
        assert not isinstance(image.pixels, np.ndarray)
        assert_array_equal(segment_tiled(image, tile=24), gpuseg.felzenszwalb(read_image("in.tif")))


@pytest.mark.parametrize("out", ["out.tif", "out.zarr", "out.npy"])
@pytest.mark.parametrize("shape", [(50, 70, 3), (5, 10, 70, 3)])
def test_paths(out, shape):
    image = IMAGE.reshape(shape)
    segment_tiled(image, out=out, tile=32, channel_axis=-1)
    assert_array_equal(stored(out), gpuseg.felzenszwalb(image, channel_axis=-1), strict=True)
    with pytest.raises(ImageFileError, match="overwrite=True"):
        segment_tiled(IMAGE, out=out)
    segment_tiled(IMAGE, out=out, overwrite=True, min_size=10**6)
    assert (stored(out).max(), names()) == (1, [out])


def test_inputs_and_foreign_folders_are_never_replaced():
    source = zarr.create_array("in.zarr", data=IMAGE[..., 0].astype("i4"))
    for array, out in (source, "in.zarr"), ("in.zarr", zarr.open("in.zarr")), ("in.zarr", "in.zarr/inner.zarr"):
        with pytest.raises(ValueError, match="out is where the image"):
            segment_tiled(array, out=out, overwrite=True)
    Path("mine.zarr").mkdir()
    with pytest.raises(ImageFileError, match="not a Zarr store"):
        segment_tiled(IMAGE, out="mine.zarr", overwrite=True)


def test_progress(capsys):
    segment_tiled(IMAGE, tile=30, progress=True)
    assert "Merging" in capsys.readouterr().err


@pytest.mark.parametrize("header_first", [False, True])
@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift"])
def test_the_command_turns_to_tiles_when_memory_is_short(method, header_first, monkeypatch):
    tifffile.imwrite("in.tif", IMAGE, extratags=[PIXEL_SCALE])
    expected = getattr(gpuseg, method)(IMAGE)
    monkeypatch.setattr("gpuseg.backend.room.UNCHECKED_BYTES", 0)
    monkeypatch.setattr(CpuBackend, "free_memory", lambda self: 10_000)
    if header_first:
        monkeypatch.setattr("gpuseg.cli.file_job.in_memory", None)
    else:
        monkeypatch.setattr("gpuseg.cli.file_job.check_image_room", lambda *arguments: None)
    result = command(method.replace("_", "-"), "in.tif", "-o", "out.tif", "--json", "--device", "cpu")
    assert json.loads(result.stdout)["regions"] == expected.max()
    with tifffile.TiffFile("out.tif") as tiff:
        assert (tiff.is_bigtiff, tiff.pages[0].is_tiled, tiff.pages[0].tags[33550].value) == (True, True, (30, 30, 0))
        assert_array_equal(tiff.asarray(), expected)


def test_the_command_reads_and_writes_zarr():
    zarr.create_array("in/a.zarr", data=IMAGE)
    write_image("in/b.png", IMAGE)
    arguments = "felzenszwalb", "in", "-o", "out", "--format", "zarr", "--tile", "30"
    assert "2 segmented" in command(*arguments).stdout
    assert_array_equal([stored("out/a.zarr.zarr"), stored("out/b.png.zarr")], [EXPECTED] * 2)
    assert "2 already done" in command(*arguments).stdout
    zarr.open("out/b.png.zarr")[0, 0] = 99
    result = command(*arguments, "--scale", "500")
    assert ("1 segmented" in result.stdout, "has been edited" in result.stderr) == (True, True)
    assert "it is an input" in command("felzenszwalb", "in/a.zarr", "-o", "in/a.zarr").stderr
    assert "did not write it" in command("felzenszwalb", "in/b.png", "-o", "in/a.zarr").stderr
    assert "leave out --overlay" in command("felzenszwalb", "in/a.zarr", "-o", "a.tif", "--overlay", "--tile=9").stderr
    assert command("hierarchy", "in/a.zarr", "-o", "a.zarr", "--overlay").exit_code == 0
    assert_array_equal(stored("a.zarr"), gpuseg.hierarchy(IMAGE).cut())


@pytest.mark.parametrize("out", ["out.tif", "out.zarr"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_leaves_nothing(out, sent, monkeypatch):
    write_image("in.png", IMAGE)
    read = Labels.__getitem__

    def interrupted(self, box):
        if box[0].start == box[1].start == 0:
            signal.raise_signal(sent)
        return read(self, box)

    monkeypatch.setattr(Labels, "__getitem__", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        assert command("felzenszwalb", "in.png", "-o", out, "--tile", "30").exit_code == 130
    finally:
        signal.signal(signal.SIGINT, before)
    assert names() == ["in.png"]


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift", "normalized_cut", "hierarchy"])
def test_the_command_takes_a_spacing(method):
    write_image("in.png", IMAGE)
    assert command(method.replace("_", "-"), "in.png", "-o", "out.tif", "--spacing", "1,4").exit_code == 0
    result = getattr(gpuseg, method)(IMAGE, spacing=(1, 4))
    assert_array_equal(stored("out.tif"), result.cut() if method == "hierarchy" else result)


@pytest.mark.parametrize("options", [{"cut_at": 5}, {"form": "features", "n_neighbors": 4, "pixels_per_level": 2}])
def test_the_command_takes_the_other_graphs_and_rules(options):
    write_image("in.png", IMAGE)
    command("felzenszwalb", "in.png", "-o", "out.tif", *(f"--{name}={value}" for name, value in options.items()))
    assert_array_equal(stored("out.tif"), gpuseg.felzenszwalb(IMAGE, **options))


@pytest.fixture
def disk(monkeypatch):
    """Set ``size`` to that of a disk which holds nothing but the scratch file."""
    disk = SimpleNamespace(size=0, files=[], most=0)

    def usage(folder):
        used = sum(os.fstat(file.fileno()).st_size for file in disk.files if not file.closed)
        disk.most = max(disk.most, used)
        return SimpleNamespace(free=disk.size - used)

    def make(**place):
        disk.files.append(tempfile.TemporaryFile(**place))  # noqa: SIM115
        return disk.files[-1]

    monkeypatch.setattr(shutil, "disk_usage", usage)
    monkeypatch.setattr("gpuseg.tiled.scratch.tempfile", SimpleNamespace(TemporaryFile=make))  # Numba makes some too
    return disk


def test_a_disk_too_small_for_the_labels_is_refused_at_once(disk):
    disk.size = 3 * 50 * 70
    with pytest.raises(OSError, match="set scratch to a folder with more room"):
        segment_tiled(IMAGE, out="labels.tif", device="cpu")
    assert disk.files == names() == []


def test_a_growing_scratch_file_stops_short_of_a_full_disk(disk):
    disk.size = 20 * 50 * 70
    np.save("noise.npy", np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8))
    line = "mean-shift noise.npy -o labels.tif --tile 16 --spatial-radius 1 --device cpu"
    result = command(*line.split())
    assert result.exit_code == 1
    assert "raise spatial_radius" in result.stderr
    assert 0 < disk.most < disk.size
    assert [file.closed for file in disk.files] == [True]
    assert names() == ["noise.npy"]
    disk.size *= 10
    assert command(*line.split()).exit_code == 0
