"""Damage and sizes past the limits are refused alike, whole and in tiles. Valid files are not called damaged."""

import gzip
import sys
import tracemalloc
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg
from gpuseg.io import ImageFileError, read_image
from tests.pictures import scene
from tests.scenes import bands, save

PHOTO = scene(np.random.default_rng(0), (240, 320))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    yield
    assert capfd.readouterr().err == ""


def assert_refused(path, cause):
    for call in (read_image, lambda path: gpuseg.segment_tiled(path, tile=32)):
        with pytest.raises(ImageFileError, match=cause):
            call(path)


def overwrite(path, **tags):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in tags.items():
            tag = tiff.pages[0].tags[name]
            tag.overwrite(value(tag.value) if callable(value) else value)


def stack_that_declares(planes, kind):
    tifffile.imwrite("a.tif", bands(2), metadata={"axes": "ZYX"}, **{kind: True} if kind != "shaped" else {})
    changes = {'SizeZ="2"': f'SizeZ="{planes}"', "s=2\n": f"s={planes}\n", "[2, ": f"[{planes}, "}
    text = tifffile.tiffcomment("a.tif")
    for old, new in changes.items():
        text = text.replace(old, new)
    tifffile.tiffcomment("a.tif", text)
    return "a.tif"


@pytest.mark.parametrize("kind", ["ome", "imagej", "shaped"])
def test_missing_planes(kind):
    assert_refused(stack_that_declares(4, kind), "damaged")


@pytest.mark.parametrize("extratags", [[], [(42113, "s", 0, "0")]], ids=["tifffile", "GDAL"])
def test_missing_and_damaged_tiles(extratags):
    options = {"tile": (16, 16), "compression": "zlib", "extratags": extratags}
    tifffile.imwrite("a.tif", bands(1)[0], **options)
    overwrite("a.tif", TileOffsets=lambda all: all[:1], TileByteCounts=lambda all: all[:1])
    assert_refused("a.tif", r"damaged \(a page lists 1 of its 12")
    tifffile.imwrite("a.tif", bands(1)[0], **options)
    data = Path("a.tif").read_bytes()
    for broken in (data[:-30], data[:-60] + bytes(40) + data[-20:]):
        Path("a.tif").write_bytes(broken)
        assert_refused("a.tif", "cut off or damaged")


def test_a_cut_off_jpeg_2000_file():
    data = Path(save("a.jp2", bands(3), "JP2OpenJPEG")).read_bytes()
    for length in (40, len(data) - 500):
        Path("a.jp2").write_bytes(data[:length])
        assert_refused("a.jp2", "cut off or damaged")


@pytest.mark.parametrize("names", [None, ["y", "x"]])
def test_a_damaged_zarr_chunk(names):
    pytest.importorskip("zarr").create_array("a.zarr", data=bands(1)[0], chunks=(16, 16), dimension_names=names)
    Path("a.zarr/c/1/1").write_bytes(b"not a chunk")
    assert_refused("a.zarr", "cut off or damaged")


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_jpeg_flaws_are_passed_over_and_hide_no_damage(options):
    PIL.Image.fromarray(PHOTO).save(path := Path("a.jpg"), quality=98, **options)
    data, expected = path.read_bytes(), read_image(path).pixels
    padded = data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)
    for flawed in (data[:-2], data[:-1], padded, padded[:-2], data[:-2] + bytes(600) + data[-2:]):
        path.write_bytes(flawed)
        assert_array_equal(read_image(path).pixels, expected)
    starts = range(2000, len(data) - 5000, 9000)
    zeroed = [each[:start] + bytes(4096) + each[start + 4096 :] for start in starts for each in (data, padded)]
    for broken in (*zeroed, padded[:-40], data[: data.rfind(b"\xff\xda")], data[:100]):
        path.write_bytes(broken)
        with pytest.raises(ImageFileError, match="cut off or damaged"):
            read_image(path)


def test_a_flat_jpegs_own_zeros_are_not_damage():
    flat = np.full((800, 800), 128, "u1")
    flat[-40:-20, :300] = PHOTO[:20, :300, 0]
    PIL.Image.fromarray(flat).save("a.jpg", optimize=True)
    assert bytes(1024) in Path("a.jpg").read_bytes()
    with PIL.Image.open("a.jpg") as opened:
        assert_array_equal(read_image("a.jpg").pixels, opened)


