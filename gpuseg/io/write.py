"""Write labels and pictures, whole or not at all."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gpuseg.backend.dlpack import to_host
from gpuseg.checks import whole_number

from .blocks import check_path, write_array
from .errors import file_errors
from .image import Image
from .like import as_image, describe, warn_of_loss
from .photos import CODECS
from .raster import without_nodata
from .xarrays import channels_last, is_data_array

_SUFFIXES = {"labels": (".tif", ".tiff", ".png", ".npy", ".zarr"), "image": (".tif", ".tiff", *CODECS, ".npy")}


def write_labels(
    path: str | os.PathLike[str], labels: Any, *, like: Any = None, nodata: int | None = None, stamp: str | None = None
) -> None:
    """Write labels so that `read_image` gives the same values. The file appears whole or not at all.

    Parameters
    ----------
    path : str or path
        The extension picks the format. TIFF (compressed), Zarr and NPY hold any labels, and ``.ome.tif`` and
        ``.ome.zarr`` are OME's. PNG holds one plane of labels from 0 to 65,535. A file of that name, or the one
        that it links to, is replaced and keeps its mode.
    labels : array of int
        NumPy, CuPy, PyTorch or xarray array with two or more axes.
    like : Image, path or xarray.DataArray, optional
        The image whose place on the map, axes, spacing and resolution a TIFF or a Zarr store keeps. It must have
        the labels' rows and columns. Labels that are a ``DataArray`` bring their own.
    nodata : int, optional
        The label that a TIFF declares as no-data. By default, that of the pixels which are missing from `like`.
    stamp : str, optional
        Up to 64 hexadecimal digits to store in the file, for `gpuseg.io.read_stamp`.

    Raises
    ------
    ImageFileError
        If the format cannot hold the labels, or the file cannot be written.
    """
    check_output(path, "labels")
    like = labels if like is None and is_data_array(labels) else like
    labels, path = _to_numpy(labels, "labels", "biu"), Path(path)
    suffix = path.suffix.lower()
    with as_image(like) as image:
        about = describe(image, labels.shape)
        if nodata is not None:
            nodata = whole_number("nodata", nodata, least=-(2**63))
        elif image and suffix != ".npy":
            nodata = _label_of_missing(labels, image)
    if suffix == ".png":
        labels = _narrow(labels, CODECS[suffix].dtypes)
        if labels.dtype.name not in CODECS[suffix].dtypes:
            with file_errors("write", path):
                raise ValueError(
                    f"PNG holds labels from 0 to 65,535, and these run from {labels.min():,} to {labels.max():,}; "
                    "use TIFF (.tif) or NPY (.npy)"
                )
    elif suffix in (".tif", ".tiff") and labels.nbytes < 2**30:  # larger labels may be mapped from disk: make no copy
        labels = _narrow(labels, ("uint16", "int32") if nodata is None or 0 <= nodata < 2**16 else ("int32",))
    write_array(path, labels, about, nodata, stamp)
    warn_of_loss(path, about)


def write_image(path: str | os.PathLike[str], pixels: Any, *, like: Any = None, stamp: str | None = None) -> None:
    """Write a grey, colour or many-band picture. The file appears whole or not at all.

    Parameters
    ----------
    path : str or path
        The extension picks the format. TIFF and NPY hold any picture. PNG holds grey or RGB in ``uint8`` or
        ``uint16``; JPEG (lossy), WebP and BMP hold them in ``uint8``. A file is replaced as by `write_labels`.
    pixels : (H, W) or (..., H, W, C) array
        NumPy, CuPy or PyTorch array. No channel is alpha. A grey volume needs `like`, or a last axis of 1.
    like : Image, path or xarray.DataArray, optional
        As for `write_labels`. If it is grey and has the shape of `pixels`, they are grey too. Its no-data value is
        kept if that still marks just its missing pixels.
    stamp : str, optional
        As for `write_labels`.

    Raises
    ------
    ImageFileError
        If the format cannot hold the picture as it is, or the file cannot be written.
    """
    check_output(path, "image")
    if is_data_array(pixels):
        like, pixels = pixels if like is None else like, channels_last(pixels)
    pixels = _to_numpy(pixels, "pixels", "biuf")
    with as_image(like) as image:
        grey = pixels.ndim == 2 or (image is not None and image.channel_axis is None and image.shape == pixels.shape)
        if Path(path).suffix.lower() != ".npy":
            if pixels.dtype == bool:
                pixels = pixels * np.uint8(255)
            if not grey and pixels.shape[-1] == 1:
                pixels, grey = pixels[..., 0], True
            about = describe(image, pixels.shape if grey else pixels.shape[:-1])
            nodata = _kept_nodata(pixels[..., None] if grey else pixels, image)
        else:
            about, nodata = describe(None, pixels.shape), None
    write_array(Path(path), pixels, about, nodata, stamp)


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
    check_path(Path(path), _SUFFIXES[kind], f"{kind} files")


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


def _present(like: Image, box: tuple[slice, ...] = ()) -> np.ndarray:
    """Return False for each pixel of a box that is masked, declared as no-data, or not finite."""
    pixels: Any = like.pixels[box or ...]
    pixels = pixels.compute() if hasattr(pixels, "dask") else pixels
    if like.channel_axis is None:
        pixels = pixels[..., None]
    samples = _to_numpy(pixels, "like", "biuf")
    present = (np.isfinite(samples) & ~np.ma.getmask(pixels)).all(axis=-1)
    declared = without_nodata(samples, like.tags.get("nodata")) if like.mask is None else like.mask[box]
    return np.asarray(present if declared is None else present & declared)


def _label_of_missing(labels: np.ndarray, like: Image) -> int | None:
    """Return the least label, if it is the one that the image's missing pixels got."""
    spatial = like.shape[:-1] if like.channel_axis == -1 else like.shape
    if like.channel_axis == "auto" or spatial != labels.shape:
        return None
    first = np.unravel_index(labels.argmin(), labels.shape)
    least = int(labels[first])
    if like.mask is not None and not like.mask.all():
        has_it = labels == least
        return least if (has_it | like.mask).all() and (least <= 0 or not (has_it & like.mask).any()) else None
    return None if least > 0 or _present(like, tuple(slice(index, index + 1) for index in first)).all() else least


def _kept_nodata(samples: np.ndarray, like: Image | None) -> str | None:
    """Return the no-data value of `like`, if it marks the same pixels in these channels-last samples."""
    if like is None or (present := without_nodata(samples, like.tags.get("nodata"))) is None or present.all():
        return None
    return like.tags["nodata"] if np.array_equal(present, _present(like) if like.mask is None else like.mask) else None
