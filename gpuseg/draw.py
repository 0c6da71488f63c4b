"""Pictures of a segmentation. Every label is a region, 0 included; only the image's missing pixels are left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.backend import Array
from gpuseg.boxes import Box, box_shape, grow, within
from gpuseg.inputs import DataRange, Picture, open_picture
from gpuseg.inputs.default_range import sample_of
from gpuseg.inputs.fitting import shown_range
from gpuseg.inputs.picture import take_map, varying_channels
from gpuseg.inputs.ranges import LARGEST_VALUE, black_and_span
from gpuseg.stages.regions.borders import region_sums, small_numbers

__all__ = ["boundaries", "mean_color"]

_YELLOW = (255, 255, 0)
_LARGEST_STEPS = 2**31 - 1


def boundaries(
    image: Any,
    labels: Any,
    color: float | Sequence[float] | None = None,
    *,
    as_rgb8: bool = False,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    data_range: DataRange = None,
    device: str = "auto",
) -> Any:
    """Draw a line, one pixel wide, wherever the labels change.

    Parameters
    ----------
    image : array
        Anything that the methods take. It is not modified.
    labels : array of int
        In the image's spatial shape.
    color : float or sequence of float, optional
        One value, or one for each channel of the result, with black to white as 0 to 255.
        The default is yellow for three channels, and otherwise white.
    as_rgb8 : bool
        Return ``uint8`` RGB with channels last, for viewing: the first three channels, or else the first as grey.
        If the data range was fitted, each channel is stretched as a viewer would.
    channel_axis, mask, data_range, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    array
        In the image's shape, dtype, range and kind, unless ``as_rgb8``.

    Examples
    --------
    >>> boundaries(np.full((1, 4), 9, np.uint8), [[0, 0, 1, 1]])
    array([[  9, 255,   9,   9]], dtype=uint8)
    """
    picture = open_picture(image, channel_axis, mask, data_range, device, lambda axes, channels: 16 * channels)
    backend, channels = picture.backend, 3 if as_rgb8 else picture.channels
    ink = np.asarray((_YELLOW if channels == 3 else 255) if color is None else color).reshape(-1)
    if ink.dtype.kind not in "buif" or len(ink) not in (1, channels) or not np.isfinite(ink).all():
        example = "(255, 0, 0) for red" if channels == 3 else "255 for white, or pass as_rgb8=True and (255, 0, 0)"
        count = "one number" if channels == 1 else f"1 or {channels} numbers"
        raise ValueError(f"color={color!r} does not suit the picture; give {count} from 0 to 255, such as {example}")
    with backend.active():
        labels, ink = _take_labels(picture, labels), ink.astype(np.float64)
        picture = _for_viewing(picture) if as_rgb8 else picture
        ink = backend.adopt(np.resize(ink, channels))
        ink, canvas = _bytes(picture, ink) if as_rgb8 else picture.encode(ink), _Canvas(picture, as_rgb8)

        def paint(box: Box) -> None:
            canvas.copy(box)
            line = _on_line(picture, labels, box)
            for plane, shade in zip(canvas.planes[:, *box], ink, strict=True):
                backend.xp.copyto(plane, shade, where=line)

        backend.map(paint, picture.strips(2 + picture.channels))
        return canvas.result()


def mean_color(
    image: Any,
    labels: Any,
    *,
    as_rgb8: bool = False,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    data_range: DataRange = None,
    device: str = "auto",
) -> Any:
    """Paint each region in its mean colour. Missing pixels count in no mean, and keep their values.

    The parameters and the result are as for :func:`boundaries`.

    Examples
    --------
    >>> mean_color(np.array([[10, 20, 90, 94]], np.uint8), [[0, 0, 1, 1]])
    array([[15, 15, 92, 92]], dtype=uint8)
    """
    picture = open_picture(image, channel_axis, mask, data_range, device, lambda axes, channels: 24 * channels + 16)
    backend, xp = picture.backend, picture.backend.xp
    with backend.active():
        picture = _for_viewing(picture) if as_rgb8 else picture
        region, regions = small_numbers(backend, _take_labels(picture, labels))
        means, canvas = _means(picture, region, regions), _Canvas(picture, as_rgb8)
        shades = xp.ascontiguousarray((_rgb8(picture, means) if as_rgb8 else picture.encode(means)).T)

        def paint(box: Box) -> None:
            canvas.pixels[box] = shades.take(region[box], axis=0)
            if not picture.complete:
                missing = ~picture.present(box)
                for channel, plane in enumerate(canvas.planes[:, *box]):
                    xp.copyto(plane, np.uint8(0) if as_rgb8 else picture.pixels[channel][box], where=missing)

        backend.map(paint, picture.strips(2 + picture.channels))
        return canvas.result()


def _for_viewing(picture: Picture) -> Picture:
    """Return the channels that are shown. A fitted range leaves room for highlights, so it is narrowed."""
    if picture.channels in (1, 3):
        shown = list(range(picture.channels))
    else:
        varying = varying_channels(picture)
        shown = varying[:3] if len(varying) >= 3 else varying[:1] if picture.channels == 2 else [0, 1, 2]
    picture = picture.only(shown)
    return picture._replace(data_range=shown_range(sample_of(picture))) if picture.fitted else picture


class _Canvas:
    """A drawing with its channels last: in the image's own dtype, or else ``uint8`` RGB."""

    def __init__(self, picture: Picture, as_rgb8: bool) -> None:
        xp, self._picture, self._as_rgb8 = picture.backend.xp, picture, as_rgb8
        channels, dtype = (3, np.uint8) if as_rgb8 else (picture.channels, picture.pixels.dtype)
        self.pixels = xp.empty((*picture.shape, channels), dtype)
        self.planes = xp.moveaxis(self.pixels, -1, 0)

    def copy(self, box: Box) -> None:
        """Copy a box of the image."""
        picture = self._picture
        if self._as_rgb8 and not (picture.is_bytes and picture.complete and picture.channels == 3):
            self.planes[:, *box] = _rgb8(picture, picture.read(box))
        else:
            self.planes[:, *box] = picture.pixels[:, *box]

    def result(self) -> Any:
        picture = self._picture
        return picture.give_back(self.pixels) if self._as_rgb8 else picture.give_back_pixels(self.planes)


