"""Which axis of an image holds its channels, and how its samples are spaced."""

import math
from typing import Any

import numpy as np

from gpuseg.checks import positive_number, whole_number

MOST_COLOURS = 4
MOST_UNEVEN = 1_000_000


def find_channel_axis(shape: tuple[int, ...], channel_axis: Any) -> int | None:
    """Return the channels' axis, counted from 0, or None for a grey image."""
    axes = len(shape)
    if isinstance(channel_axis, str) and channel_axis == "auto":
        return _guess(shape)
    if not 1 <= axes - (channel_axis is not None) <= 3:
        raise ValueError(
            f"image has shape {shape}, with channel_axis={channel_axis!r}; give 1 to 3 axes besides the channels"
        )
    if channel_axis is None:
        return None
    return whole_number("channel_axis", channel_axis, least=-axes, most=axes - 1) % axes


def _guess(shape: tuple[int, ...]) -> int | None:
    if len(shape) == 2:
        return None
    if len(shape) == 3 and min(shape[0], shape[2]) <= MOST_COLOURS:
        return 2 if shape[2] <= MOST_COLOURS else 0
    if len(shape) == 3:
        first, last = "channel_axis=0 if its first axis holds bands", "channel_axis=-1 if its last axis holds bands"
        likely, other = (first, last) if shape[0] < shape[2] else (last, first)
        raise ValueError(
            f"image has shape {shape}, which could be several things; pass {likely}, {other}, "
            "or channel_axis=None if it is a volume; or use segment_batch for a stack of images"
        )
    if len(shape) == 4:
        axis = min((3, 1, 0), key=lambda axis: shape[axis] > MOST_COLOURS and shape[axis])
        raise ValueError(
            f"image has shape {shape}, which could be several things; use segment_batch for a stack of images, "
            f"or pass channel_axis={-1 if axis == 3 else axis} if it is one volume with {shape[axis]} channels"
        )
    raise ValueError(f"image has shape {shape}; give (rows, columns) or (rows, columns, channels)")


def spatial_shape(shape: tuple[int, ...], channel_axis: int | None) -> tuple[int, ...]:
    """Return a shape without the axis that :func:`find_channel_axis` found."""
    return tuple(int(length) for axis, length in enumerate(shape) if axis != channel_axis)


def check_spatial(name: str, array: Any, shape: tuple[int, ...]) -> None:
    """Refuse an array that does not have one value for each pixel."""
    if tuple(array.shape) != shape:
        raise ValueError(f"{name} has shape {tuple(array.shape)}; give one of the image's spatial shape, {shape}")


def relative_spacing(spacing: Any, shape: tuple[int, ...]) -> tuple[float, ...]:
    """Return the distance between samples along each axis, with the smallest as 1."""
    if spacing is None:
        return (1.0,) * len(shape)
    steps = [positive_number("spacing", step) for step in spacing] if np.ndim(spacing) == 1 else []
    if len(steps) != len(shape) or math.inf in steps or max(steps) > MOST_UNEVEN * min(steps):
        raise ValueError(
            f"spacing={spacing!r} does not suit the spatial shape {shape}; "
            f"give {len(shape)} distances in one unit, none over {MOST_UNEVEN:,} times another"
        )
    return tuple(step / min(steps) for step in steps)
