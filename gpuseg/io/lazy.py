"""Open a file so that its pixels are read only as they are sliced."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .errors import captured_logs, file_errors
from .image import Image
from .read import NPY_MAGIC, TIFF_MAGIC, array_image, map_npy, read_image
from .stores import import_zarr, is_store, open_store
from .tiff import channels_last, find_parts, viewed_image


@contextmanager
def open_image(path: str | os.PathLike[str], *, page: int | None = None) -> Iterator[Image]:
    """Open a picture for :func:`gpuseg.segment_tiled`. Use it in a ``with`` statement.

    The pixels of a Zarr array, an NPY file, and an upright TIFF page or series stay on disk until they are sliced.
    Those of a TIFF come as masked arrays where some are missing. Any other file is read whole by `read_image`.
    """
    with open_on_disk(Path(path), page) as image:
        yield image or read_image(path, page=page)


@contextmanager
def open_on_disk(path: Path, page: int | None) -> Iterator[Image | None]:
    """Like `open_image`, but gives None for a file that can only be read whole."""
    with ExitStack() as stack:
        with file_errors("read", path):
            image = _open(path, page, stack)
        yield image


def _open(path: Path, page: int | None, stack: ExitStack) -> Image | None:
    if is_store(path):
        return array_image(open_store(path), page)
    if not path.is_file():
        return None
    with path.open("rb") as file:
        magic = file.read(12)
    if magic.startswith(NPY_MAGIC):
        return map_npy(path, page)
    if not magic.startswith(TIFF_MAGIC):
        return None
    import tifffile

    with captured_logs() as logs:
        tiff = stack.enter_context(tifffile.TiffFile(path))
        (part, *others), mask_page = find_parts(tiff, page, logs)
    if others or part.keyframe.tags.valueof("Orientation", 1) != 1 or not {"Y", "X"} <= set(part.axes):
        return None
    pixels: Any = _TiffPixels(path, tiff, part, mask_page)
    return pixels.sample._replace(pixels=pixels, mask=None)


class _TiffPixels:
    """The pixels that `read_image` would give. Index them with one slice for each axis, and take all channels."""

    def __init__(self, path: Path, tiff: Any, part: Any, mask_page: Any) -> None:
        self.filename, self._tiff, self._part = path, tiff, part
        axes = part.axes[:-1] + "S" if part.axes.endswith("XQ") else part.axes
        leading = [index for index, letter in enumerate(axes) if letter not in "YXCS"]
        self._spatial = [*leading, axes.index("Y"), axes.index("X")]
        shape = tuple(part.shape[index] for index in self._spatial)
        self._mask_page = mask_page if mask_page is not None and mask_page.shape == shape else None
        one_pixel = [1 if index in self._spatial else length for index, length in enumerate(part.shape)]
        #: An image of one made-up pixel, which has the file's type, channels and tags.
        self.sample = self._view(np.zeros(one_pixel, part.dtype), None)
        self.shape, self.dtype = shape + self.sample.pixels.shape[len(shape) :], self.sample.pixels.dtype
        tiff.filehandle.set_lock(True)
        self._opened: dict[int, Any] = {}
        self._lock = threading.Lock()

    def _stored(self, part: Any) -> Any:
        """Return the samples of a page or a series. Raw ones are mapped, as they may all be in one strip."""
        is_series = hasattr(part, "levels")
        with self._lock:
            offset = part.dataoffset if is_series else part.dataoffsets[0] if part.keyframe.is_final else None
            if offset is not None:
                return np.memmap(self.filename, part.dtype.newbyteorder(self._tiff.byteorder), "r", offset, part.shape)
            if id(part) not in self._opened:
                zarr = import_zarr()
                self._opened[id(part)] = zarr.open(part.aszarr(level=0) if is_series else part.aszarr(), mode="r")
            return self._opened[id(part)]

    def _view(self, samples: np.ndarray, valid: np.ndarray | None) -> Image:
        page = self._part.keyframe
        return viewed_image(self._tiff, page, *channels_last(samples, self._part.axes, page), valid)

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        sides = dict(zip(self._spatial, key, strict=False))
        with file_errors("read", self.filename):
            samples = self._stored(self._part)
            stored = samples[tuple(sides.get(index, slice(None)) for index in range(samples.ndim))]
            valid = None if self._mask_page is None else self._stored(self._mask_page)[key[: len(sides)]] != 0
            image = self._view(np.array(stored, self._part.dtype), valid)
        if image.mask is None:
            return image.pixels
        missing = ~image.mask if image.channel_axis is None else ~image.mask[..., None]
        return np.ma.masked_array(image.pixels, np.broadcast_to(missing, image.pixels.shape))
