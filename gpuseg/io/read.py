"""Send a file to the reader that its first bytes call for."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import Any

import numpy as np

from .errors import captured_logs, check_memory, check_page, file_errors
from .gif import read_gif
from .image import Image
from .oiio import read_oiio
from .png import read_png
from .tiff import read_tiff
from .webp import read_webp

TIFF_MAGIC, NPY_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), b"\x93NUMPY"


def read_image(path: str | os.PathLike[str], *, page: int | None = None) -> Image:
    """Read the picture that a viewer shows, at its full bit depth.

    The picture is upright, palettes, CMYK and YCbCr become RGB, min-is-white is inverted, and samples of
    fewer than 8 bits are scaled to 0-255. Alpha and no-data values become the mask. Any number of threads
    may call this at once.

    Parameters
    ----------
    path : str or path
        A TIFF, an NPY file, or anything that OpenImageIO reads. The content decides, not the extension.
    page : int, optional
        The one page or frame to read, counting from 0. By default all are read, stacked on a leading axis.
        Thumbnails and stated reduced-resolution copies are not pages.

    Returns
    -------
    Image
        Pixels, channel axis, mask, spacing and tags. Every image function takes it.

    Raises
    ------
    ImageFileError
        If the file is missing, damaged, not a picture or too large for memory, or its pages differ in size.
    """
    if page is not None and (not isinstance(page, int | np.integer) or page < 0):
        raise ValueError(f"page must be None or a whole number from 0, not {page!r}")
    with file_errors("read", path), captured_logs():
        path = Path(path)
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise ValueError("it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
        with path.open("rb") as file:
            magic = file.read(12)
            file.seek(0)
            if not magic:
                raise ValueError("the file is empty")
            if magic.startswith(TIFF_MAGIC):
                return read_tiff(file, page)
            if magic.startswith(b"\x89PNG"):
                return read_png(file, page)
            if magic.startswith((b"GIF87a", b"GIF89a")):
                return read_gif(file, page)
            if magic.startswith(b"RIFF") and magic.endswith(b"WEBP"):
                return read_webp(file, page)
            if magic.startswith(NPY_MAGIC):
                return _read_npy(path, page)
            return read_oiio(file, page)


def _read_npy(path: Path, page: int | None) -> Image:
    image = map_npy(path, page)
    check_memory(image.pixels.nbytes)
    return image._replace(pixels=np.array(image.pixels))


def map_npy(path: Path, page: int | None) -> Image:
    try:
        stored = np.load(path, mmap_mode="r")  # checks the header against the file's length, and reads no pixels
    except ValueError as error:
        raise ValueError(f"the NPY file is cut off or does not hold numbers ({error})") from error
    return array_image(stored, page)


def array_image(stored: Any, page: int | None) -> Image:
    """Make an image of a stored array that says nothing of its axes."""
    check_page(page or 0, 1)
    if stored.dtype.kind not in "biuf" or stored.ndim < 2 or stored.size == 0:
        raise ValueError(f"an array of {stored.dtype} with shape {stored.shape} is not a picture")
    return Image(stored, "auto", None, None, {"axes": "YX" if stored.ndim == 2 else "Q" * stored.ndim})
