"""An image with its axes, value range and missing pixels worked out."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.room import check_room
from gpuseg.boxes import Box, Tiling
from gpuseg.inputs import ranges
from gpuseg.inputs.arrays import Given, is_instance, take_array
from gpuseg.inputs.axes import check_spatial, find_channel_axis, relative_spacing, spatial_shape
from gpuseg.inputs.files import unwrap

MOST_PIXELS = 2_000_000_000  # nodes are numbered in 32 bits, and tiles add a few
_WAY_OUT = "use segment_tiled, which runs felzenszwalb and mean_shift in tiles, or segment a smaller copy"


class Picture(NamedTuple):
    backend: Backend
    #: ``(channels, *shape)``: a view of the caller's pixels, or their copy on the backend's device.
    pixels: Array
    #: Where the caller's array has its channels.
    channel_axis: int | None
    #: False where the caller left a pixel out.
    mask: Array | None
    #: No pixel is masked, NaN or infinite.
    complete: bool
    #: Black and white.
    data_range: tuple[float, float]
    #: The distance between samples along each axis, with the smallest as 1.
    spacing: tuple[float, ...]
    #: Turns a result into the caller's kind of array.
    give_back: Callable[[Array], Any]
    #: The same for a result in the image's shape, which also gets the caller's dtype.
    restore: Callable[[Array], Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[1:]

    @property
    def channels(self) -> int:
        return self.pixels.shape[0]

    @property
    def box(self) -> Box:
        """The whole image."""
        return tuple(slice(0, length) for length in self.shape)

    @property
    def is_bytes(self) -> bool:
        """Whether the pixels are ``uint8``, and their own working values."""
        return self.pixels.dtype == np.uint8 and self.data_range == (0, 255)

    def strips(self, work_per_pixel: int) -> list[Box]:
        """Divide the image for ``backend.map``. Threads play no part, so sums over the parts repeat."""
        return Tiling.contiguous(self.backend, self.shape, work_per_pixel).boxes

    def present(self, box: Box) -> Array:
        """Return False for each missing pixel of a box."""
        return ranges.present(self.backend, self.pixels[:, *box], None if self.mask is None else self.mask[box])

    def read(self, box: Box, scale: Array | None = None) -> Array:
        """Return a box's working values, on which black to white is 0 to 255: contiguous, with NaN where missing.

        ``scale`` holds black, and its distance from white, for a box whose parts have ranges of their own.
        """
        planes, (low, high) = self.pixels[:, *box].astype(np.float64, order="C"), self.data_range
        if not self.complete:
            planes = self.backend.xp.where(self.present(box), planes, np.nan)
        if scale is None and self.is_bytes:
            return planes  # scaling would change nothing
        black, span = (low, high - low or 1) if scale is None else scale
        planes -= black
        planes *= 255
        planes /= span
        return planes

    def encode(self, values: Array) -> Array:
        """Return finite working values in the image's own units and dtype, rounded and clipped to fit."""
        (low, high), dtype = self.data_range, self.pixels.dtype
        if self.data_range != (0, 255):
            values = values * (high - low) / 255 + low
        if dtype.kind == "b":
            return values >= 0.5
        if dtype.kind == "f":
            most = float(np.finfo(dtype if dtype.itemsize < 8 else np.float64).max)
            return values.clip(-most, most).astype(dtype)
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return self.backend.xp.rint(values.clip(least, math.nextafter(most, 0))).astype(dtype)

    def give_back_pixels(self, planes: Array) -> Any:
        """Turn ``(channels, *shape)`` pixels into an array of the caller's kind, layout and dtype."""
        xp = self.backend.xp
        pixels = planes[0] if self.channel_axis is None else xp.moveaxis(planes, 0, self.channel_axis)
        return self.restore(xp.ascontiguousarray(pixels))


