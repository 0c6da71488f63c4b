"""Gaussian smoothing that equals SciPy's to the last bit, and ignores missing pixels."""

import math
from typing import TypeAlias

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.boxes import Box, box_shape

#: What :func:`gaussian_taps` gives, on the device: one array for all axes, or one for each.
Taps: TypeAlias = "Array | tuple[Array, ...]"


def gaussian_taps(sigma: float) -> np.ndarray:
    """Return the weights at distances 0, 1, ... up to four sigma. They are made on the host, for every device."""
    radius = int(4 * sigma + 0.5)
    if not radius:
        return np.ones(1)
    curve = np.exp(-0.5 / (sigma * sigma) * np.arange(-radius, radius + 1) ** 2)
    return (curve / curve.sum())[radius:]


def blur(backend: Backend, planes: Array, taps: Taps, keep: Box) -> Array:
    """Filter ``(channels, *shape)`` planes along the last axes, one for each side of ``keep``, and return that box."""
    sides = zip(keep, box_shape(keep), _for_each_axis(taps, keep), strict=True)
    for axis, (side, kept, along) in enumerate(sides, start=planes.ndim - len(keep)):
        before, length, after = planes.shape[:axis], planes.shape[axis], planes.shape[axis + 1 :]
        out = backend.xp.empty((*before, kept, *after), np.float64)
        radius = len(along) - 1
        backend.launch("blur_axis", out.size, planes, length, math.prod(after), side.start, kept, along, radius, out)
        planes = out
    return planes


def blur_present(backend: Backend, planes: Array, taps: Taps, keep: Box) -> Array:
    """Like :func:`blur`, for planes in which missing pixels are NaN. They stay NaN, and tint no neighbour."""
    xp = backend.xp
    missing = xp.isnan(planes[0])
    if max(map(len, _for_each_axis(taps, keep))) == 1 or not missing.any():  # host sync: one flag
        return blur(backend, planes, taps, keep)
    blurred = blur(backend, xp.where(missing, 0.0, planes), taps, keep)
    lost, found = blur(backend, xp.stack([missing, ~missing]).astype(np.float64), taps, keep)
    blurred /= xp.where(missing[..., *keep], np.nan, xp.where(lost > 0, found, 1.0))
    return blurred


def _for_each_axis(taps: Taps, keep: Box) -> tuple[Array, ...]:
    return taps if isinstance(taps, tuple) else (taps,) * len(keep)
