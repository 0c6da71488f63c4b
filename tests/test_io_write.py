"""What is written reads back the same, and appears whole or not at all."""

import errno
import os

import numpy as np
import PIL.Image
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from gpuseg.io import Image, ImageFileError, check_output, read_image, write_image, write_labels
from gpuseg.io.blocks import write_blocks
from gpuseg.io.replacing import atomic

LABELS = np.arange(35, dtype="i4").reshape(5, 7)
RGB = np.random.default_rng(0).integers(0, 256, (12, 17, 3), dtype="u1")
posix = pytest.mark.skipif(os.name != "posix", reason="needs modes and links")


@pytest.mark.parametrize("name", ["a.tif", "写真 [1].TIFF", "a.PNG", "a.NPY", "a" * 250 + ".tif"], ids=range(5))
@pytest.mark.parametrize("labels", [LABELS, LABELS * 1927, LABELS.T.astype(">i8"), LABELS[:1, :1], LABELS > 3])
def test_labels_read_back(tmp_path, name, labels):
    write_labels(tmp_path / name, labels)
    assert_array_equal(read_image(tmp_path / name).pixels, labels)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("labels", [LABELS - 1, LABELS + 65_502, LABELS.astype("i8") << 40, np.dstack([LABELS] * 3)])
def test_labels_that_png_cannot_hold(tmp_path, labels):
    with pytest.raises(ImageFileError, match=r"TIFF.*NPY"):
        write_labels(tmp_path / "a.png", labels)
    assert not list(tmp_path.iterdir())
    for name in ("a.tif", "a.npy"):
        write_labels(tmp_path / name, labels)
        assert_array_equal(read_image(tmp_path / name).pixels, labels)


@pytest.mark.parametrize("shape", [(9, 1), (1, 9), (3, 4, 5), (5, 4, 3), (5, 4, 1), (1, 4, 5), (2, 3, 4, 4)])
def test_no_axis_of_labels_is_taken_for_colour(tmp_path, shape):
    labels = np.arange(np.prod(shape)).reshape(shape)
    write_labels(tmp_path / "a.tif", labels)
    image = read_image(tmp_path / "a.tif")
    assert (image.pixels.tolist(), image.channel_axis) == (labels.tolist(), None)


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize("factor", [1, 1000])
def test_pillow_reads_the_labels(tmp_path, name, factor):
    write_labels(tmp_path / name, LABELS * factor)
    with PIL.Image.open(tmp_path / name) as opened:
        assert_array_equal(opened, LABELS * factor)


def test_tensors(tmp_path):
    torch = pytest.importorskip("torch")
    write_labels(tmp_path / "a.tif", torch.from_numpy(LABELS).T)
    assert_array_equal(read_image(tmp_path / "a.tif").pixels, LABELS.T)


def test_bigtiff_when_needed(tmp_path, monkeypatch):
    for limit in (10, 1000):
        monkeypatch.setattr("gpuseg.io.blocks._BIGTIFF_BYTES", limit)
        write_labels(tmp_path / "a.tif", LABELS)
        with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
            assert tiff.is_bigtiff == (limit == 10)


def test_resolution_and_georeferencing_are_kept(tmp_path):
    geotiff = [
        (33550, "d", 3, (30.0, 30.0, 0.0)),
        (33922, "d", 6, (0.0, 0.0, 0.0, 440720.0, 3751320.0, 0.0)),
        (34735, "H", 8, (1, 1, 0, 1, 1026, 34737, 8, 0)),
        (34736, "d", 1, (298.25,)),
        (34737, "s", 0, "Réseau|".encode()),
        (42113, "s", 0, "0"),
    ]
    tifffile.imwrite(tmp_path / "in.tif", RGB, resolution=(300, 12.5), resolutionunit="CENTIMETER", extratags=geotiff)
    write_labels(tmp_path / "out.tif", RGB[..., 0], like=read_image(tmp_path / "in.tif"))
    with tifffile.TiffFile(tmp_path / "in.tif") as source, tifffile.TiffFile(tmp_path / "out.tif") as result:
        for code in (282, 283, 296, 33550, 33922, 34735, 34736, 34737):
            assert result.pages[0].tags[code].value == source.pages[0].tags[code].value
        assert 42113 not in result.pages[0].tags  # a label is never no-data


@pytest.mark.parametrize("write", [write_labels, write_image])
def test_a_volume_keeps_its_axes_and_spacing(tmp_path, write):
    write(tmp_path / "a.tif", RGB, like=Image(RGB, None, None, (2.0, 0.5, 0.25), {"axes": "ZYX"}))
    image = read_image(tmp_path / "a.tif")
    assert (image.channel_axis, image.spacing, image.tags["axes"]) == (None, (2.0, 0.5, 0.25), "ZYX")


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [(suffix, pixels) for suffix in ("png", "bmp", "tif", "npy") for pixels in (RGB, RGB[..., 0])]
    + [("webp", RGB), ("png", RGB.astype("u2") * 257), ("tif", RGB / 255), ("tif", np.stack([RGB] * 2))]
    + [("tif", np.dstack([RGB] * 3)[..., :count]) for count in (2, 4, 7)],
)
def test_pictures_read_back(tmp_path, suffix, pixels):
    write_image(tmp_path / f"a.{suffix}", pixels)
    image = read_image(tmp_path / f"a.{suffix}")
    assert_array_equal(image.pixels, pixels, strict=True)
    assert image.channel_axis == ("auto" if suffix == "npy" else -1 if pixels.ndim > 2 else None)


