"""The command on many files: what it finds, what it leaves alone, and how it carries on."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.io import blocks, write_image
from tests.pictures import scene
from tests.test_cli import pixels, run

PHOTOS = [scene(np.random.default_rng(seed), (16, 18)) for seed in range(4)]
NAMES = ["a.png", "a.jpg", "set [1]/B c.PNG", "set [1]/deep/写真 {0} [bold].tif"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, photo in zip(NAMES, PHOTOS, strict=True):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        write_image(Path("in", name), photo)
    for stray in ("Thumbs.db", "._a.jpg", ".DS_Store", "notes.txt"):
        Path("in", stray).write_text("no picture")


def files_under(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def counts(*arguments, status=0):
    report = json.loads(run(["felzenszwalb", *arguments, "--json"], status).stdout)
    assert len(report["files"]) == report["done"] + report["skipped"] + report["failed"]
    return report["done"], report["skipped"], report["failed"]


@pytest.mark.parametrize("suffix", ["tif", "png", "npy"])
def test_the_tree_is_mirrored(device, suffix):
    result = run(f"felzenszwalb in -o out --format {suffix} --overlay views --device {device}")
    assert (result.stdout.splitlines()[0], "%" in result.stderr) == ("4 segmented, 4 ignored", False)
    assert files_under("out") == sorted(f"{name}.{suffix}" for name in NAMES)
    assert files_under("views") == sorted(f"{name}.overlay.png" for name in NAMES)
    for name in NAMES:
        assert_array_equal(pixels(f"out/{name}.{suffix}"), gpuseg.felzenszwalb(pixels(f"in/{name}"), device="cpu"))


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["in/*.png"], ["a.png"]),
        (["in/**/*.tif"], [NAMES[3]]),
        (["in/set [1]/*.PNG"], ["B c.PNG"]),
        (["in/set [1]/B c.PNG"], ["B c.PNG"]),
        (["in/a.png", "in/Thumbs.db", "in/._a.jpg", "in/set [1]/deep"], ["a.png", NAMES[3]]),
        (["in", "in/a.png", "in/../in/*"], NAMES),
    ],
)
def test_files_folders_and_globs(inputs, expected):
    assert counts(*inputs, "-o", "out") == (len(expected), 0, 0)
    assert files_under("out") == sorted(f"{name}.tif" for name in expected)


def test_folders_with_the_same_names_stay_apart():
    Path("other").mkdir()
    write_image("other/a.png", PHOTOS[1])
    counts("in", "other", "-o", "out")
    assert {"in/a.png.tif", "other/a.png.tif"} < set(files_under("out"))


def test_nothing_to_do_is_an_error():
    Path("empty").mkdir()
    assert "no picture in empty" in run("felzenszwalb empty -o out", 1).stderr
    assert "no picture matches in/*.gif" in run("felzenszwalb in/*.gif in -o out", 1).stderr


def test_a_bad_file_is_named_and_the_others_go_on(device):
    Path("in/a0 [red].png").write_text("no picture")
    np.save("in/cube.npy", np.zeros((6, 6, 6)))
    result = run(f"felzenszwalb in in/gone.png -o out --device {device}", 1)
    errors = [line for line in result.stderr.splitlines() if line.startswith("Error")]
    assert [line.split(": ")[1] for line in errors] == [
        "cannot read in/a0 [red].png",
        "cannot segment in/cube.npy",
        "cannot read in/gone.png",
    ]
    assert len(files_under("out")) == 4


@posix_only
def test_odd_entries():
    Path("in/loop").symlink_to(".")
    os.mkfifo("in/pipe.png")
    write_image(os.fsdecode(b"in/caf\xe9\n.png"), PHOTOS[0])
    assert counts("in", "-o", "out", status=1) == (5, 0, 1)


def test_only_what_is_out_of_date_is_done_again():
    line = "in", "-o", "out"
    assert counts(*line) == (4, 0, 0)
    assert counts(*line, "--scale", "100", "--device", "cpu") == (0, 4, 0)
    Path("out/a.jpg.tif").unlink()
    assert counts(*line) == (1, 3, 0)
    assert counts(*line, "--scale", "5") == (4, 0, 0)
    assert counts(*line, "--scale", "5", "--overlay") == (4, 0, 0)
    for mask in (PHOTOS[0] > 99, PHOTOS[1] > 99):
        write_image("in/mask.png", mask)
        assert counts(*line, "--mask", "in/mask.png") == (4, 0, 0)


def test_a_new_input_of_the_same_size_and_date():
    for photo in PHOTOS[:2]:
        np.save("in/x.npy", photo)
        os.utime("in/x.npy", (1e9, 1e9))
        counts("in", "-o", "out")
        assert_array_equal(pixels("out/x.npy.tif"), gpuseg.felzenszwalb(photo))


@pytest.mark.parametrize("output", ["in", "in/out"])
def test_outputs_are_never_inputs(output):
    assert counts("in", "-o", output, "--overlay", "--mean-color", "--picture-format", "jpg") == (4, 0, 0)
    assert counts("in", "-o", output) == counts("in/**", "-o", output) == (0, 4, 0)
    assert counts(*map(str, Path("in").iterdir()), "-o", "elsewhere") == (4, 0, 0)


def test_foreign_files_and_inputs_are_kept():
    write_image("in/a.png.tif", PHOTOS[2])
    assert counts("in", "-o", "in", status=1) == (4, 0, 1)
    assert_array_equal(pixels("in/a.png.tif"), PHOTOS[2])
    assert counts("in/a.png", "-o", "in", "--overwrite") == (1, 0, 0)


def test_a_full_disk(monkeypatch):
    def no_room(file, stamp):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(blocks, "add_stamp", no_room)
        result = run("felzenszwalb in -o out", 1)
        assert ("disk is full" in result.stderr, "1 failed, 3 left" in result.stdout) == (True, True)
        assert files_under("out") == []
    assert counts("in", "-o", "out") == (4, 0, 0)


def start(*arguments, **streams):
    environment = os.environ | {"PYTHONPATH": str(Path(gpuseg.__file__).parents[1])}
    script = [sys.executable, "-c", "import gpuseg.cli; gpuseg.cli.run()"]
    return subprocess.Popen([*script, "felzenszwalb", *arguments], env=environment, **streams)


@posix_only
@pytest.mark.parametrize(("stop", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_the_same_command_finishes_the_rest(stop, status):
    Path("many").mkdir()
    for index in range(400):  # their JSON is more than a pipe holds, so the run cannot end before it is stopped
        np.save(f"many/{index:0200}.npy", PHOTOS[index % 4])
    with start("many", "-o", "out", "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(2000)
        process.send_signal(getattr(signal, stop))
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == status
    Path("out/.gpuseg-0123456789abcdef.tmp").write_text("half of a file")
    os.utime("out/.gpuseg-0123456789abcdef.tmp", (1e9, 1e9))
    done, skipped, _ = counts("many", "-o", "out")
    assert done + skipped == len(files_under("out")) == 400
    assert min(done, skipped) > 0
    expected = [gpuseg.felzenszwalb(photo) for photo in PHOTOS] * 100
    assert_array_equal([pixels(f"out/{name}") for name in files_under("out")], expected)


@posix_only
def test_outputs_that_are_links():
    Path("far").mkdir()
    link, target, abandoned = Path("a.png"), Path("far/a.png"), Path("far/.gpuseg-0123456789abcdef.tmp")
    link.symlink_to(target)
    abandoned.touch()
    os.utime(abandoned, (1e9, 1e9))
    run("felzenszwalb in/a.png -o a.png --scale 1")
    target.chmod(0o600)
    run("felzenszwalb in/a.png -o a.png")
    assert link.is_symlink() and files_under("far") == ["a.png"] and target.stat().st_mode & 0o777 == 0o600
    assert_array_equal(pixels(target), gpuseg.felzenszwalb(PHOTOS[0]))

    Path("far/a.png.overlay.png").symlink_to("a.png.tif")
    assert "same file" in run("felzenszwalb in/a.png -o far --overlay", 1).stderr
    Path("b.png").symlink_to("in/a.png")
    assert "it is an input" in run("felzenszwalb in/a.png -o b.png", 1).stderr
    assert_array_equal(pixels("in/a.png"), PHOTOS[0])


@posix_only
def test_two_inputs_cannot_share_an_output_through_links():
    Path("out").mkdir()
    for index, name in enumerate("pq"):
        np.save(f"{name}.npy", PHOTOS[index])
        Path(f"out/{name}.npy.tif").symlink_to("../same.tif")
    assert "same file" in run("felzenszwalb p.npy q.npy -o out", 1).stderr
    assert_array_equal(pixels("same.tif"), gpuseg.felzenszwalb(PHOTOS[0]))


@posix_only
def test_a_terminal_gets_a_progress_bar():
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    try:
        assert start("in", "-o", "out", stdout=subprocess.DEVNULL, stderr=theirs).wait(120) == 0
        os.set_blocking(ours, False)
        assert b"image/s]" in os.read(ours, 4096)
    finally:
        os.close(ours)
        os.close(theirs)