def open_picture(
    image: Any,
    channel_axis: Any,
    mask: Any,
    data_range: Any,
    device: Any,
    bytes_per_pixel: Callable[[int, int], int] = lambda axes, channels: 0,
    spacing: Any = None,
) -> Picture:
    """Apply the conventions that every image function shares.

    ``bytes_per_pixel(axes, channels)`` is the memory that the method keeps for the whole image. An image that is
    already a :class:`Picture` keeps the options that it was opened with.
    """
    if isinstance(image, Picture):
        return reopen(image, bytes_per_pixel, spacing)
    image, channel_axis, masks, spacing = unwrap(image, channel_axis, mask, spacing)
    given = take_array("image", image)
    axis = find_channel_axis(given.array.shape, channel_axis)
    if is_instance(image, "numpy.ma", "MaskedArray") and image.mask.any():
        masks.append(~image.mask if axis is None else ~image.mask.any(axis))
    chosen_range = None if data_range is None else ranges.check_range(data_range)

    backend = select_backend(device, given.gpu)
    shape = spatial_shape(given.array.shape, axis)
    spacing = relative_spacing(spacing, shape)
    with backend.active():
        check_image_room(backend, shape, bytes_per_pixel(len(shape), given.array.size // math.prod(shape)))
        pixels = backend.adopt(given.array)
        pixels = pixels[None] if axis is None else backend.xp.moveaxis(pixels, axis, 0)
        mask = combine_masks(backend, masks, shape)
        found = survey_pixels(backend, pixels, mask)
    low, high = chosen_range or ranges.default_range(pixels.dtype, found)
    ranges.check_overflow(found, low, high)
    return Picture(
        backend, pixels, axis, mask, found.complete, (low, high), spacing, given.give_back, _restorer(image, given)
    )


def reopen(picture: Picture, bytes_per_pixel: Callable[[int, int], int], spacing: Any) -> Picture:
    """Make an open picture ready for a method: check its need for memory, and take its ``spacing`` if it has one."""
    check_image_room(picture.backend, picture.shape, bytes_per_pixel(len(picture.shape), picture.channels))
    return picture if spacing is None else picture._replace(spacing=relative_spacing(spacing, picture.shape))


def _restorer(image: Any, given: Given) -> Callable[[Array], Any]:
    """The working copy's dtype differs for bfloat16 tensors, and on a GPU for big-endian and long numbers."""

    def restore(pixels: Array) -> Any:
        result = given.give_back(pixels)
        if is_instance(image, "torch", "Tensor"):
            return result.to(image.dtype)
        result = result.astype(given.array.dtype, copy=False)
        return (
            np.ma.masked_array(result, image.mask.copy()) if is_instance(image, "numpy.ma", "MaskedArray") else result
        )

    return restore


def check_image_room(backend: Backend, shape: tuple[int, ...], bytes_per_pixel: int) -> None:
    """Refuse an image that is too large to work on whole."""
    pixels = math.prod(shape)
    check_room(backend, pixels * bytes_per_pixel, f"an image of shape {shape}", _WAY_OUT)
    if pixels > MOST_PIXELS:
        raise ValueError(f"image has shape {shape}, past the limit of {MOST_PIXELS:,} pixels; {_WAY_OUT}")


def combine_masks(backend: Backend, masks: list[Any], shape: tuple[int, ...]) -> Array | None:
    """Return False wherever any of the masks is, or None if there are none."""
    combined = None
    for mask in masks:
        array = take_array("mask", mask).array
        check_spatial("mask", array, shape)
        array = backend.adopt(array).astype(bool, copy=False)
        combined = array if combined is None else combined & array
    return combined


def survey_pixels(backend: Backend, pixels: Array, mask: Array | None) -> ranges.Survey:
    if pixels.dtype in (np.uint8, np.bool_):  # their type says all that is needed
        return ranges.Survey(0, 255, complete=mask is None)
    shape = pixels.shape[1:]
    boxes = Tiling.even(shape, backend.tile_pixels(math.prod(shape), 4 * pixels.itemsize * len(pixels))).boxes
    return ranges.combine(
        backend.map(lambda box: ranges.survey(backend, pixels[:, *box], None if mask is None else mask[box]), boxes)
    )
