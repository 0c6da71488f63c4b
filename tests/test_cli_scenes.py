"""The command on satellite scenes and microscopes' files, and its errors' advice."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.cli import main
from gpuseg.io import read_image
from tests.scenes import PLACE, QUADRANTS, bands, save, save_ome_set

SERIES = np.stack([np.stack([np.roll(bands(2), 5 * time + z, -1) for z in range(2)]) for time in range(3)])  # TZCYX
STEPS = {"PhysicalSizeZ": 2, "PhysicalSizeY": 0.25, "PhysicalSizeX": 0.5, "TimeIncrement": 7}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    result = CliRunner().invoke(main, [*line.split(), "--device", "cpu"])
    assert result.exit_code == status, result.output
    return result


def ome(data=SERIES, axes="TZCYX"):
    tifffile.imwrite("a.ome.tif", data, photometric="minisblack", metadata={"axes": axes, **STEPS})


def written(path):
    with tifffile.TiffFile(path) as tiff:
        return tiff.asarray(), tiff.series[0].axes, tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]


@pytest.mark.parametrize("options", ["", "--tile 30", "--start-label 0"])
def test_a_stack_of_bands_lies_on_its_scene(options):
    data = bands(3)
    data[:, :4] = 0
    for name, band in zip("RGB", data, strict=True):
        save(f"{name}.jp2", band[None], "JP2OpenJPEG", nodata=0)
    run(f"mean-shift R.jp2 G.jp2 B.jp2 --stack -o labels.tif {options}")
    expected = gpuseg.mean_shift(read_image(save("all.tif", data, nodata=0)), start_label=int("label" not in options))
    with rasterio.open("labels.tif") as labels:
        assert (labels.crs, labels.transform) == (PLACE["crs"], PLACE["transform"])
        assert_array_equal(labels.read(1), expected)
        assert_array_equal(labels.dataset_mask() > 0, data[0] > 0)
    assert "it is an input" in run("mean-shift R.jp2 all.tif --stack -o all.tif", 1).stderr


def test_a_changed_sidecar_or_source_is_a_changed_input():
    Path("in").mkdir()
    rasterio.shutil.copy(save("source.tif", bands(1)), "in/a.vrt", driver="VRT")
    save("in/b.tif", bands(1))
    assert "2 segmented" in run("felzenszwalb in -o out").stdout
    assert "2 already done" in run("felzenszwalb in -o out").stdout
    save("source.tif", bands(1)[:, ::-1])
    Path("in/b.tif.aux.xml").write_text("<PAMDataset><GeoTransform>7, 1, 0, 9, 0, -1</GeoTransform></PAMDataset>")
    assert "2 segmented" in run("felzenszwalb in -o out").stdout
    assert run("felzenszwalb in -o out --format png").stderr.count("Warning: .png cannot hold the image's place") == 1


def test_one_time_point_keeps_its_voxel_size():
    ome()
    run("felzenszwalb a.ome.tif -o labels.ome.tif --time 1 --channels 1")
    labels, axes, pixels = written("labels.ome.tif")
    assert_array_equal(labels, gpuseg.felzenszwalb(SERIES[1, :, 1], channel_axis=None, spacing=(2, 0.25, 0.5)))
    assert (axes, [pixels[f"PhysicalSize{axis}"] for axis in "ZYX"]) == ("ZYX", [2, 0.25, 0.5])


@pytest.mark.parametrize("options", ["", "--tile 30"])
@pytest.mark.parametrize(("data", "axes"), [(SERIES, "TZCYX"), (SERIES[:, 0, 0], "TYX")])
def test_a_time_series_goes_frame_by_frame(data, axes, options):
    ome(data, axes)
    (report,) = json.loads(run(f"felzenszwalb a.ome.tif -o labels.tif --json {options}").stdout)["files"]
    labels, found, pixels = written("labels.tif")
    assert_array_equal(labels, [gpuseg.felzenszwalb(read_image("a.ome.tif", time=time)) for time in range(3)])
    assert (found, pixels["TimeIncrement"], pixels["PhysicalSizeX"]) == (axes.replace("C", ""), 7, 0.5)
    assert (report["regions"], len(report["frame_ranges"])) == (sum(frame.max() for frame in labels), 3)
    assert sorted(path.name for path in Path().iterdir()) == ["a.ome.tif", "labels.tif"]


def test_a_time_series_on_each_device(device):
    ome(SERIES[:2, 0, 0, 16:32, 24:40], "TYX")
    assert (
        CliRunner().invoke(main, ["felzenszwalb", "a.ome.tif", "-o", "labels.tif", "--device", device]).exit_code == 0
    )
    assert_array_equal(written("labels.tif")[0][1], gpuseg.felzenszwalb(read_image("a.ome.tif", time=1), device="cpu"))


def test_a_time_series_other_outputs():
    ome(SERIES[:, 0], "TCYX")
    line = "hierarchy a.ome.tif -o labels.ome.zarr --n-segments 4 --overlay --contours c.tif --data-range shared"
    assert "--picture-format tif" in run(line, 1).stderr
    assert "3 frames of 64 × 48" in run(line + " --picture-format tif").stdout
    images = [read_image(name) for name in ("labels.ome.zarr", "labels.ome.overlay.tif", "c.tif")]
    assert [(image.tags["axes"], image.shape[0]) for image in images] == [("TYX", 3), ("TYXS", 3), ("TYX", 3)]
    shared = gpuseg.fit_range(SERIES[:, 0])
    assert_array_equal(images[0].pixels[2], gpuseg.hierarchy(SERIES[2, 0], data_range=shared, spacing=(1, 2)).cut(4))


def test_time_as_a_volumes_axis_keeps_its_name():
    ome(SERIES[:, 0, 0], "TYX")
    run("felzenszwalb a.ome.tif -o labels.tif --volume")
    labels, axes, _ = written("labels.tif")
    assert axes == "TYX"
    assert_array_equal(labels, gpuseg.felzenszwalb(SERIES[:, 0, 0], channel_axis=None))


@pytest.mark.parametrize("options", ["--volume", "--channel-axis none --tile 30"])
def test_a_volume_keeps_the_commands_spacing(options):
    np.save("a.npy", SERIES[:, 0, 0])
    run(f"felzenszwalb a.npy -o labels.tif --spacing 3,1,1 {options}")
    _, axes, pixels = written("labels.tif")
    assert (axes, pixels["PhysicalSizeZ"], read_image("labels.tif").spacing) == ("ZYX", 3, (3, 1, 1))


def two_series(second):
    with tifffile.TiffWriter("a.ome.tif") as tiff:
        for data in (SERIES[0], second):
            tiff.write(data, photometric="minisblack", metadata={"axes": "ZCYX"})


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: two_series(SERIES[1]), ""),
        (lambda: two_series(SERIES[1, ..., :9]), ""),
        (lambda: ome(SERIES[0, 0], "CYX"), "--page 1"),
        (lambda: tifffile.imwrite("a.ome.tif", SERIES[:, 0, 0], photometric="minisblack", ome=False), "--time 1"),
        (lambda: np.save("a.npy", bands(5)), ""),
    ],
)
def test_an_errors_advice_works(make, options):
    make()
    line = f"felzenszwalb {next(Path().iterdir())} -o labels.tif"
    advice = re.search(r"--[a-z-]+ (N|\d)", run(f"{line} {options}", 1).stderr)[0]
    run(f"{line} {advice.replace('N', '1')}")
    assert read_image("labels.tif").shape[-2] == 48


def test_the_advice_in_python_works():
    with pytest.raises(ValueError, match="pass channel_axis=0 if"):
        gpuseg.felzenszwalb(bands(5))
    assert gpuseg.felzenszwalb(bands(5), channel_axis=0).shape == QUADRANTS.shape
    stack = np.stack([bands(3)] * 5)
    with pytest.raises(ValueError, match=r"things; use segment_batch .* channel_axis=1 if it is one volume"):
        gpuseg.felzenszwalb(stack)
    assert gpuseg.segment_batch(stack).shape == gpuseg.felzenszwalb(stack, channel_axis=1).shape == (5, 48, 64)
    ome()
    with pytest.raises(ValueError, match=r"3 time points; choose one with read_image\(path, time=N\)$"):
        gpuseg.felzenszwalb(read_image("a.ome.tif"))


def test_matplotlib_shows_an_image():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    image = read_image(save("a.tif", bands(3, "u1", 60)))
    assert_array_equal(figure.subplots().imshow(image).get_array(), image.pixels)
    assert image.shape == (48, 64, 3)


def test_time_need_not_be_a_files_first_axis():
    ome()
    run("felzenszwalb a.ome.tif -o first.ome.tif")
    ome(SERIES.swapaxes(0, 1), "ZTCYX")
    run("felzenszwalb a.ome.tif -o second.ome.tif")
    assert written("second.ome.tif")[1] == "TZYX"
    assert_array_equal(written("second.ome.tif")[0], written("first.ome.tif")[0])


@pytest.mark.parametrize("companion", [None, "a.companion.ome", "0.tif"])
def test_a_changed_file_of_an_ome_set_is_a_changed_input(companion):
    save_ome_set(SERIES[0, :, 0], companion)
    run("felzenszwalb 0.tif -o labels.tif")
    first = Path("0.tif").read_bytes()
    save_ome_set(changed := np.stack([SERIES[0, 0, 0], SERIES[0, 1, 0, ::-1]]), companion)
    assert Path("0.tif").read_bytes() == first
    run("felzenszwalb 0.tif -o labels.tif")
    assert_array_equal(tifffile.imread("labels.tif"), gpuseg.felzenszwalb(changed, channel_axis=None))
    assert "it is an input" in run("felzenszwalb 0.tif -o 1.tif", 1).stderr
    changes = Path(companion or "0.tif")
    changes.write_bytes(changes.read_bytes().replace(b'PhysicalSizeZ="3"', b'PhysicalSizeZ="6"'))
    run("felzenszwalb 0.tif -o labels.tif")
    assert read_image("labels.tif").spacing == (6, 3, 3)


@pytest.mark.parametrize("companion", [None, "a.companion.ome", "0.tif"])
def test_a_folders_ome_set_is_segmented_once(companion):
    save_ome_set(SERIES[0, :, 0].astype("u2"), companion)
    save("other.tif", bands(1))
    for _ in range(2):
        run("felzenszwalb . -o out")
        assert sorted(path.name for path in Path("out").iterdir()) == ["0.tif.tif", "other.tif.tif"]
    assert_array_equal(read_image("out/0.tif.tif").pixels, gpuseg.felzenszwalb(read_image("1.tif"), device="cpu"))
