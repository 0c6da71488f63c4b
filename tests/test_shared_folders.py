"""The command beside other runs, other inputs and an older version of itself."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.io import blocks, replacing, temporary, write_labels
from tests.test_cli import run
from tests.test_cli_folders import PHOTOS, counts, files_under, posix_only
from tests.test_tiled_files import stored

FORMATS = ["tif", "png", "npy", "zarr"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, photo in zip("AB", PHOTOS, strict=False):
        Path(name).mkdir()
        np.save(f"{name}/x.npy", photo)


def assert_labels_of(photo, path):
    assert_array_equal(stored(path), gpuseg.felzenszwalb(photo))


@pytest.mark.parametrize("suffix", FORMATS)
def test_equal_names_from_two_folders(suffix):
    line = f"-o out --format {suffix}"
    run(f"felzenszwalb A {line}")
    for second in "B", "B/x.npy", "B --scale 5":
        assert "another input of the same name" in run(f"felzenszwalb {second} {line}", 1).stderr
    shutil.rmtree("A")  # as when a camera's card is taken out
    run(f"felzenszwalb B {line}", 1)
    assert_labels_of(PHOTOS[0], f"out/x.npy.{suffix}")
    run(f"felzenszwalb B {line} --overwrite")
    assert_labels_of(PHOTOS[1], f"out/x.npy.{suffix}")


def test_a_named_output_may_come_from_any_input():
    for name in "AB":
        run(f"felzenszwalb {name}/x.npy -o labels.tif --overlay")
    assert_labels_of(PHOTOS[1], "labels.tif")


@pytest.mark.parametrize("suffix", ["tif", "zarr"])
def test_another_run_finishes_first(suffix, monkeypatch):
    def other_run_then_publish(*paths):
        monkeypatch.setattr(module, name, publish)
        other = threading.Thread(target=gpuseg.cli.main, args=[arguments], kwargs={"standalone_mode": False})
        other.start()
        other.join()
        publish(*paths)

    monkeypatch.setenv("GPUSEG_THREADS", "2")
    module, name = gpuseg.io.replacing, "publish_file" if suffix == "tif" else "publish_folder"
    publish, arguments = getattr(module, name), ["felzenszwalb", "A", "-o", "out", "--format", suffix]
    monkeypatch.setattr(module, name, other_run_then_publish)
    error = run(f"felzenszwalb B -o out --format {suffix}", 1).stderr
    assert "another input" in error and error.count("cannot write") == 1
    assert_labels_of(PHOTOS[0], f"out/x.npy.{suffix}")
    assert len(list(Path("out").iterdir())) == 1


@pytest.mark.parametrize("moved", [["A"], ["out"], ["A", "out"]])
@pytest.mark.parametrize("suffix", ["png", "zarr"])
def test_moved_folders(moved, suffix):
    counts("A", "-o", "out", "--format", suffix)
    Path("far").mkdir()
    source, output = (shutil.move(name, "far") if name in moved else name for name in ("A", "out"))
    line = source, "-o", output, "--format", suffix
    if moved == ["A"]:  # only its content says that it is the same input
        assert counts(*line) == counts(*line) == (0, 1, 0)
        assert_labels_of(PHOTOS[0], f"{output}/x.npy.{suffix}")
    np.save(f"{source}/x.npy", PHOTOS[2])
    assert counts(*line) == (1, 0, 0)
    assert_labels_of(PHOTOS[2], f"{output}/x.npy.{suffix}")


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_damaged_output_is_noticed_and_overwrite_redoes_everything(suffix):
    line = "A", "B", "-o", "out", "--format", suffix
    counts(*line)
    path = Path(f"out/A/x.npy.{suffix}", "c/0/0" * (suffix == "zarr"))
    with path.open("r+b") as file:
        file.write(bytes(12))
    assert "edited or damaged" in run(["felzenszwalb", *line], 1).stderr
    assert counts(*line, "--overwrite") == (2, 0, 0)
    assert_labels_of(PHOTOS[0], f"out/A/x.npy.{suffix}")


@pytest.mark.parametrize("suffix", FORMATS)
def test_outputs_of_the_first_release_are_still_ours(suffix):
    """They were written by ``gpuseg felzenszwalb A -o out --format SUFFIX``, version 0.1.0, from a 2 × 3 picture."""
    shutil.copytree(Path(__file__).with_name("stamped_0.1.0"), "out")
    assert_array_equal(stored(f"out/x.npy.{suffix}"), np.ones((2, 3)))
    assert "no picture" in run("felzenszwalb out -o again", 1).stderr
    assert counts("A", "-o", "out", "--format", suffix) == (1, 0, 0)
    assert_labels_of(PHOTOS[0], f"out/x.npy.{suffix}")


PAUSED_WRITER = """
import os, signal, numpy, pathlib
from gpuseg.io import blocks
class Labels:
    shape, dtype = (4, 4), numpy.dtype("i4")
    def __getitem__(self, box):
        if box[0].start == 2:
            os.kill(os.getpid(), signal.SIGSTOP)
        return numpy.full(self.shape, 7, self.dtype)[box]
