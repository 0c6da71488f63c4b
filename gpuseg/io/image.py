"""What reading a file gives, and the error that reading or writing one raises."""

from typing import Any, Literal, NamedTuple

import numpy as np


class Image(NamedTuple):
    """A picture and what its file says about it. Every image function takes one.

    Attributes
    ----------
    pixels : ndarray
        Upright and at the file's bit depth, with channels last and no alpha among them.
    channel_axis : -1, None or "auto"
        -1 for colour or bands, None for grey, and "auto" for an NPY or Zarr array, which does not say.
    mask : ndarray of bool, or None
        False for fully transparent and no-data pixels, in the spatial shape. None if there are none.
    spacing : tuple of float, or None
        The distance between samples along each spatial axis, in one unit, if the file states it.
    tags : dict
        ``"axes"`` has a letter for each axis of `pixels`, such as "YX", "YXS", "ZYX" or "TZYXC".
        ``"crs"``, ``"transform"``, ``"nodata"``, ``"scale"`` and the others of the manual are there if the file
        has them.
    """

    pixels: np.ndarray
    channel_axis: int | Literal["auto"] | None
    mask: np.ndarray | None
    spacing: tuple[float, ...] | None
    tags: dict[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `pixels`."""
        return self.pixels.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Give NumPy and Matplotlib the pixels."""
        return np.array(self.pixels[...], dtype, copy=copy)


class ImageFileError(OSError):
    """A file cannot be read or written. The message is one line, with the path and the cause."""