@pytest.mark.parametrize("pixels", [RGB, RGB[..., 0]])
def test_jpeg_is_close(tmp_path, pixels):
    write_image(tmp_path / "a.jpg", pixels)
    assert_allclose(read_image(tmp_path / "a.jpg").pixels, pixels.astype(int), atol=25)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.jpg", RGB.astype("u2")),
        ("a.png", RGB / 255),
        ("a.png", RGB[..., :2]),
        ("a.png", np.stack([RGB] * 2)),
        ("a.jpg", np.zeros((1, 70_000), "u1")),
    ],
)
def test_a_picture_is_never_cut_to_fit(tmp_path, name, pixels):
    with pytest.raises(ImageFileError, match="use TIFF"):
        write_image(tmp_path / name, pixels)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch, failure):
    def fail(file, *args, **options):
        file.write(b"half")
        raise failure

    path = tmp_path / "a.tif"
    path.write_bytes(b"old")
    monkeypatch.setattr(tifffile, "imwrite", fail)
    with pytest.raises(ImageFileError if isinstance(failure, OSError) else KeyboardInterrupt) as caught:
        write_labels(path, LABELS)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"
    if isinstance(failure, OSError):
        assert str(caught.value) == f"cannot write {path}: No space left on device"
        assert caught.value.errno == errno.ENOSPC


@posix
def test_permissions_are_ordinary(tmp_path):
    (tmp_path / "plain").touch()
    write_labels(tmp_path / "a.tif", LABELS)
    assert (tmp_path / "a.tif").stat().st_mode == (tmp_path / "plain").stat().st_mode


@posix
@pytest.mark.parametrize("mode", [0o600, 0o666, 0o444], ids=oct)
@pytest.mark.parametrize("write", [write_labels, write_image, write_blocks])
def test_a_write_goes_through_links_and_keeps_the_mode(tmp_path, write, mode):
    link, middle, target = tmp_path / "a.tif", tmp_path / "b", tmp_path / "far" / "c"
    target.parent.mkdir()
    link.symlink_to("b")
    middle.symlink_to("far/c")
    write(link, LABELS + 1)  # the target is not there yet
    target.chmod(mode)
    write(link, LABELS)
    assert link.is_symlink() and middle.is_symlink() and list(target.parent.iterdir()) == [target]
    assert_array_equal(read_image(target).pixels, LABELS)
    assert target.stat().st_mode & 0o7777 == mode


@posix
def test_the_temporary_file_is_beside_the_target_and_as_private(tmp_path):
    link, target = tmp_path / "a.tif", tmp_path / "far" / "b.tif"
    target.parent.mkdir()
    target.write_bytes(b"old")
    target.chmod(0o600)
    link.symlink_to(target)
    with atomic(link) as file:
        file.write(b"new")
        assert [path.stat().st_mode & 0o777 for path in target.parent.iterdir()] == [0o600, 0o600]
        assert link.read_bytes() == b"old"
    assert link.read_bytes() == b"new"


@posix
def test_a_store_is_replaced_through_a_link_and_keeps_the_mode(tmp_path):
    zarr = pytest.importorskip("zarr")
    link, target = tmp_path / "a.zarr", tmp_path / "b.zarr"
    write_blocks(target, LABELS + 1)
    target.chmod(0o770)
    link.symlink_to(target)
    write_blocks(link, LABELS)
    assert link.is_symlink() and sorted(tmp_path.iterdir()) == [link, target]
    assert_array_equal(zarr.open(target, mode="r")[:], LABELS)
    assert target.stat().st_mode & 0o777 == 0o770


@posix
@pytest.mark.parametrize("write", [write_labels, write_blocks])
@pytest.mark.parametrize(("target", "cause"), [("pipe", "not a regular"), ("a.tif", "links"), ("no/b", "no folder")])
def test_a_link_that_leads_to_no_file_is_refused(tmp_path, write, target, cause):
    link, pipe = tmp_path / "a.tif", tmp_path / "pipe"
    os.mkfifo(pipe)
    link.symlink_to(target)
    with pytest.raises(ImageFileError, match=cause):
        write(link, LABELS)
    assert link.is_symlink() and pipe.is_fifo() and sorted(tmp_path.iterdir()) == [link, pipe]


def test_check_output(tmp_path):
    (tmp_path / "folder.tif").mkdir()
    check_output(tmp_path / "a.JPG", "image")
    for name, message in [("a.jpg", r"\.tif"), ("a", "extension"), ("no/a.tif", "no folder"), ("folder.tif", "is a f")]:
        with pytest.raises(ImageFileError, match=message):
            check_output(tmp_path / name, "labels")


def test_bad_labels(tmp_path):
    with pytest.raises(TypeError, match="labels must be integers, not float64"):
        write_labels(tmp_path / "a.tif", LABELS / 2)
    with pytest.raises(ValueError, match=r"\(0, 7\)"):
        write_labels(tmp_path / "a.tif", LABELS[:0])


def test_a_no_data_value_is_kept_only_where_it_marks_the_same_pixels(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", np.array([[0, 5, 6]], "f4"), extratags=[(42113, "s", 0, "0")])
    like = read_image(tmp_path / "in.tif")
    write_image(tmp_path / "same.tif", like.pixels * 2, like=like)
    write_image(tmp_path / "other.tif", np.array([[0, 0, 1]], "f4"), like=like)
    assert read_image(tmp_path / "same.tif").mask.tolist() == [[False, True, True]]
    assert read_image(tmp_path / "other.tif").mask is None
