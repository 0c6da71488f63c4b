"""Microscopes' files go in and out with their axes, their chosen parts and the size of their voxels."""

import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.io import Image, ImageFileError, open_image, read_image, write_image, write_labels
from tests.scenes import read_both_ways, save_ome_set

zarr = pytest.importorskip("zarr")

DATA = np.random.default_rng(0).integers(0, 4096, (3, 4, 2, 32, 48), "u2")  # TZCYX
LAST = np.moveaxis(DATA, 2, -1)
OME = {"PhysicalSizeZ": 2, "PhysicalSizeY": 0.25, "PhysicalSizeX": 0.5, "TimeIncrement": 7}
IMAGEJ = {"spacing": 2000, "unit": "micron", "zunit": "nm", "finterval": 7}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ome_zarr(path, version=3, data=DATA):
    """Write TZCYX data as a pyramid of two levels, with depth in nanometres."""
    group, datasets = zarr.create_group(path, zarr_format=version), []
    for level in range(2):
        group.create_array(str(level), data=data.swapaxes(1, 2)[..., :: 2**level, :: 2**level])
        scale = {"type": "scale", "scale": [7, 1, 2000, 0.25 * 2**level, 0.5 * 2**level]}
        moved = {"type": "translation", "translation": [0, 0, 0, 10, 20]}
        datasets.append({"path": str(level), "coordinateTransformations": [scale, moved]})
    axes = [{"name": "t", "type": "time", "unit": "second"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer" if name == "z" else "micrometer"} for name in "zyx"]
    pyramid = {"axes": axes, "datasets": datasets}
    old, new = {"multiscales": [pyramid | {"version": "0.4"}]}, {"ome": {"version": "0.5", "multiscales": [pyramid]}}
    group.attrs.update(old if version == 2 else new)
    return path


def stack(kind):
    if kind.startswith("zarr"):
        return ome_zarr("a.zarr", int(kind[-1]))
    if kind.startswith("imagej"):
        metadata = {"axes": "TZCYX", **IMAGEJ}
        tifffile.imwrite("a.tif", DATA, imagej=True, resolution=(2, 4), metadata=metadata, truncate="one" in kind)
    else:
        options = {"compression": "zlib", "tile": (16, 16)} if "tiled" in kind else {}
        tifffile.imwrite("a.tif", DATA, ome=True, metadata={"axes": "TZCYX", **OME}, **options)
    return "a.tif"


KINDS = ["ome", "ome, tiled", "imagej", "imagej, one IFD", "zarr 2", "zarr 3"]


@pytest.mark.parametrize("kind", KINDS)
def test_choosing(kind):
    path = stack(kind)
    for options, expected, axes, spacing in [
        ({}, LAST, "TZYXC", None),
        ({"time": 1}, LAST[1], "ZYXC", (2, 0.25, 0.5)),
        ({"time": 2, "channels": [1, 0]}, LAST[2, ..., ::-1], "ZYXC", (2, 0.25, 0.5)),
        ({"time": 2, "page": 3, "channels": 1}, LAST[2, 3, ..., 1], "YX", (0.25, 0.5)),
        ({"page": 5}, LAST[1, 1], "YXC", (0.25, 0.5)),
    ]:
        image = read_both_ways(path, **options)
        assert_array_equal(image.pixels, expected, strict=True)
        assert (image.tags["axes"], image.spacing) == (axes, spacing)
    for options, last in ({"time": 3}, "time=2"), ({"page": 12}, "page=11"), ({"channels": [2]}, "1"):
        with pytest.raises(ImageFileError, match=f"the last is {last}"):
            read_image(path, **options)


def test_a_time_point_of_a_compressed_tiff_needs_no_extra(monkeypatch):
    path = stack("ome, tiled")
    monkeypatch.setitem(sys.modules, "zarr", None)
    assert_array_equal(read_image(path, time=1, channels=[1]).pixels, DATA[1, :, 1])
    with pytest.raises(ImageFileError, match='the extra "zarr"'):
        gpuseg.segment_tiled(open_image(path, time=1).__enter__(), tile=16)


@pytest.mark.parametrize("options", [{"time": -1}, {"level": 0.5}, {"channels": []}, {"channels": "red"}])
def test_a_bad_choice(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be None or"):
        read_image("a.tif", **options)


@pytest.mark.parametrize("kind", ["ome", "imagej", "zarr 3"])
@pytest.mark.parametrize("name", ["labels.ome.tif", "labels.tif"])
@pytest.mark.parametrize("in_tiles", [False, True])
def test_a_volumes_labels_are_ome(kind, name, in_tiles):
    with open_image(path := stack(kind), time=1) as opened:
        labels = gpuseg.felzenszwalb(image := read_image(path, time=1))
        gpuseg.segment_tiled(opened, out=name, tile=20) if in_tiles else write_labels(name, labels, like=image)
    with tifffile.TiffFile(name) as tiff:
        assert tiff.series[0].axes == "ZYX"
        assert_array_equal(tiff.asarray(), labels)
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
    steps = [(pixels[f"PhysicalSize{axis}"], pixels[f"PhysicalSize{axis}Unit"]) for axis in "ZYX"]
    assert steps == [(2, "µm") if kind == "ome" else (2000, "nm"), (0.25, "µm"), (0.5, "µm")]
    assert read_image(name).spacing == (2, 0.25, 0.5)


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_labels_have_their_images_axes_and_scales(version):
    import yaozarrs

    image = read_both_ways(ome_zarr("a.zarr", version), level=1)
    assert_array_equal(image.pixels, LAST[:, :, ::2, ::2])
    write_labels("labels.zarr", image.pixels[..., 0], like=image)
    yaozarrs.validate_zarr_store("labels.zarr")
    group = zarr.open_group("labels.zarr", mode="r")
    attributes = group.attrs.get("ome", group.attrs)
    (pyramid,) = attributes["multiscales"]
    assert group.metadata.zarr_format == version and "image-label" in attributes
    assert [(axis["name"], axis["unit"]) for axis in pyramid["axes"]][:2] == [("t", "second"), ("z", "nanometer")]
    scale, moved = pyramid["datasets"][0]["coordinateTransformations"]
    assert (scale["scale"], moved["translation"]) == ([7, 2000, 0.5, 1], [0, 0, 10, 20])
    assert_array_equal(group["0"], image.pixels[..., 0])


def test_zarr_arrays_and_groups():
    plane = DATA[:1, :1]
    zarr.create_array("five.zarr", data=plane.swapaxes(1, 2))
    zarr.create_array("named.zarr", data=plane[0, 0], dimension_names=["band", "y", "x"])
    ome_zarr("all.zarr/0", data=plane)
    zarr.open_group("all.zarr").attrs["ome"] = {"version": "0.5", "bioformats2raw.layout": 3}
    for path in ("five.zarr", "named.zarr", "all.zarr", "all.zarr/0", "all.zarr/0/0"):
        image = read_both_ways(path)
        assert_array_equal(image.pixels, LAST[0, 0])
        assert (image.tags["axes"], image.spacing) == ("YXC", (0.25, 0.5) if "all" in path else None)
    expected = gpuseg.felzenszwalb(LAST[0, 0])
    assert_array_equal(gpuseg.segment_tiled("named.zarr", channel_axis=0), expected)  # where the store has them
    zarr.open_group("all.zarr").attrs.clear()
    with pytest.raises(ImageFileError, match=r"give the path of one of its members \(0\)"):
        read_image("all.zarr")


@pytest.mark.parametrize("ome", [False, True])
def test_a_tiff_pyramid(ome):
    metadata = {"axes": "YX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25} if ome else None
    with tifffile.TiffWriter("a.tif", ome=ome) as tiff:
        tiff.write(DATA[0, 0, 0], subifds=1 if ome else None, metadata=metadata, tile=(16, 16), compression="zlib")
        tiff.write(DATA[0, 0, 0, ::2, ::2], subfiletype=1, metadata=None, tile=(16, 16), compression="zlib")
    assert read_both_ways("a.tif").shape == (32, 48)
    image = read_both_ways("a.tif", level=1)
    assert_array_equal(image.pixels, DATA[0, 0, 0, ::2, ::2])
    assert image.spacing == ((0.5, 1) if ome else None)
    with pytest.raises(ImageFileError, match="the last is level=1"):
        read_image("a.tif", level=2)


def test_each_series_has_its_own_spacing():
    with tifffile.TiffWriter("a.ome.tif") as tiff:
        tiff.write(DATA[0, :, 0], photometric="minisblack", metadata={"axes": "ZYX", **OME})
        tiff.write(DATA[1, 0, 0, :9], metadata={"axes": "YX", "PhysicalSizeX": 3, "PhysicalSizeY": 4})
    with pytest.raises(ImageFileError, match="choose one with series=N"):
        read_image("a.ome.tif")
    assert read_both_ways("a.ome.tif", series=0).spacing == (2, 0.25, 0.5)
    assert read_image("a.ome.tif", series=1).spacing == read_image("a.ome.tif", page=4).spacing == (4, 3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("companion", [None, "a.companion.ome", "0.tif"])
def test_an_ome_set_of_several_files(companion):
    save_ome_set(DATA[0, :2, 0], companion)
    assert read_image("1.tif").spacing == (3, 3, 3)
    assert_array_equal(read_both_ways("1.tif").pixels, DATA[0, :2, 0])
    assert_array_equal(read_both_ways("0.tif").pixels, DATA[0, :2, 0])
    assert_array_equal(read_both_ways("0.tif", page=1).pixels, DATA[0, 1, 0])
    Path("1.tif").unlink()
    with pytest.raises(ImageFileError, match="1 of its 2 planes are missing"):
        read_image("0.tif")


def test_a_slide():
    rgb = np.dstack([DATA[0, 0, 0].astype("u1")] * 3)
    options = {"description": "Aperio Image Library v12\n48x32|AppMag = 20|MPP = 0.499", "metadata": None}
    with tifffile.TiffWriter("a.svs") as tiff:
        tiff.write(rgb, tile=(16, 16), **options)
        tiff.write(rgb[::8, ::8], **options)
        tiff.write(rgb[::2, ::2], tile=(16, 16), **options)
    assert read_both_ways("a.svs").spacing == (0.499, 0.499)
    assert read_both_ways("a.svs", level=1).spacing == (0.998, 0.998)


def test_the_spacing_that_version_0_1_wrote():
    metadata = {"gpuseg_spacing": {"Z": 2.0, "Y": 0.5, "X": 0.25}, "axes": "ZYX"}
    tifffile.imwrite("a.tif", DATA[0, :, 0], photometric="minisblack", compression="zlib", metadata=metadata)
    assert read_both_ways("a.tif").spacing == (2, 0.5, 0.25)


@pytest.mark.parametrize("shape", [(5, 7), (3, 4, 3), (5, 1, 4), (2, 3, 4, 4)])
def test_an_ome_name_gives_an_ome_file(shape):
    labels = np.arange(np.prod(shape)).reshape(shape)
    for name in ("a.ome.tif", "a.ome.zarr"):
        write_labels(name, labels)
        image = read_image(name)
        assert (image.pixels.tolist(), image.tags["axes"]) == (labels.tolist(), "TZYX"[-len(shape) :])
    before = Path("a.ome.tif").read_bytes()
    write_labels("a.ome.tif", labels)
    assert Path("a.ome.tif").read_bytes() == before and b"</OME>" in before


@pytest.mark.parametrize("dtype", ["u2", "f2"])
def test_a_picture_keeps_a_callers_own_spacing(dtype):
    pixels = LAST[0].astype(dtype)
    write_image("a.tif", pixels, like=Image(pixels, -1, None, (3, 2, 1), {"axes": "ZYXC"}))
    assert_array_equal((image := read_image("a.tif")).pixels, pixels, strict=True)
    assert image.spacing == (3, 2, 1)


def test_chunks_are_the_blocks_that_are_decoded_at_once():
    volume, grey = DATA[0, :, 0], {"photometric": "minisblack", "compression": "zlib"}
    zarr.create_array("a.zarr", data=DATA, chunks=(1, 3, 1, 8, 16), dimension_names=list("tzcyx"))
    tifffile.imwrite("cubes.tif", volume, volumetric=True, tile=(2, 16, 32), **grey)
    tifffile.imwrite("turned.tif", volume[0], rowsperstrip=5, extratags=[(274, "H", 1, 6)], **grey)
    tifffile.imwrite("mapped.tif", volume[0])
    np.save("a.npy", LAST[0, 0])
    for path, options, chunks in [
        ("a.zarr", {}, (1, 3, 8, 16, 2)),
        ("a.zarr", {"time": 1, "channels": 0}, (3, 8, 16)),
        ("cubes.tif", {}, (2, 16, 32)),
        ("turned.tif", {}, (48, 5)),
        ("mapped.tif", {}, (1, 48)),
        ("a.npy", {}, (1, 48, 2)),
    ]:
        with open_image(path, **options) as image:
            assert image.pixels.chunks == chunks


@pytest.mark.parametrize(("name", "options"), [("thumbnail", {}), ("other", {"series": 0})])
def test_a_pyramid_beside_a_picture_that_has_none(name, options):
    with tifffile.TiffWriter("a.ome.tif") as tiff:
        tiff.write(DATA[0, 0], subifds=1, metadata={"axes": "CYX"})
        tiff.write(DATA[0, 0, :, ::2, ::2], subfiletype=1)
        tiff.write(np.zeros((8, 8, 3), "u1"), metadata={"Name": name})
    assert_array_equal(read_both_ways("a.ome.tif", level=1, **options).pixels, LAST[0, 0, ::2, ::2])
