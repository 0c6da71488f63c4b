"""Pictures of a segmentation. Every label is a region, 0 included; only the image's missing pixels are left out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.backend import Array
from gpuseg.inputs import DataRange, Picture, open_picture
from gpuseg.inputs.arrays import take_array
from gpuseg.stages.regions.borders import region_sums

__all__ = ["boundaries", "mean_color"]

_YELLOW = (255, 255, 0)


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
    ink = np.asarray((_YELLOW if channels == 3 else 255) if color is None else color, np.float64).reshape(-1)
    if len(ink) not in (1, channels) or not np.isfinite(ink).all():
        raise ValueError(f"color={color!r} does not suit the picture; give 1 or {channels} numbers from 0 to 255")
    with backend.active():
        labels = _take_labels(picture, labels)
        on_line = backend.xp.zeros(picture.shape, bool)
        for axis in range(labels.ndim):
            before, after = ((slice(None),) * axis + (side,) for side in (slice(-1), slice(1, None)))
            on_line[before] |= labels[before] != labels[after]
        ink = backend.adopt(ink.reshape(-1, *[1] * labels.ndim))
        if as_rgb8:
            drawn = backend.xp.where(on_line, _bytes(picture, ink), _rgb8(picture, picture.read(picture.box)))
            return picture.give_back(_channels_last(picture, drawn))
        return picture.give_back_pixels(backend.xp.where(on_line, picture.encode(ink), picture.pixels))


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
        region, regions = _number_from_zero(picture, _take_labels(picture, labels))
        values, present = picture.read(picture.box), picture.present(picture.box)
        values[:, ~present] = 0
        # In fixed point, so that the sums are the same in any order. 30 bits is finer than float32.
        unit = 2.0 ** (30 - math.frexp(max(float(abs(values).max()), 255))[1])
        values *= unit
        fixed = xp.rint(values, out=values).astype(np.int32)
        sums = region_sums(backend, xp.where(present, region, regions), regions + 1, fixed)
        means = (sums[:, :-1] / xp.maximum(sums[:, -1:], 1) / unit).T
        if as_rgb8:
            return picture.give_back(_channels_last(picture, _rgb8(picture, means).take(region, axis=1) * present))
        return picture.give_back_pixels(xp.where(present, picture.encode(means).take(region, axis=1), picture.pixels))


def _take_labels(picture: Picture, labels: Any) -> Array:
    array = take_array("labels", labels).array
    if array.dtype.kind == "f":
        raise TypeError(f"labels have dtype {array.dtype}; give integers")
    if array.shape != picture.shape:
        raise ValueError(f"labels have shape {array.shape}; give them in the image's spatial shape, {picture.shape}")
    return picture.backend.adopt(array)


def _number_from_zero(picture: Picture, labels: Array) -> tuple[Array, int]:
    """Return labels as small ``int32`` numbers, and a bound on them."""
    least, most = int(labels.min()), int(labels.max())
    if least >= 0 and most <= labels.size:
        return labels.astype(np.int32, order="C"), most + 1
    distinct, numbers = picture.backend.xp.unique(labels.ravel(), return_inverse=True)
    return numbers.astype(np.int32).reshape(labels.shape), len(distinct)


def _bytes(picture: Picture, values: Array) -> Array:
    xp = picture.backend.xp
    return xp.rint(xp.fmax(values, 0).clip(0, 255)).astype(np.uint8)  # fmax turns NaN black


def _rgb8(picture: Picture, values: Array) -> Array:
    if len(values) >= 3:
        return _bytes(picture, values[:3])
    return picture.backend.xp.repeat(_bytes(picture, values[:1]), 3, axis=0)


def _channels_last(picture: Picture, planes: Array) -> Array:
    return picture.backend.xp.stack(list(planes), axis=-1)
