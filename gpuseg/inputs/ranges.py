"""What is black and what is white in an image."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.checks import number

#: ``(low, high)``, ``high`` alone, or None to choose from the image.
DataRange: TypeAlias = float | Sequence[float] | None

LARGEST_VALUE = 1e150  # its square, and sums of many such, are finite


class Survey(NamedTuple):
    """The values of the pixels that are present."""

    least: float = math.inf
    most: float = -math.inf
    #: All are whole numbers from 0 to 255.
    bytes: bool = True
    #: No pixel is missing.
    complete: bool = True


def present(backend: Backend, values: Array, mask: Array | None) -> Array:
    """Return False for each pixel of ``(channels, *shape)`` values that is masked, or not finite in some channel."""
    xp = backend.xp
    if values.dtype.kind != "f":
        return xp.ones(values.shape[1:], bool) if mask is None else mask.copy()
    finite = xp.isfinite(values, out=xp.empty(values.shape, bool)).all(axis=0)  # plane by plane, which is faster
    return finite if mask is None else finite & mask


def survey(backend: Backend, values: Array, mask: Array | None) -> Survey:
    """Look over ``(channels, *shape)`` values. Each number that it returns is a host sync."""
    complete = mask is None
    least, most = float(values.min()), float(values.max())
    if not (complete and math.isfinite(least) and math.isfinite(most)):
        values, complete = values[:, present(backend, values, mask)], False
        if not values.size:
            return Survey(complete=False)
        least, most = float(values.min()), float(values.max())
    whole = least >= 0 and most <= 255 and (values.dtype.kind != "f" or _are_whole(backend, values))
    return Survey(least, most, whole, complete)


def _are_whole(backend: Backend, values: Array) -> bool:
    """A few of the values mostly show that they are not."""
    some = values[tuple(slice(None, None, length // 8 + 1) for length in values.shape)]
    return all(bool((backend.xp.rint(part) == part).all()) for part in (some, values))


def combine(parts: Sequence[Survey]) -> Survey:
    least, most, whole, complete = zip(*parts, strict=True)
    return Survey(min(least), max(most), all(whole), all(complete))


def check_range(data_range: Any) -> tuple[float, float]:
    ends = data_range if np.ndim(data_range) else (0, data_range)
    if len(ends) == 2:
        low, high = (number("data_range", end, least=-LARGEST_VALUE, most=LARGEST_VALUE) for end in ends)
        if low < high:
            return low, high
    raise ValueError(f"data_range={data_range!r} is not a range; give (low, high) with low < high, or a high above 0")


def default_range(dtype: np.dtype, found: Survey) -> tuple[float, float]:
    if dtype == np.uint8:
        return 0.0, 255.0
    if dtype == np.bool_ or (found.least >= -0.5 and 0.02 <= found.most <= 1.5):
        return 0.0, 1.0
    return (0.0, 255.0) if found.bytes else (found.least, found.most)


def check_overflow(found: Survey, low: float, high: float) -> None:
    """Refuse values whose colour distances would not be finite."""
    for value in (found.least, found.most):
        if math.isfinite(value) and not abs(value - low) * 255 / (high - low or 1) <= LARGEST_VALUE:
            raise ValueError(
                f"image holds values from {found.least:g} to {found.most:g}, too far apart to compare; "
                "if one marks missing data, leave it out with mask"
            )
