"""An image with its axes, value range and missing pixels worked out."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.room import check_room
from gpuseg.boxes import Box, Tiling
from gpuseg.inputs import ranges
from gpuseg.inputs.arrays import Given, is_instance, take_array
from gpuseg.inputs.axes import check_spatial, find_channel_axis, relative_spacing, spatial_shape
from gpuseg.inputs.default_range import choose_range
from gpuseg.inputs.files import unwrap
from gpuseg.inputs.labelled import Labelled, in_order
from gpuseg.inputs.sampling import Lattice, Sample, sample_patches
from gpuseg.inputs.survey import Survey, combine, present, survey_box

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
    data_range: ranges.Range
    #: The distance between samples along each axis, with the smallest as 1.
    spacing: tuple[float, ...]
    #: Turns a result into the caller's kind of array.
    give_back: Callable[[Array], Any]
    #: The same for a result in the image's shape, which also gets the caller's dtype.
    restore: Callable[[Array], Any]
    #: The data range was fitted to the values.
    fitted: bool = False
    #: Some working values would be too large to compare, as a fill of -1.8e308 is. They saturate.
    saturates: bool = False
    #: The names of the spatial axes, if the image is a ``DataArray``.
    dims: tuple[Any, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[1:]

    @property
    def channels(self) -> int:
        return self.pixels.shape[0]

    @property
    def dtype(self) -> np.dtype:
        return self.pixels.dtype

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
        return present(self.backend, self.pixels[:, *box], None if self.mask is None else self.mask[box])

    def sample(self, lattice: Lattice) -> Sample:
        return sample_patches(self.backend, self.pixels, self.mask, self.complete, lattice)

    def survey(self) -> Survey | None:
        """Look at every pixel. Returns None if none is present."""

        def look(box: Box) -> Survey | None:
            kept = None if self.complete else self.present(box)
            return survey_box(self.backend, self.pixels[:, *box], kept, box)

        return combine(self.backend.map(look, self.strips(self.channels)))

    def only(self, channels: Sequence[int]) -> "Picture":
        """Return the picture of some of the channels, in rising order. The same pixels are missing."""
        if len(channels) == self.channels:
            return self
        chosen, (low, high) = list(channels), self.data_range
        if chosen[-1] - chosen[0] < len(chosen):
            pixels = self.pixels[chosen[0] : chosen[-1] + 1]
        else:
            pixels = self.backend.xp.stack([self.pixels[channel] for channel in chosen])
        data_range = ranges.as_range(np.take(low, chosen), np.take(high, chosen)) if np.ndim(low) else (low, high)
        mask = None if self.complete else self.present(self.box)
        return self._replace(pixels=pixels, mask=mask, data_range=data_range)

    def scale(self, axes: int) -> Any:
        """Return black, and its distance from white, for values with the channels and then this many axes."""
        low, high = self.data_range
        if isinstance(low, tuple) or isinstance(high, tuple):
            ends = ranges.black_and_span(self.data_range, self.channels)
            return self.backend.adopt(ends.reshape(2, -1, *(1,) * axes))
        return low, high - low

    def read(self, box: Box, scale: Array | None = None) -> Array:
        """Return a box's working values, on which black to white is 0 to 255: contiguous, with NaN where missing.

        ``scale`` holds black, and its distance from white, for a box whose parts have ranges of their own.
        """
        xp, planes = self.backend.xp, self.pixels[:, *box].astype(np.float64, order="C")
        if not self.complete:
            planes = xp.where(self.present(box), planes, np.nan)
        if scale is None and self.is_bytes:
            return planes  # scaling would change nothing
        black, span = self.scale(len(box)) if scale is None else scale
        with np.errstate(over="ignore"):
            planes -= black
            planes *= 255
            planes /= span
        return planes.clip(-ranges.LARGEST_VALUE, ranges.LARGEST_VALUE) if self.saturates else planes

    def encode(self, values: Array) -> Array:
        """Return finite ``(channels, ...)`` working values in the image's own units and dtype, rounded to fit."""
        dtype = self.pixels.dtype
        if self.data_range != (0, 255):
            black, span = self.scale(values.ndim - 1)
            values = values * span / 255 + black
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
    frame = image.frame if isinstance(image, Labelled) else None
    if frame:
        image, present = image.load()
        masks += [] if present is None or present.all() else [present]
    given = take_array("image", image)
    axis = find_channel_axis(given.array.shape, channel_axis)
    if is_instance(image, "numpy.ma", "MaskedArray") and image.mask.any():
        masks.append(~image.mask if axis is None else ~image.mask.any(axis))
    wish = ranges.check_range(data_range)

    backend = select_backend(device, given.gpu)
    shape = spatial_shape(given.array.shape, axis)
    spacing = relative_spacing(spacing, shape)
    with backend.active():
        check_image_room(backend, shape, bytes_per_pixel(len(shape), given.array.size // math.prod(shape)))
        pixels = backend.adopt(given.array)
        pixels = pixels[None] if axis is None else backend.xp.moveaxis(pixels, axis, 0)
        mask = combine_masks(backend, masks, shape)
        finite, largest = _magnitude(backend, pixels)
        complete = finite and mask is None
        picture = Picture(
            backend, pixels, axis, mask, complete, (0, 255), spacing, given.give_back, _restorer(image, given)
        )
        chosen, fitted = choose_range(picture, wish)
        is_whole = complete or not frame or bool(picture.present(picture.box).all())
    if frame:
        picture = picture._replace(
            give_back=partial(_framed, partial(frame.around, is_complete=is_whole), given.give_back),
            restore=partial(_framed, frame.around_pixels, picture.restore),
            dims=tuple(frame.spatial),
        )
    saturates = not largest * 255 <= ranges.LARGEST_VALUE / 2 * float(np.min(np.subtract(chosen[1], chosen[0])))
    return picture._replace(data_range=chosen, fitted=fitted, saturates=saturates)


def _framed(frame: Callable[[Any], Any], give_back: Callable[[Array], Any], result: Array) -> Any:
    return frame(give_back(result))


def without_constant_channels(picture: Picture) -> Picture:
    return picture.only(varying_channels(picture))


def varying_channels(picture: Picture) -> list[int]:
    """Return the channels that are not constant, or all of them if every one is. A few pixels mostly settle it."""
    found = None if picture.channels == 1 or vary_plainly(picture) else picture.survey()
    return channels_that_vary(found, picture.channels)


def channels_that_vary(found: Survey | None, channels: int) -> list[int]:
    return (np.flatnonzero(found.least < found.most).tolist() if found else []) or list(range(channels))


def vary_plainly(picture: Picture, stacked: bool = False) -> bool:
    """Return whether a few pixels show that no channel is constant, in any image if the first axis is ``stacked``."""
    few = tuple(slice(length // 16, length, length // 8 + 1) for length in picture.shape)
    images = picture.shape[0] if stacked else 1
    values = picture.read((slice(None), *few[1:]) if stacked else few).reshape(picture.channels, images, -1)
    return bool((abs(values[..., 1:] - values[..., :-1]) > 0).any(axis=2).all())  # host sync: one flag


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


def take_map(name: str, given: Any, shape: tuple[int, ...], dims: Sequence[Any] = ()) -> Array:
    """Return an argument that has a value for each pixel, where it is. A ``DataArray``'s axes go by their names."""
    array = take_array(name, in_order(given, dims)).array
    check_spatial(name, array, shape)
    return array


def combine_masks(backend: Backend, masks: list[Any], shape: tuple[int, ...]) -> Array | None:
    """Return False wherever any of the masks is, or None if there are none."""
    combined = None
    for mask in masks:
        array = backend.adopt(take_map("mask", mask, shape)).astype(bool, copy=False)
        combined = array if combined is None else combined & array
    return combined


def _magnitude(backend: Backend, pixels: Array) -> tuple[bool, float]:
    """Return whether all values are finite, and a bound on the size of those that are."""
    if pixels.dtype.kind != "f":
        return True, 2.0 ** (8 * pixels.itemsize)
    shape = pixels.shape[1:]
    boxes = Tiling.even(shape, backend.tile_pixels(math.prod(shape), 4 * pixels.itemsize * len(pixels))).boxes
    ends = np.abs(backend.map(lambda box: (float(pixels[:, *box].min()), float(pixels[:, *box].max())), boxes))
    if np.isfinite(ends).all():  # each of those numbers was a host sync
        return True, float(ends.max())
    return False, float(np.finfo(pixels.dtype if pixels.itemsize < 8 else np.float64).max)
