"""Read a picture, whole or as it is sliced."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .arrays import unnamed
from .choice import Choice, choose
from .errors import captured_logs, check_memory, file_errors, printable
from .formats import open_file, with_companions
from .image import Image
from .raster import Raster, at, stack_bands, to_image

#: A file, or the files that hold one scene's bands.
Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def read_image(
    path: Paths,
    *,
    page: int | None = None,
    time: int | None = None,
    channels: int | Sequence[int] | None = None,
    level: int | None = None,
    series: int | None = None,
) -> Image:
    """Read the picture that a viewer shows, at its full bit depth.

    The picture is upright, palettes, CMYK and YCbCr become RGB, min-is-white is inverted, and samples of
    fewer than 8 bits are scaled to 0-255. Alpha and no-data values become the mask. Any number of threads
    may call this at once. The options all count from 0.

    Parameters
    ----------
    path : str or path, or a list of them
        A photograph, a georeferenced raster, a microscope's TIFF, an NPY file or a Zarr store. The content decides,
        not the extension. The files of a list are the bands of one scene, and must share their grid.
    page : int, optional
        The one page, slice or frame to read, with all its channels. By default all are read, on leading axes.
        Thumbnails and stated reduced-resolution copies are not pages.
    time : int, optional
        The one time point to read.
    channels : int or list of int, optional
        The channels or bands to read, in this order.
    level : int, optional
        The level of a pyramid, or a raster's overview. Level 0, the default, is the finest.
    series : int, optional
        The one image to read from a file of several, such as a microscope's positions.

    Returns
    -------
    Image
        Pixels, channel axis, mask, spacing and tags. Every image function takes it.

    Raises
    ------
    ImageFileError
        If the file is missing, damaged, not a picture or too large for memory, or lacks the part that was chosen.
    """
    with open_image(path, page=page, time=time, channels=channels, level=level, series=series) as image:
        return in_memory(image, path)


@contextmanager
def open_image(
    path: Paths,
    *,
    page: int | None = None,
    time: int | None = None,
    channels: int | Sequence[int] | None = None,
    level: int | None = None,
    series: int | None = None,
) -> Iterator[Image]:
    """Open a picture for :func:`gpuseg.segment_tiled`. Use it in a ``with`` statement, with `read_image`'s options.

    The pixels of a TIFF, a JPEG 2000 file, a VRT, an NPY file and a Zarr store stay on disk until they are sliced,
    and come as masked arrays where some are missing. Any other file is read whole.
    """
    with ExitStack() as stack:
        raster = _open(path, Choice(page, time, channels, level, series).checked(), stack)
        with file_errors("read", _name(path)):
            image = _lazy_image(raster, path) if raster.in_parts else to_image(raster, *raster.read_all())
        yield image


def in_memory(image: Image, path: Paths) -> Image:
    """Read all that `open_image` left on disk."""
    pixels: Any = image.pixels
    if not isinstance(pixels, _Pixels):
        return image
    raster = pixels.raster
    with file_errors("read", _name(path)):
        check_memory(math.prod(raster.shape) * raster.dtype.itemsize * (2 if raster.axes[0] == "I" else 1))
        whole = to_image(raster, *raster.read_all())
    return image._replace(pixels=whole.pixels, mask=whole.mask)


def frames_of(image: Image) -> Iterator[Image]:
    """Yield each time point of a series that `open_image` gave."""
    pixels: Any = image.pixels
    return (_lazy_image(at(pixels.raster, 0, time), pixels.filename) for time in range(pixels.shape[0]))


def made_of(path: Paths) -> list[Path]:
    """Return the files that decide a picture: itself or its bands, their sidecars, and the files that they name."""
    paths: Any = path if isinstance(path, list | tuple) else [path]
    with file_errors("read", _name(path)):
        return [file for each in paths for file in with_companions(Path(each))]


def _name(path: Paths) -> Any:
    return " + ".join(map(os.fspath, path)) if isinstance(path, list | tuple) else path


def _open(path: Paths, choice: Choice, stack: ExitStack, is_band: bool = False) -> Raster:
    """Return the chosen part of a file, or of the scene whose bands are in several."""
    if not isinstance(path, list | tuple):
        with file_errors("read", _name(path)), captured_logs():
            found = open_file(path if isinstance(path, Path) else Path(_name(path)), choice, stack)
            has_channels = is_band or choice.channels is not None
            return choose(found if isinstance(found, list) else [unnamed(found, has_channels)], choice)
    if not path:
        raise ValueError("path is an empty list; give a file, or one for each band")
    parts = [_open(each, choice._replace(channels=None), stack, is_band=True) for each in path]
    with file_errors("read", _name(path)):
        for each, part in zip(path, parts, strict=True):
            if difference := _grid_difference(parts[0], part):
                raise ValueError(f"{printable(each)} is not on the first file's grid ({difference}); resample it first")
        return choose([stack_bands(parts)], Choice(channels=choice.channels))


def _grid_difference(first: Raster, other: Raster) -> str | None:
    if first.shape[:-1] != other.shape[:-1]:
        return f"its shape is {other.shape[:-1]}, not {first.shape[:-1]}"
    ours, theirs = (np.array(each.tags.get("transform", (1, 0, 0, 0, 1, 0))) for each in (first, other))
    rows, columns = first.shape[-3:-1]
    if (abs(ours - theirs).reshape(2, 3) @ (columns, rows, 1)).max() > 0.01 * abs(ours[:2]).max():  # of a pixel
        return "it lies elsewhere"
    if len(systems := {first.tags.get("crs", ""), other.tags.get("crs", "")}) > 1:
        from rasterio.crs import CRS

        if "" in systems or CRS.from_wkt(systems.pop()) != CRS.from_wkt(systems.pop()):  # one has many spellings
            return "it has another coordinate system"
    return None


def _lazy_image(raster: Raster, path: Paths) -> Image:
    pixels: Any = _Pixels(raster, path)
    return to_image(raster, np.empty((0, raster.shape[-1])), None)._replace(pixels=pixels)


class _Pixels:
    """The pixels that `read_image` would give. Index them with slices and whole numbers."""

    def __init__(self, raster: Raster, path: Paths) -> None:
        self.raster, self.filename, self.dtype = raster, path, raster.dtype
        self.shape = raster.shape[:-1] if raster.shape[-1] == 1 else raster.shape
        self.chunks = (*map(min, raster.chunks, raster.shape), raster.shape[-1])[: len(self.shape)]

    @property
    def files(self) -> list[Path]:
        """All that the pixels are read from."""
        return made_of(self.filename)

    def __getitem__(self, key: Any) -> np.ndarray:
        key, shape = key if isinstance(key, tuple) else (key,), self.raster.shape
        if ... in key:
            split = key.index(...)
            key = (*key[:split], *[slice(None)] * (len(self.shape) + 1 - len(key)), *key[split + 1 :])
        key += (slice(None),) * (len(self.shape) - len(key)) + (0,) * (len(shape) - len(self.shape))
        chosen = [range(length)[side] for side, length in zip(key, shape, strict=True)]
        *sides, channels = [each if isinstance(each, range) else range(each, each + 1) for each in chosen]
        if not all([*sides, channels]):
            return np.empty([len(each) for each in chosen if isinstance(each, range)], self.dtype)
        box = tuple(slice(min(side[0], side[-1]), max(side[0], side[-1]) + 1) for side in sides)
        with file_errors("read", _name(self.filename)):
            samples, valid = self.raster.read(box, list(range(shape[-1])))
        if valid is not None and not valid.all():
            samples = np.ma.masked_array(samples, np.broadcast_to(~valid[..., None], samples.shape))
        return samples[
            *(slice(None, None, each.step) if isinstance(each, range) else 0 for each in chosen[:-1]), key[-1]
        ]
