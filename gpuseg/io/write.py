"""Write labels and pictures, whole or not at all."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np

from gpuseg.backend.dlpack import to_host

from .errors import file_errors, printable
from .image import Image
from .stamps import add_stamp
from .temporary import publish_file, temporary_file
from .tiff import codec_threads, has_data


class _Codec(NamedTuple):
    """A format that holds one picture: its imagecodecs encoder, and what it can hold."""

    encoder: str
    options: dict[str, Any]
    dtypes: tuple[str, ...]
    max_side: int


# Differences from the row above, coded as runs, take under half the time of trying every filter and match.
_PNG_OPTIONS = {"level": 1, "filter": 32, "strategy": 3}
_JPEG = _Codec("jpeg8_encode", {"level": 95, "subsampling": "444"}, ("uint8",), 65_500)
_CODECS = {
    ".png": _Codec("png_encode", _PNG_OPTIONS, ("uint8", "uint16"), 1_000_000),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".webp": _Codec("webp_encode", {"lossless": True}, ("uint8",), 16_383),
    ".bmp": _Codec("bmp_encode", {}, ("uint8",), 32_767),
}
_SUFFIXES = {"labels": (".tif", ".tiff", ".png", ".npy"), "image": (".tif", ".tiff", *_CODECS, ".npy")}
_GDAL_NODATA = 42113
_BIGTIFF_BYTES = 4_000_000_000  # leaves room under 4 GiB for tags, and for data that do not compress


def write_labels(
    path: str | os.PathLike[str], labels: Any, *, like: Image | None = None, stamp: str | None = None
) -> None:
    """Write labels so that `read_image` gives the same values. The file appears whole or not at all.

    Parameters
    ----------
    path : str or path
        The extension picks the format. TIFF (compressed) and NPY hold any labels. PNG holds one plane of
        labels from 0 to 65,535. A file of that name, or the one that it links to, is replaced and keeps its mode.
    labels : array of int
        NumPy, CuPy or PyTorch array with two or more axes.
    like : Image, optional
        The image whose resolution, spacing and georeferencing a TIFF keeps.
    stamp : str, optional
        Up to 64 hexadecimal digits to store in the file, for `gpuseg.io.stamps.read_stamp`.

    Raises
    ------
    ImageFileError
        If the format cannot hold the labels, or the file cannot be written.
    """
    check_output(path, "labels")
    labels = _to_numpy(labels, "labels", "biu")
    suffix = Path(path).suffix.lower()
    with file_errors("write", path):
        if suffix == ".png":
            labels = _narrow(labels, ("uint8", "uint16"))
            if labels.dtype.name not in _CODECS[".png"].dtypes:
                raise ValueError(
                    f"PNG holds labels from 0 to 65,535, and these run from {labels.min():,} to {labels.max():,}; "
                    "use TIFF (.tif) or NPY (.npy)"
                )
        elif suffix != ".npy" and labels.nbytes < 2**30:  # larger labels may be mapped from disk: make no copy
            labels = _narrow(labels, ("uint16", "int32"))
        _write(Path(path), labels, has_channels=False, like=like, stamp=stamp)


def write_image(
    path: str | os.PathLike[str], pixels: Any, *, like: Image | None = None, stamp: str | None = None
) -> None:
    """Write a grey, colour or many-band picture. The file appears whole or not at all.

    Parameters
    ----------
    path : str or path
        The extension picks the format. TIFF and NPY hold any picture. PNG holds grey or RGB in ``uint8`` or
        ``uint16``; JPEG (lossy), WebP and BMP hold them in ``uint8``. A file is replaced as by `write_labels`.
    pixels : (H, W) or (..., H, W, C) array
        NumPy, CuPy or PyTorch array. No channel is alpha. A grey volume needs `like`, or a last axis of 1.
    like : Image, optional
        The image whose resolution, spacing and georeferencing a TIFF keeps. If it is grey and has the shape
        of `pixels`, they are grey too. Its no-data value is kept if that still marks just its missing pixels.
    stamp : str, optional
        As for `write_labels`.

    Raises
    ------
    ImageFileError
        If the format cannot hold the picture as it is, or the file cannot be written.
    """
    check_output(path, "image")
    pixels = _to_numpy(pixels, "pixels", "biuf")
    grey = pixels.ndim == 2 or (like is not None and like.channel_axis is None and like.pixels.shape == pixels.shape)
    if Path(path).suffix.lower() != ".npy":
        if pixels.dtype == bool:
            pixels = pixels * np.uint8(255)
        if not grey and pixels.shape[-1] == 1:
            pixels, grey = pixels[..., 0], True
    with file_errors("write", path):
        _write(Path(path), pixels, not grey, like, stamp, _kept_nodata(pixels[..., None] if grey else pixels, like))


def check_output(path: str | os.PathLike[str], kind: Literal["labels", "image"]) -> None:
    """Refuse a path that cannot be written, before the work of computing what goes in it.

    Parameters
    ----------
    path : str or path
        The file to be written. It may exist.
    kind : "labels" or "image"
        Whether it is for `write_labels` or `write_image`.

    Raises
    ------
    ImageFileError
        If the extension is not supported, the folder is missing, or the path is a folder, a device or a pipe.
    """
    if kind not in _SUFFIXES:
        raise ValueError(f'kind must be "labels" or "image", not {kind!r}')
    with file_errors("write", path):
        path = Path(path)
        if path.is_dir():
            raise ValueError("it is a folder; give a file name")
        if path.suffix.lower() not in _SUFFIXES[kind]:
            raise ValueError(f"the extension for {kind} files must be one of {', '.join(_SUFFIXES[kind])}")
        check_folder(path)
        mode_to_keep(path)


def check_folder(path: Path) -> None:
    """Refuse a file to be written whose folder is missing."""
    folder = destination(path).parent
    if not folder.is_dir():
        raise ValueError(f"there is no folder {printable(folder)}")


def destination(path: Path) -> Path:
    """Return what a write to `path` makes or replaces: the end of its symbolic links."""
    return Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114


def mode_to_keep(path: Path) -> int | None:
    """Return the permissions of the file or folder to be replaced, if there is one. Refuse anything else."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(mode):
        return stat.S_IMODE(mode)
    if not stat.S_ISREG(mode):
        raise ValueError("it is not a regular file")
    return mode & 0o777  # not set-user-ID and its like, as the owner may change