def _on_line(picture: Picture, labels: Array, box: Box) -> Array:
    """Return True for each pixel of a box whose label differs from the next one's along some axis."""
    wider = grow(box, 1, picture.shape)
    labels, line = labels[wider], picture.backend.xp.zeros(box_shape(wider), bool)
    for axis in range(labels.ndim):
        before, after = ((slice(None),) * axis + (side,) for side in (slice(-1), slice(1, None)))
        line[before] |= labels[before] != labels[after]
    return line[within(box, wider)]


def _means(picture: Picture, region: Array, regions: int) -> Array:
    """Return each region's mean working values, as ``(channels, regions + 1)``."""
    backend, xp = picture.backend, picture.backend.xp
    counted = region if picture.complete else xp.where(picture.present(picture.box), region, np.int32(regions))
    black, span = backend.adopt(black_and_span(picture.data_range, picture.channels))[..., None]
    if picture.dtype.kind in "biu" and picture.dtype.itemsize <= 2:
        fixed, origin, units = xp.empty(picture.pixels.shape, np.int32), 0.0, 1.0
        backend.map(lambda box: xp.copyto(fixed[:, *box], picture.pixels[:, *box]), picture.strips(picture.channels))
    else:
        (fixed, units), origin = _in_fixed_point(picture, counted, regions + 1, black, span), black
    sums = region_sums(backend, counted, regions + 1, fixed)
    means = (sums[:, :-1] / xp.maximum(sums[:, -1:], 1)).T * units
    return means if picture.is_bytes else (means + (origin - black)) * 255 / span


def _in_fixed_point(picture: Picture, region: Array, regions: int, black: Array, span: Array) -> tuple[Array, Array]:
    """Return the distances from black as ``int32``, whose sums are the same in any order, and each region's units.

    They have 30 bits, which is finer than ``float32``. Only a region with an outlier or a fill gets coarser units.
    """
    backend, xp, boxes = picture.backend, picture.backend.xp, picture.strips(2 + picture.channels)
    unit, per_channel = xp.ldexp(1.0, xp.maximum(xp.frexp(span)[1] - 30, -1074)), (-1,) + (1,) * len(picture.shape)
    unit = unit if picture.dtype.kind == "f" else xp.minimum(unit, 1.0)
    fixed, peaks = xp.empty(picture.pixels.shape, np.int32), xp.ones(regions)

    def steps_in(box: Box) -> Array:
        values = picture.pixels[:, *box].astype(np.float64, order="C")
        with np.errstate(over="ignore"):
            values -= black.reshape(per_channel)
            values /= unit.reshape(per_channel)
        values = values if picture.complete else xp.where(picture.present(box), values, 0.0)
        return values.clip(-LARGEST_VALUE, LARGEST_VALUE, out=values)

    def fill(box: Box) -> tuple[Array, Array]:
        steps = steps_in(box)
        size = abs(steps).max(axis=0).ravel()
        far = backend.flatnonzero(size > _LARGEST_STEPS)  # host sync: one count
        fixed[:, *box] = xp.rint(steps.clip(-_LARGEST_STEPS, _LARGEST_STEPS, out=steps), out=steps)
        return region[box].ravel().take(far), size.take(far)

    def refill(box: Box) -> None:
        fixed[:, *box] = xp.rint(steps_in(box) / coarser.take(region[box]))

    outliers = [found for found in backend.map(fill, boxes) if len(found[0])]
    for owners, sizes in outliers:
        xp.maximum.at(peaks, owners, sizes)
    coarser = xp.ldexp(1.0, xp.maximum(xp.frexp(peaks)[1] - 30, 0))
    backend.map(refill, boxes if outliers else [])
    return fixed, unit * coarser


def _take_labels(picture: Picture, labels: Any) -> Array:
    array = take_map("labels", labels, picture.shape, picture.dims)
    if array.dtype.kind == "f":
        raise TypeError(f"labels have dtype {array.dtype}; give integers")
    return picture.backend.adopt(array)


def _bytes(picture: Picture, values: Array) -> Array:
    xp = picture.backend.xp
    return xp.rint(xp.fmax(values, 0).clip(0, 255)).astype(np.uint8)  # fmax turns NaN black


def _rgb8(picture: Picture, values: Array) -> Array:
    if len(values) >= 3:
        return _bytes(picture, values[:3])
    return picture.backend.xp.repeat(_bytes(picture, values[:1]), 3, axis=0)
