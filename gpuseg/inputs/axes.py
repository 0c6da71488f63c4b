"""Which axis of an image holds its channels."""

from typing import Any

from gpuseg.checks import whole_number

MOST_COLOURS = 4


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
    if len(shape) in (3, 4):
        raise ValueError(
            f"image has shape {shape}, which could be several things; pass channel_axis=-1 if its last axis holds "
            "bands, channel_axis=None if it is a volume, or use segment_batch for a stack of images"
        )
    raise ValueError(f"image has shape {shape}; give (rows, columns) or (rows, columns, channels)")
