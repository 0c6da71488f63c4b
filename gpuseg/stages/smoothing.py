"""Gaussian smoothing that equals SciPy's to the last bit, and ignores missing pixels."""

import math

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.tiles import Box, box_shape


def gaussian_taps(sigma: float) -> np.ndarray:
    """Return the weights at distances 0, 1, ... up to four sigma. They are made on the host, for every device."""
    radius = int(4 * sigma + 0.5)
    if not radius:
        return np.ones(1)
    curve = np.exp(-0.5 / (sigma * sigma) * np.arange(-radius, radius + 1) ** 2)
    return (curve / curve.sum())[radius:]


def blur(backend: Backend, planes: Array, taps: Array, keep: Box) -> Array:
    """Filter ``(channels, *shape)`` planes along the last axes, one for each side of ``keep``, and return that box."""
    for axis, (side, kept) in enumerate(zip(keep, box_shape(keep), strict=True), start=planes.ndim - len(keep)):
        before, length, after = planes.shape[:axis], planes.shape[axis], planes.shape[axis + 1 :]
        out = backend.xp.empty((*before, kept, *after), np.float64)
        radius = len(taps) - 1
        backend.launch("blur_axis", out.size, planes, length, math.prod(after), side.start, kept, taps, radius, out)
        planes = out
    return planes


def blur_present(backend: Backend, planes: Array, taps: Array, keep: Box) -> Array:
    """Like :func:`blur`, for planes in which missing pixels are NaN. They stay NaN, and tint no neighbour."""
    xp = backend.xp
    missing = xp.isnan(planes[0])
    if len(taps) == 1 or not missing.any():  # host sync: one flag
        return blur(backend, planes, taps, keep)
    blurred = blur(backend, xp.where(missing, 0.0, planes), taps, keep)
    lost, found = blur(backend, xp.stack([missing, ~missing]).astype(np.float64), taps, keep)
    blurred /= xp.where(missing[..., *keep], np.nan, xp.where(lost > 0, found, 1.0))
    return blurred
