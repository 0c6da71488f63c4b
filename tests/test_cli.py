"""The command on one file, and its other subcommands."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.backend import notices
from gpuseg.batch import segment_batch
from gpuseg.batch.job import Job
from gpuseg.cli import main
from gpuseg.io import read_image, write_image
from gpuseg.methods import NAMES, mean_shift, method_named, normalized_cut
from tests.pictures import scene

PHOTO = scene(np.random.default_rng(0), (20, 26))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("photo.png", PHOTO)
    yield
    gpuseg.set_threads(None)


def run(line, status=0):
    result = CliRunner().invoke(main, line.split() if isinstance(line, str) else line, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def pixels(path):
    return read_image(path).pixels


def test_one_photo(device):
    said = run(f"felzenszwalb photo.png -o labels.tif --overlay regions.png --mean-color --device {device}").stdout
    labels = gpuseg.felzenszwalb(PHOTO, device="cpu")
    assert said.startswith(f"photo.png: {labels.max()} regions (26 × 20, data range 0 to 255) on {device}")
    assert_array_equal(pixels("labels.tif"), labels)
    assert_array_equal(pixels("regions.png"), gpuseg.draw.boundaries(PHOTO, labels, device="cpu"))
    assert_array_equal(pixels("labels.mean-color.png"), gpuseg.draw.mean_color(PHOTO, labels, device="cpu"))
    assert len(list(Path().iterdir())) == 4


def test_options_are_those_of_python():
    mask = PHOTO[..., 0] < 150
    write_image("mask.png", mask)
    options = "--scale 9 --sigma 0.5 --min_size=3 --connectivity 1 --data-range -5,400 --start-label 0 --threads 1"
    report = json.loads(run(f"felzenszwalb photo.png -o l.npy --mask mask.png --json {options}").stdout)
    labels = gpuseg.felzenszwalb(PHOTO, 9, 0.5, 3, connectivity=1, data_range=(-5, 400), start_label=0, mask=mask)
    assert_array_equal(np.load("l.npy"), labels, strict=True)
    assert (report["files"][0]["regions"], report["files"][0]["data_range"]) == (labels.max() + 1, [-5, 400])
    assert gpuseg.get_threads() == 1


def test_the_range_and_the_tags_of_a_tiff():
    counts, scale = PHOTO[..., 0].astype(np.uint16) * 9, (30.0, 30.0, 0.0)
    tifffile.imwrite("scene.tif", counts, resolution=(120, 60), extratags=[(33550, "d", 3, scale, True)])
    assert f"data range {counts.min()} to {counts.max()}" in run("felzenszwalb scene.tif -o l.tif").stdout
    with tifffile.TiffFile("l.tif") as tiff:
        assert (tiff.pages[0].resolution, tiff.pages[0].tags[33550].value) == ((120, 60), scale)


def test_labels_never_wrap():
    np.save("board.npy", np.indices((260, 260)).sum(axis=0) % 2)
    line = "felzenszwalb board.npy --device cpu --sigma 0 --min-size 1 --connectivity 1 -o"
    assert "use TIFF" in run(f"{line} l.png", 1).stderr
    run(f"{line} l.tif")
    assert (pixels("l.tif").max(), Path("l.png").exists()) == (260 * 260, False)


def test_pages_are_never_cut_or_stacked_silently():
    pages = PHOTO.transpose(2, 0, 1)
    tifffile.imwrite("pages.tif", pages, photometric="minisblack", metadata=None)
    assert "3 pages or frames; choose one with --page N" in run("felzenszwalb pages.tif -o l.tif", 1).stderr
    run("felzenszwalb pages.tif -o l.tif --page 2")
    assert_array_equal(pixels("l.tif"), gpuseg.felzenszwalb(pages[2]))
    assert "26 × 20 × 3 volume" in run("felzenszwalb pages.tif -o l.tif --volume").stdout
    assert_array_equal(pixels("l.tif"), gpuseg.felzenszwalb(pages, channel_axis=None))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone.jpg -o l.tif", "cannot read gone.jpg: No such file"),
        ("cut.png -o l.tif", "cannot read cut.png: the file is cut off"),
        ("huge.pgm -o l.tif", "cannot read huge.pgm: "),
        ("photo.png -o l.jpg", "extension for labels"),
        ("photo.png -o nowhere/l.tif", "no folder nowhere"),
        ("photo.png -o l.png --overlay l.png", "the same file"),
        ("photo.png -o photo.png", "it is an input"),
        ("photo.png -o l.tif --overlay cut.png", "gpuseg did not write it"),
        ("photo.png -o l.tif --device tpu", "device='tpu'"),
        ("photo.png -o l.tif --mask gone.png", "cannot read gone.png"),
        ("photo.png cut.png -o l.tif", "give a folder"),
    ],
)
def test_a_fault_is_one_line_and_changes_nothing(arguments, message):
    Path("cut.png").write_bytes(Path("photo.png").read_bytes()[:200])
    Path("huge.pgm").write_bytes(b"P5 1000000 1000000 255\n...")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    [line] = run(f"felzenszwalb {arguments}", 1).output.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("option", ["--scale nan", "--min-size 2.5", "--sigma much", "--data-range 9,1", "--threads 0"])
def test_bad_values_are_refused_up_front(option):
    assert f"Invalid value for '{option.split()[0]}'" in run(f"felzenszwalb photo.png -o l.tif {option}", 2).stderr


@pytest.mark.parametrize("name", ["l.tif", "l.png", "l.npy"])
def test_its_own_output_is_replaced_unless_edited(name):
    run(f"felzenszwalb photo.png -o {name}")
    run(f"felzenszwalb photo.png -o {name} --scale 5")
    assert_array_equal(pixels(name), gpuseg.felzenszwalb(PHOTO, 5))
    assert "it is an input" in run(f"felzenszwalb {name} -o {name}", 1).stderr
    with Path(name).open("r+b") as file:
        file.seek(130)
        file.write(b"edit")
    assert "edited" in run(f"felzenszwalb photo.png -o {name}", 1).stderr
    run(f"felzenszwalb photo.png -o {name} --overwrite")
    assert_array_equal(pixels(name), gpuseg.felzenszwalb(PHOTO))


@pytest.mark.parametrize("suffix", [".tif", ".png", ".jpg", ".webp", ".bmp"])
def test_other_readers_ignore_the_stamp(suffix):
    pil = pytest.importorskip("PIL.Image")
    write_image(f"plain{suffix}", PHOTO)
    write_image(f"stamped{suffix}", PHOTO, stamp="0f")
    assert gpuseg.io.stamps.read_stamp(f"stamped{suffix}").digest == "0f"
    with pil.open(f"stamped{suffix}") as stamped, pil.open(f"plain{suffix}") as plain:
        assert_array_equal(stamped, plain)
    assert_array_equal(pixels(f"stamped{suffix}"), pixels(f"plain{suffix}"))


def test_says_when_it_compiles(monkeypatch):
    compute = Job.compute
    monkeypatch.setattr(Job, "compute", lambda *arguments: notices.CompilerLog().write("") or compute(*arguments))
    assert run("felzenszwalb photo.png -o l.tif --device cpu").stderr.startswith("Compiling")


def test_mean_shift():
    np.save("planes.npy", PHOTO.transpose(2, 0, 1))
    run("mean-shift planes.npy -o l.tif --filtered --spatial-radius 3 --min-size 5")
    assert_array_equal(pixels("l.tif"), gpuseg.mean_shift(PHOTO, 3, min_size=5))
    assert_array_equal(pixels("l.filtered.tif"), gpuseg.mean_shift_filter(PHOTO, 3))


def test_hierarchy(device):
    tree = method_named("hierarchy")(PHOTO, device=device)
    run(f"hierarchy photo.png -o l.tif --contours c.npy --device {device}")
    assert_array_equal(pixels("l.tif"), tree.cut())
    assert_array_equal(pixels("c.npy"), tree.contours())
    run(f"hierarchy photo.png -o out --n-segments 2,3 --threshold 0.25 --overlay --contours --device {device}")
    for part, labels in {"n2": tree.cut(2), "n3": tree.cut(3), "t0.25": tree.cut(threshold=0.25)}.items():
        assert_array_equal(pixels(f"out/photo.png.{part}.tif"), labels)
        assert_array_equal(pixels(f"out/photo.png.overlay.{part}.png"), gpuseg.draw.boundaries(PHOTO, labels))
    assert_array_equal(pixels("out/photo.png.contours.png"), np.rint(tree.contours() * 65535))


def test_normalized_cut():
    run("normalized-cut photo.png -o l.tif --n-segments 3 --method kmeans --eigenvectors v.png --n-eigenvectors 2")
    assert_array_equal(pixels("l.tif"), method_named("normalized_cut")(PHOTO, 3, method="kmeans"))
    assert_array_equal(pixels("l.tif"), segment_batch([PHOTO], "normalized_cut", n_segments=3, cut_method="kmeans")[0])
    assert [(path.name, np.ptp(pixels(path))) for path in sorted(Path().glob("v*"))] == [
        ("v.1.png", 65535),
        ("v.2.png", 65535),
    ]
    assert "needs n_segments" in run("normalized-cut . -o out --method kmeans", 1).stderr


def count_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(name) or function(*arguments))
    return calls


@pytest.mark.parametrize("n_segments", [None, 2, 300])
def test_the_filtered_picture_costs_no_second_search(monkeypatch, device, n_segments):
    searches = count_calls(monkeypatch, mean_shift, "seek_modes")
    labels, alone = gpuseg.mean_shift(PHOTO, 2, n_segments=n_segments, device="cpu"), len(searches)
    count = f"--n-segments {n_segments}" if n_segments else ""
    run(f"mean-shift photo.png -o l.tif --filtered --spatial-radius 2 --device {device} {count}")
    assert len(searches) == 2 * alone
    assert_array_equal(pixels("l.tif"), labels)
    assert_array_equal(pixels("l.filtered.tif"), gpuseg.mean_shift_filter(PHOTO, 2, device="cpu"))


@pytest.mark.parametrize("nodes", ["regions", "pixels"])
def test_eigenvectors_come_from_the_graph_that_was_cut(monkeypatch, device, nodes):
    graphs = count_calls(monkeypatch, normalized_cut, {"regions": "region_nodes", "pixels": "pixel_nodes"}[nodes])
    options = f"--nodes {nodes} --n-segments 3 --n-eigenvectors 2 --device {device}"
    run(f"normalized-cut photo.png -o l.tif --eigenvectors v.npy {options}")
    assert len(graphs) == 1
    assert_array_equal(pixels("l.tif"), gpuseg.normalized_cut(PHOTO, 3, nodes=nodes, device=device))
    vector = normalized_cut.image_eigenvectors(PHOTO, 3, nodes=nodes, device=device)[1][2]
    assert pixels("v.2.npy") == pytest.approx((vector - vector.min()) / np.ptp(vector), abs=1e-6)


@pytest.mark.parametrize("present", [0, 2])
def test_eigenvectors_that_do_not_exist_are_black(present):
    kept = np.arange(20 * 26).reshape(20, 26) < present
    np.save("mask.npy", kept)
    run("normalized-cut photo.png -o l.tif --mask mask.npy --eigenvectors v.npy --n-eigenvectors 2")
    assert_array_equal(pixels("l.tif") > 0, kept)
    assert [pixels(f"v.{rank}.npy").max() for rank in (1, 2)] == [present == 2, 0]


@pytest.mark.parametrize("more", ["", "--tile 5"])
@pytest.mark.parametrize(
    ("shape", "channel_axis"), [((3, 8, 9), None), ((6, 8, 9), None), ((6, 8, 9, 3), -1), ((8, 9, 3), -1)]
)
def test_an_array_as_a_volume(shape, channel_axis, more):
    array = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    np.save("array.npy", array)
    run(f"felzenszwalb array.npy -o l.tif --volume --device cpu {more}")
    assert_array_equal(pixels("l.tif"), gpuseg.felzenszwalb(array, channel_axis=channel_axis, device="cpu"))


def test_a_filtered_grey_volume_is_a_grey_volume():
    volume = np.random.default_rng(0).integers(0, 256, (6, 8, 9), np.uint8)
    np.save("volume.npy", volume)
    run("mean-shift volume.npy -o l.tif --channel-axis none --filtered --spatial-radius 1 --device cpu")
    assert read_image("l.filtered.tif").channel_axis is None
    assert_array_equal(pixels("l.filtered.tif"), gpuseg.mean_shift_filter(volume, 1, channel_axis=None, device="cpu"))


def test_a_filtered_scene_keeps_its_holes():
    heights = np.where(PHOTO[..., 0] > np.median(PHOTO[..., 0]), PHOTO[..., 1], np.float32(-9999))
    tifffile.imwrite("heights.tif", heights, extratags=[(42113, "s", 0, "-9999")])
    run("mean-shift heights.tif -o l.tif --filtered --device cpu")
    assert_array_equal(read_image("l.filtered.tif").mask, heights != -9999)


def test_one_output_never_replaces_another():
    said = run("hierarchy photo.png -o l.tif --n-segments 2,3 --contours l.n2.tif", 1).stderr
    assert "two outputs are the same file, l.n2.tif" in said
    assert [path.name for path in Path().iterdir()] == ["photo.png"]


def test_info(fake_cupy):
    said = run("info").stdout
    assert "Emulated GPU 1" in said
    assert np.__version__ in said


def test_bench():
    pytest.importorskip("matplotlib")
    line = "bench --method felzenszwalb --device cpu --seconds 0 --size 32 24 --json rates.json --plot rates.png"
    run(line)
    assert "MP/s" in run(line).stdout
    ours, *peers = json.loads(Path("rates.json").read_text())["results"]
    assert ours["megapixels_per_second"] == pytest.approx(ours["images_per_second"] * 32 * 24 / 1e6)
    assert "scikit-image" in [peer["library"] for peer in peers]
    assert pixels("rates.png").ndim == 3
    for option in ("--json", "--plot"):
        assert "did not write it" in run(f"bench {option} photo.png", 1).stderr


def test_bench_of_every_method_on_the_users_pictures():
    Path("bad.png").touch()
    result = run("bench . --device cpu --seconds 0 --json")
    assert "bad.png" in result.stderr
    assert {row["method"] for row in json.loads(result.stdout)["results"]} == set(NAMES)


def test_starting_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpuseg", "felzenszwalb", "--help"]
    environment = os.environ | {"PYTHONPATH": str(Path(gpuseg.__file__).parents[1])}
    result = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numba", "scipy", "rich", "tqdm", "tifffile", "distributed", "matplotlib", "cv2"}


def test_the_installed_command_reports_all_and_gives_its_status():
    Path("broken.png").write_bytes(b"\x89PNG")
    script = [sys.executable, "-c", "import gpuseg.cli; gpuseg.cli.run()", "felzenszwalb", "--device", "cpu", "--json"]
    environment = os.environ | {"PYTHONPATH": str(Path(gpuseg.__file__).parents[1]), "PYTHONUNBUFFERED": ""}
    result = subprocess.run([*script, "photo.png", "broken.png", "-o", "out"], capture_output=True, env=environment)
    assert result.returncode == 1
    assert b"photo.png" in result.stdout
    assert b"broken.png" in result.stdout + result.stderr
    assert_array_equal(tifffile.imread("out/photo.png.tif"), gpuseg.felzenszwalb(PHOTO))