def set_mode(path: Path, mode: int | None) -> None:
    # A file system with one mode for all files may refuse any chmod.
    if mode is not None and mode != stat.S_IMODE(path.stat().st_mode):
        path.chmod(mode)


def _to_numpy(array: Any, name: str, kinds: str) -> np.ndarray:
    if hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray):
        array = to_host(array)
    array = np.asarray(array)
    if array.dtype.kind not in kinds:
        raise TypeError(f"{name} must be {'real numbers' if 'f' in kinds else 'integers'}, not {array.dtype}")
    if array.ndim < 2 or array.size == 0:
        raise ValueError(f"{name} must have two or more axes and not be empty, but the shape is {array.shape}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _narrow(labels: np.ndarray, dtypes: tuple[str, ...]) -> np.ndarray:
    """The labels in the first of the dtypes that holds them, else as they are."""
    low, high = int(labels.min()), int(labels.max())
    fitting = (dtype for dtype in dtypes if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)
    return labels.astype(next(fitting, labels.dtype), copy=False)


def _kept_nodata(samples: np.ndarray, like: Image | None) -> str | None:
    """Return the no-data value of `like`, if it marks the same pixels in these channels-last samples."""
    if like is None or like.mask is None or "nodata" not in like.tags:
        return None
    present = has_data(samples, like.tags["nodata"])
    return like.tags["nodata"] if present is not None and np.array_equal(present, like.mask) else None


def _write(
    path: Path, array: np.ndarray, has_channels: bool, like: Image | None, stamp: str | None, nodata: str | None = None
) -> None:
    suffix = path.suffix.lower()
    with atomic(path) as file:
        if suffix == ".npy":
            np.save(file, array, allow_pickle=False)
        elif suffix in _CODECS:
            file.write(_encode(suffix, array, has_channels))
        else:
            _write_tiff(file, array, has_channels, like, nodata)
        if stamp is not None:
            add_stamp(file, stamp)


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a hidden file beside the destination of `path`, which takes its place and mode if all goes well."""
    path = destination(path)
    mode = mode_to_keep(path)
    with temporary_file(path, 0o666 if mode is None else mode | 0o600) as file:  # a private file is so from the start
        yield file
        file.close()
        set_mode(Path(file.name), mode)
        publish_file(Path(file.name), path)


def _encode(suffix: str, array: np.ndarray, has_channels: bool) -> bytes:
    import imagecodecs

    codec = _CODECS[suffix]
    if array.shape[2:] != ((3,) if has_channels else ()):
        raise ValueError(f"{suffix} holds one grey or RGB plane, not shape {array.shape}; use TIFF (.tif) or NPY")
    if array.dtype.name not in codec.dtypes:
        raise ValueError(f"{suffix} holds {' or '.join(codec.dtypes)}, not {array.dtype}; use TIFF (.tif) or NPY")
    if max(array.shape) > codec.max_side:
        raise ValueError(f"{suffix} holds {codec.max_side:,} pixels a side, not {array.shape}; use TIFF (.tif) or NPY")
    if suffix == ".webp" and not has_channels:  # WebP has no grey
        array = np.dstack([array] * 3)
    return getattr(imagecodecs, codec.encoder)(np.ascontiguousarray(array), **codec.options)


def _write_tiff(file: BinaryIO, array: np.ndarray, has_channels: bool, like: Image | None, nodata: str | None) -> None:
    import tifffile

    options = tiff_options(array.shape, has_channels, like)
    if nodata is not None:
        options["extratags"].append((_GDAL_NODATA, "s", 0, nodata, True))
    threads = codec_threads(array.nbytes)
    tifffile.imwrite(file, array, bigtiff=array.nbytes > _BIGTIFF_BYTES, maxworkers=threads, **options)


def tiff_options(shape: tuple[int, ...], has_channels: bool, like: Image | None) -> dict[str, Any]:
    """Return the arguments with which tifffile compresses an array, and keeps the tags of `like`."""
    tags = like.tags if like else {}
    n_spatial = len(shape) - has_channels
    axes = tags.get("axes", "").rstrip("CS")
    metadata: dict[str, Any] = {}
    if len(axes) != n_spatial or not axes.endswith("YX"):
        axes = "Q" * (n_spatial - 2) + "YX"
    if like and like.spacing and len(like.spacing) == n_spatial:
        axes = axes.replace("QYX", "ZYX")
        metadata["gpuseg_spacing"] = dict(zip(axes, map(float, like.spacing), strict=True))
    return dict(
        photometric="rgb" if has_channels and shape[-1] == 3 else "minisblack",
        planarconfig="contig" if has_channels else None,
        compression="zlib",
        compressionargs={"level": 1},
        metadata=metadata | {"axes": axes + "S" * has_channels},
        resolution=tags.get("resolution"),
        resolutionunit=tags.get("resolution_unit"),
        extratags=[
            (code, dtype, count, value.encode() if isinstance(value, str) else value, True)
            for code, dtype, count, value in tags.get("geotiff", ())
        ],
    )
