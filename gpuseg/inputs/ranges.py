"""What a caller may say of black and white, and the forms that a range takes."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from gpuseg.checks import number

#: Black or white: one number for all channels, or one for each.
End: TypeAlias = float | tuple[float, ...]
#: Black and white, as a picture holds them. Both ends have the same form, and white is above black.
Range: TypeAlias = tuple[End, End]
#: ``(low, high)``, ``high`` alone, "fit", "channels", or None to choose from the image.
DataRange: TypeAlias = float | Sequence[float | Sequence[float]] | str | None

FITS = ("fit", "channels")
LARGEST_VALUE = 1e150  # its square, and sums of many such, are finite


def check_range(data_range: Any) -> Range | str | None:
    """Return a caller's numbers as a range, and the name of a way to fit one as it is."""
    if data_range is None or (isinstance(data_range, str) and data_range in FITS):
        return data_range
    if not isinstance(data_range, str):
        ends = [_numbers(end) for end in (data_range if _is_sequence(data_range) else (0, data_range))]
        if len(ends) == 2 and all(ends) and len({len(end) for end in ends} - {1}) <= 1:
            low, high = np.broadcast_arrays(*ends)
            if (low < high).all():
                return as_range(low, high)
    raise ValueError(
        f"data_range={data_range!r} is not a range; give (low, high) with low < high, where each is one number or "
        'one for each channel; or a high above 0, "fit" or "channels"'
    )


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0


def _numbers(end: Any) -> list[float]:
    values = end if _is_sequence(end) else [end]
    return [number("data_range", value, least=-LARGEST_VALUE, most=LARGEST_VALUE) for value in values]


def as_range(low: Any, high: Any) -> Range:
    """Return numbers or arrays as a range. A flat channel is black, and channels that all agree share two numbers."""
    low, high = np.ravel(low).clip(-LARGEST_VALUE, LARGEST_VALUE / 2), np.ravel(high).clip(None, LARGEST_VALUE)
    high = np.where(high > low, high, low + np.maximum(abs(low), 1))
    lows, highs = tuple(low.tolist()), tuple(high.tolist())
    return (lows[0], highs[0]) if len(set(lows)) == len(set(highs)) == 1 else (lows, highs)


def check_channels(data_range: Range, channels: int) -> Range:
    if isinstance(data_range[0], tuple) and len(data_range[0]) != channels:
        raise ValueError(
            f"data_range has {len(data_range[0])} numbers at each end, and image has {channels} channels; "
            "give one number, or one for each channel"
        )
    return data_range


def black_and_span(data_range: Range, channels: int) -> np.ndarray:
    """Return each channel's black, and its distance from white, as ``(2, channels)``."""
    low, high = (np.broadcast_to(end, channels) for end in data_range)
    return np.stack([low, high - low])


def range_text(data_range: Range) -> str:
    """Return a range as the command prints it."""
    pairs = zip(*map(np.atleast_1d, data_range), strict=True)
    return ", ".join(f"{low:g} to {high:g}" for low, high in pairs)