@pytest.mark.parametrize("suffix", ["avif", "heic"])
@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
def test_a_phones_photograph(suffix, orientation):
    picture = PIL.Image.fromarray(np.moveaxis(bands(3, "u1", 60), 0, -1)[:47, :61])
    picture.getexif()[274] = orientation
    options = {"exif": picture.getexif().tobytes(), "quality": 95}
    if suffix == "heic":
        pytest.importorskip("pillow_heif").from_bytes("RGB", picture.size, picture.tobytes()).save("a", **options)
    else:
        picture.save("a", "AVIF", **options)
    assert_allclose(read_image("a").pixels, np.array(PIL.ImageOps.exif_transpose(picture), int), atol=12)
    Path("a").write_bytes(Path("a").read_bytes()[:-50])
    assert_refused("a", "cut off or damaged")


def test_avif_keeps_its_depth_and_its_alpha():
    rgba = np.moveaxis(bands(4), 0, -1).copy()
    rgba[..., 3] = np.tri(48, 64) * 1023
    Path("a.avif").write_bytes(imagecodecs.avif_encode(rgba.clip(0, 1023), level=100, bitspersample=10, speed=10))
    image = read_image("a.avif")
    assert_array_equal(image.pixels, rgba[..., :3].clip(0, 1023), strict=True)
    assert_array_equal(image.mask, rgba[..., 3] > 0)


def test_heic_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    Path("a.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    assert_refused("a.heic", 'the extra "heic"')


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.nii", b"\x5c\1" + bytes(342) + b"n+1\0" + bytes(99), "NIfTI volume; load it with nibabel"),
        ("a.nii.gz", gzip.compress(bytes(400)), "NIfTI volume"),
        ("IM0001", bytes(128) + b"DICM" + bytes(99), "DICOM file; load it with pydicom"),
        ("a.dcm", b"II*\0\0\x99" + bytes(122) + b"DICM" + bytes(99), "DICOM file"),
        ("a.nc", b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5 or netCDF"),
        ("a.mp4", b"\0\0\0\x14ftypisom\0\0\0\0mp41", "a video"),
        ("a.xyz", b"anything else", "not an image in a format"),
    ],
    ids=range(7),
)
def test_other_kinds_are_named(name, data, words):
    Path(name).write_bytes(data)
    with pytest.raises(ImageFileError, match=words) as caught:
        read_image(name)
    assert "damaged" not in str(caught.value)


def test_a_compression_with_no_decoder_is_not_damage():
    for extratags in ([], [(42113, "s", 0, "0")]):
        tifffile.imwrite("a.tif", bands(1)[0], compression="zlib", extratags=extratags)
        overwrite("a.tif", Compression=32809)
        assert_refused("a.tif", r"a\.tif: its compression, .*THUNDERSCAN.*, is not supported")


def tiff_that_declares(side, **options):
    tifffile.imwrite("a.tif", bands(1)[0], metadata=None, **options)
    overwrite("a.tif", ImageWidth=side, ImageLength=side)
    return "a.tif"


def empty_zarr(shape, chunks):
    pytest.importorskip("zarr").create_array("a.zarr", shape=shape, chunks=chunks, dtype="u1")
    return "a.zarr"


def vrt_that_declares(side):
    band = '<VRTRasterBand dataType="Byte" band="1"/>'
    Path("a.vrt").write_text(f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{band}</VRTDataset>')
    return "a.vrt"


@pytest.mark.parametrize(
    ("make", "what"),
    [
        (lambda: tiff_that_declares(10**6), "pixels"),
        (lambda: tiff_that_declares(2 * 10**9, tile=(16, 16)), "pixels"),
        (lambda: tiff_that_declares(500_000, tile=(16, 16)), "tiles"),
        (lambda: vrt_that_declares(2 * 10**9), "pixels"),
        (lambda: empty_zarr((10**9, 10**9), (10**6, 10**6)), "pixels"),
        (lambda: empty_zarr((10**5, 10**5), (2, 2)), "tiles"),
        (lambda: empty_zarr((10**9, 1, 1, 8, 8), (1, 1, 1, 8, 8)), "planes"),
        (lambda: empty_zarr((1, 10**9, 1, 8, 8), (1, 1, 1, 8, 8)), "channels"),
        *((lambda kind=kind: stack_that_declares(10**8, kind), "planes") for kind in ("ome", "imagej", "shaped")),
    ],
)
def test_a_tiny_file_that_declares_too_much(make, what):
    path = make()
    tracemalloc.start()
    try:
        assert_refused(path, f"it declares [0-9,]+ {what}, past the limit")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
