"""Reading gives the picture that a viewer shows, or one quiet error."""

import os
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import PIL.ImageSequence
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from gpuseg.io import ImageFileError, from_pil, read_image

RGB = np.random.default_rng(0).integers(0, 256, (12, 17, 3), dtype="u1")
GREY = RGB[..., 0]
ALPHA = np.where(GREY < 60, 0, GREY)
FRAMES = np.stack([RGB, RGB[::-1], RGB[:, ::-1]]) // 128 * 255  # few enough colours for GIF


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd, caplog):
    yield
    assert capfd.readouterr().err == ""
    assert not caplog.get_records("call")


@pytest.fixture
def through_tiff(tmp_path):
    def write_and_read(data, **options):
        tifffile.imwrite(tmp_path / "a.tif", data, **options)
        return read_image(tmp_path / "a.tif")

    return write_and_read


def save_frames(path):
    first, *rest = map(PIL.Image.fromarray, FRAMES)
    first.save(path, save_all=True, append_images=rest, lossless=True)


def refusal(path, **options):
    with pytest.raises(ImageFileError) as caught:
        read_image(path, **options)
    message = str(caught.value)
    assert str(path) in message and "\n" not in message
    return message.replace(str(path), "")


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("png", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    + [("tif", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr")]
    + [("jpg", "L"), ("jpg", "RGB"), ("jpg", "CMYK"), ("bmp", "RGB"), ("gif", "P"), ("webp", "RGBA"), ("pbm", "1")],
)
def test_modes(tmp_path, suffix, mode):
    picture = PIL.Image.fromarray(RGB).convert(mode)
    if "A" in mode:
        picture.putalpha(PIL.Image.fromarray(ALPHA))
    path = tmp_path / f"a.{suffix}"
    picture.save(path, lossless=True, exact=True)
    grey = mode in ("1", "L", "LA")
    with PIL.Image.open(path) as opened:
        expected = np.array((opened if suffix == "jpg" else picture).convert("L" if grey else "RGB"), int)
        images = [read_image(path), from_pil(opened if suffix == "jpg" else picture)]
    for image in images:
        assert_allclose(image.pixels, expected, atol=1 if mode in ("CMYK", "YCbCr") else 0)
        assert (image.channel_axis, image.tags["axes"]) == ((None, "YX") if grey else (-1, "YXS"))
        assert image.pixels.dtype == np.uint8 and image.spacing is None
        assert_array_equal(image.mask, ALPHA > 0 if "A" in mode else None)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(tmp_path, suffix, orientation):
    picture = PIL.Image.fromarray(RGB if suffix == "jpg" else np.dstack([RGB, ALPHA]))
    exif = PIL.Image.Exif()
    exif[274] = orientation
    path = tmp_path / f"a.{suffix}"
    picture.save(path, exif=exif, lossless=True, exact=True)
    with path.open("rb") as file:
        expected = np.array(PIL.ImageOps.exif_transpose(PIL.Image.open(file)))
        images = [read_image(path), from_pil(PIL.Image.open(file))]
    for image in images:
        assert_array_equal(image.pixels, expected[..., :3])
        assert_array_equal(image.mask, None if suffix == "jpg" else expected[..., 3] > 0)


def test_sixteen_bits_are_kept(tmp_path):
    deep = RGB.astype("u2") * 251
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    assert_array_equal(read_image(tmp_path / "a.png").pixels, deep, strict=True)
    assert_array_equal(from_pil(PIL.Image.fromarray(deep[..., 0].astype(">u2"))).pixels, deep[..., 0], strict=True)


@pytest.mark.parametrize("pixels", [GREY, GREY.astype("u2") * 200, RGB])
def test_a_transparent_colour_is_masked(tmp_path, pixels):
    key = tuple(pixels[0, 0].tolist()) if pixels.ndim == 3 else int(pixels[0, 0])
    PIL.Image.fromarray(pixels).save(tmp_path / "a.png", transparency=key)
    with PIL.Image.open(tmp_path / "a.png") as opened:
        for image in (read_image(tmp_path / "a.png"), from_pil(opened)):
            assert_array_equal(image.mask, np.atleast_3d(pixels != key).any(axis=-1))


@pytest.mark.parametrize(("bits", "key"), [(1, 0), (1, 1), (2, 0), (2, 1), (2, 3), (4, 1), (4, 3), (4, 15), (8, 3)])
def test_a_transparent_grey_of_few_bits_is_masked(tmp_path, bits, key):
    levels = (np.arange(32, dtype="u1") & (2**bits - 1)).reshape(2, 16)
    rows = np.packbits(np.unpackbits(levels[..., None], axis=-1)[..., -bits:].reshape(2, -1), axis=-1)
    chunks = [
        b"IHDR" + struct.pack(">IIB4x", 16, 2, bits),
        b"tRNS" + struct.pack(">H", key),
        b"IDAT" + zlib.compress(np.pad(rows, [(0, 0), (1, 0)]).tobytes()),
        b"IEND",
    ]
    body = b"".join((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    with PIL.Image.open(tmp_path / "a.png") as opened:
        info = opened.info.copy()
        for image in (read_image(tmp_path / "a.png"), from_pil(opened), from_pil(opened)):
            assert_array_equal(image.pixels, levels * (255 // (2**bits - 1)))
            assert_array_equal(image.mask, levels != key)
        assert opened.info == info
        assert_array_equal(opened.convert("L"), image.pixels)


@pytest.mark.parametrize("bits", [2, 4])
def test_few_bits_are_scaled(tmp_path, bits):
    packed = np.array([[0b00011011]], "u1")
    tifffile.imwrite(tmp_path / "a.tif", packed, photometric="miniswhite", metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["BitsPerSample"].overwrite(bits)
        tiff.pages[0].tags["ImageWidth"].overwrite(8 // bits)
    assert read_image(tmp_path / "a.tif").pixels.tolist() == [{2: [255, 170, 85, 0], 4: [238, 68]}[bits]]


def test_tiff_layouts(through_tiff):
    assert_array_equal(through_tiff(GREY, photometric="miniswhite").pixels, 255 - GREY)
    assert_array_equal(through_tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate").pixels, RGB)
    assert_array_equal(through_tiff(RGB, compression="zstd", tile=(16, 16), bigtiff=True).pixels, RGB)
    assert_array_equal(through_tiff(GREY.astype(">i2"), byteorder=">").pixels, GREY.astype("i2"), strict=True)
    flat = np.full((16, 16, 3), (200, 30, 90), "u1")
    assert_allclose(through_tiff(flat, compression="jpeg").pixels, flat.astype(int), atol=2)


def test_a_fourth_band_is_data_unless_it_is_alpha(through_tiff):
    bands = np.dstack([RGB, ALPHA])
    image = through_tiff(bands, photometric="rgb", extrasamples=["unspecified"])
    assert_array_equal(image.pixels, bands)
    assert image.mask is None
    image = through_tiff(np.array([[[10, 20, 30, 51], [0] * 4]], "u1"), photometric="rgb", extrasamples=["assocalpha"])
    assert image.pixels[0, 0].tolist() == [50, 100, 150] and image.mask.tolist() == [[True, False]]


@pytest.mark.parametrize(("nodata", "dtype"), [("0", "u1"), ("-9999", "i2"), ("nan", "f4"), ("-3.4028235e+38", "f4")])
def test_nodata(through_tiff, nodata, dtype):
    pixels = np.ones((1, 3, 3), dtype)
    pixels[0, 0] = pixels[0, 1, 0] = float(nodata)
    image = through_tiff(pixels, photometric="rgb", extratags=[(42113, "s", 0, nodata)])
    assert image.mask.tolist() == [[False, dtype == "u1", True]]


def test_microscopy_axes_and_spacing(through_tiff):
    data = np.random.default_rng(1).integers(0, 4096, (5, 2, 6, 7), dtype="u2")
    sizes = {"PhysicalSizeZ": 2000, "PhysicalSizeZUnit": "nm", "PhysicalSizeY": 0.25, "PhysicalSizeX": 0.5}
    for image in (
        through_tiff(data, imagej=True, resolution=(2, 4), metadata={"axes": "ZCYX", "spacing": 2, "unit": "um"}),
        through_tiff(data, ome=True, metadata={"axes": "ZCYX", **sizes}),
    ):
        assert_array_equal(image.pixels, np.moveaxis(data, 1, -1))
        assert (image.channel_axis, image.tags["axes"]) == (-1, "ZYXC")
        assert image.spacing == pytest.approx((2, 0.25, 0.5))


def test_an_array_saved_with_no_axis_names(through_tiff):
    image = through_tiff(FRAMES[..., 0], photometric="minisblack")
    assert_array_equal(image.pixels, FRAMES[..., 0])
    assert (image.channel_axis, image.tags["axes"]) == (None, "IYX")
    assert_array_equal(through_tiff(FRAMES[..., :1], photometric="minisblack").pixels, FRAMES[..., 0])


@pytest.mark.parametrize("suffix", ["tif", "gif", "webp", "png"])
def test_pages_are_stacked(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    save_frames(path)
    image = read_image(path)
    assert_array_equal(image.pixels, FRAMES)
    assert image.tags["axes"] == "IYXS"
    for page, frame in enumerate(FRAMES):
        assert_array_equal(read_image(path, page=page).pixels, frame)
    assert "the last is page=2" in refusal(path, page=3)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("gif", {"disposal": 1}), ("gif", {"disposal": 2}), ("png", {"blend": 1}), ("png", {"disposal": 1}), ("webp", {})],
)
def test_frames_that_store_only_a_patch_are_composed(tmp_path, suffix, options):
    frames = np.zeros((4, 20, 20, 4), "u1")
    for index, frame in enumerate(frames):
        frame[2 + 3 * index : 8 + 3 * index, 3:9] = (60 * index, 200, 9, 255)
    first, *rest = map(PIL.Image.fromarray, frames)
    path = tmp_path / f"a.{suffix}"
    first.save(path, save_all=True, append_images=rest, lossless=True, **options)
    with PIL.Image.open(path) as opened:
        expected = np.stack([frame.convert("RGBA") for frame in PIL.ImageSequence.Iterator(opened)])
    image = read_image(path)
    assert_array_equal(image.mask, expected[..., 3] > 0)
    assert_array_equal(image.pixels[image.mask], expected[image.mask][:, :3])


@pytest.mark.parametrize("metadata", [None, {}])
def test_a_smaller_page_is_skipped_only_if_stated_to_be_a_copy(tmp_path, metadata):
    for name, subfiletype in (("copy.tif", 1), ("page.tif", 0)):
        with tifffile.TiffWriter(tmp_path / name) as tiff:
            tiff.write(RGB[:, :16], metadata=metadata)
            tiff.write(RGB[::2, :16:2], subfiletype=subfiletype, metadata=metadata)
    assert_array_equal(read_image(tmp_path / "copy.tif").pixels, RGB[:, :16])
    assert "page=N" in refusal(tmp_path / "page.tif")
    assert_array_equal(read_image(tmp_path / "page.tif", page=1).pixels, RGB[::2, :16:2])


def test_npy(tmp_path):
    np.save(tmp_path / "a.npy", RGB)
    image = read_image(tmp_path / "a.npy")
    assert_array_equal(image.pixels, RGB)
    assert image.channel_axis == "auto"
    np.save(tmp_path / "a.npy", np.array([[{}]]))
    assert "does not hold numbers" in refusal(tmp_path / "a.npy")


@pytest.mark.parametrize("kind", ["png", "tiff", "bmp"])
@pytest.mark.parametrize("name", ["A.JPG", "a.tif", "a", "a [1] %04d #.png", "<UDIM>.png", "a?b=1@2.png", "写真.png"])
def test_names(tmp_path, name, kind):
    PIL.Image.fromarray(RGB).save(tmp_path / name, kind)
    assert_array_equal(read_image(str(tmp_path / name)).pixels, RGB)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_name_that_is_not_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.png")
    PIL.Image.fromarray(RGB).save(path)
    assert_array_equal(read_image(path).pixels, RGB)


def test_files_that_are_not_pictures(tmp_path):
    assert "No such file" in refusal(tmp_path / "a.png")
    assert "folder" in refusal(tmp_path)
    (tmp_path / "a.png").touch()
    assert "empty" in refusal(tmp_path / "a.png")
    for name in ("a.png", "a.jpg", "a.tif", "a.npy", "a.null", "Thumbs.db"):
        (tmp_path / name).write_text("not a picture\n" * 50)
        assert "not an image" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    "name",
    [f"a.{suffix}" for suffix in ("jpg", "png", "bmp", "ppm", "webp", "gif", "npy", "tif")]
    + ["lzw.tif", "jpeg.tif", "all.tif", "all.gif", "all.png", "all.webp"],
)
def test_a_cut_off_file_never_gives_a_wrong_picture(tmp_path, name):
    path = tmp_path / name
    if name.startswith("all"):
        save_frames(path)
    elif name == "a.npy":
        np.save(path, RGB)
    elif name in ("lzw.tif", "jpeg.tif"):
        tifffile.imwrite(path, RGB, compression=path.stem)
    else:
        PIL.Image.fromarray(RGB).save(path)
    data, whole = path.read_bytes(), read_image(path).pixels
    for length in range(1, len(data), 7):
        path.write_bytes(data[:length])
        try:
            pixels = read_image(path).pixels
        except ImageFileError as error:
            assert "\n" not in str(error)
        else:
            assert_array_equal(pixels, whole, err_msg=f"cut at {length} of {len(data)}", strict=True)


def test_a_damaged_png(tmp_path):
    data = bytearray(imagecodecs.png_encode(RGB))
    data[100] ^= 1
    (tmp_path / "a.png").write_bytes(data)
    assert "damaged" in refusal(tmp_path / "a.png")


def test_a_harmless_jpeg_flaw_is_passed_over_but_hides_no_cut(tmp_path):
    data = imagecodecs.jpeg8_encode(RGB)
    flawed = data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)
    (tmp_path / "a.jpg").write_bytes(flawed)
    assert_array_equal(read_image(tmp_path / "a.jpg").pixels, imagecodecs.jpeg8_decode(data))
    (tmp_path / "a.jpg").write_bytes(flawed[:-40])
    assert "cut off" in refusal(tmp_path / "a.jpg")


def test_a_header_too_large_for_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**7))
    png = bytearray(imagecodecs.png_encode(RGB))
    png[16:24] = struct.pack(">II", 3000, 3000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    assert "GB of memory" in refusal(tmp_path / "a.png")
    tifffile.imwrite(tmp_path / "a.tif", RGB, metadata=None, compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[name].overwrite(10**5)
    assert "30.00 GB of memory" in refusal(tmp_path / "a.tif")


def test_threads_do_not_share_errors(tmp_path):
    save_frames(tmp_path / "good.tif")
    (tmp_path / "bad.tif").write_bytes((tmp_path / "good.tif").read_bytes()[:1000])
    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(read_image, tmp_path / name) for name in ["good.tif", "bad.tif"] * 20]
    assert [result.exception() is None for result in results] == [True, False] * 20


def test_importing_loads_no_decoder():
    code = "import sys, gpuseg; print({'tifffile', 'OpenImageIO', 'imagecodecs', 'PIL', 'rasterio'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "F", "I;16B"])
def test_a_large_pil_image_goes_in_strips(mode, monkeypatch):
    image = PIL.Image.frombytes(mode, (12, 17), (np.dstack([RGB, ALPHA]) // 4).tobytes())
    whole = from_pil(image)
    monkeypatch.setattr("gpuseg.io.pil._STRIP", 20)
    assert_array_equal(from_pil(image).pixels, whole.pixels, strict=True)
    assert_array_equal(from_pil(image).mask, whole.mask)


def test_a_tiff_that_several_threads_expand(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuseg.io.tiff.codec_threads", lambda n_bytes: 3)
    pixels, path = np.tile(RGB, (20, 20, 1)), tmp_path / "large.tif"
    tifffile.imwrite(path, pixels, compression="zlib", rowsperstrip=16, metadata=None)
    assert_array_equal(read_image(path).pixels, pixels)
    data = bytearray(path.read_bytes())
    data[-60:-20] = bytes(40)
    path.write_bytes(data)
    with pytest.raises(ImageFileError, match="cannot read"):
        read_image(path)