blocks.BLOCK_PIXELS, blocks._CHUNKS[2] = 4, (1, 4)
blocks.write_blocks(pathlib.Path("out/paused.{}"), Labels())
"""


@posix_only
@pytest.mark.parametrize(("suffix", "end"), [("zarr", "SIGCONT"), ("zarr", "SIGKILL"), ("npy", "SIGCONT")])
def test_a_paused_writer_keeps_its_files_and_a_dead_one_does_not(suffix, end):
    Path("out").mkdir()
    environment = os.environ | {"PYTHONPATH": str(Path(gpuseg.__file__).parents[1])}
    with subprocess.Popen([sys.executable, "-c", PAUSED_WRITER.format(suffix)], env=environment) as writer:
        try:
            assert os.WIFSTOPPED(os.waitpid(writer.pid, os.WUNTRACED)[1])
            held = set(Path("out").rglob("*"))
            for path in held:
                os.utime(path, (1e9, 1e9))
            counts("A", "-o", "out")
            assert held < set(Path("out").rglob("*"))
        finally:
            writer.send_signal(getattr(signal, end))
    counts("A", "-o", "out")
    assert not list(Path("out").glob(".*"))
    if end == "SIGCONT":
        assert_array_equal(stored(f"out/paused.{suffix}"), np.full((4, 4), 7))


def test_an_older_version_may_still_be_writing():
    Path("out/.gpuseg-0123456789abcdef.tmp").mkdir(parents=True)
    counts("A", "-o", "out")
    assert Path("out/.gpuseg-0123456789abcdef.tmp").exists()


def test_without_locks_files_are_written_and_none_is_removed(monkeypatch):
    def no_locks(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("filelock.lock_descriptor", no_locks)
    with replacing.atomic(Path("file")) as file:
        file.write(b"whole")
        temporary.remove_abandoned(Path())
    assert Path("file").read_bytes() == b"whole"


def test_a_store_that_lost_a_chunk_is_not_published(monkeypatch):
    def lose_one(labels, target):
        copy_blocks(labels, target)
        next(Path().glob(".gpuseg-*.tmp/c/0/0")).unlink()

    copy_blocks = blocks.copy_blocks
    monkeypatch.setattr(blocks, "copy_blocks", lose_one)
    assert "removed part of" in run("felzenszwalb A -o . --format zarr", 1).stderr
    assert files_under(".") == ["A/x.npy", "B/x.npy"]


@posix_only
def test_ctrl_c_waits_for_the_chunks_under_way(monkeypatch):
    zarr, events = pytest.importorskip("zarr"), []

    def interrupted(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait(0.2)
        set_item(*arguments)
        events.append("written")

    set_item = zarr.Array.__setitem__
    monkeypatch.setattr(zarr.Array, "__setitem__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        blocks.write_blocks(Path("out.zarr"), np.ones((4, 4), "i4"))
    assert (events, files_under(".")) == (["written"], ["A/x.npy", "B/x.npy"])


def test_a_file_too_large_for_the_disk_fails_alone(monkeypatch):
    np.save("A/large.npy", np.zeros((400, 400), "u1"))
    usage = shutil.disk_usage(".")._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    assert counts("A", "-o", "out", "--tile", "64", status=1) == (1, 0, 1)


def test_a_tensor_of_an_old_pytorch_is_written(monkeypatch):
    torch = pytest.importorskip("torch")
    export = torch.Tensor.__dlpack__
    monkeypatch.setattr(torch.Tensor, "__dlpack__", lambda self, stream=None: export(self, stream=stream))
    write_labels("labels.tif", torch.arange(6).reshape(2, 3))
    assert_array_equal(stored("labels.tif"), np.arange(6).reshape(2, 3))
