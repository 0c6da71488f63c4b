"""Blurring, shrinking and enlarging ``(channels, *shape) float32`` planes, to the same bits on every device."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend


class Band(NamedTuple):
    """A banded matrix, on the host: position ``j`` is the sum of ``weights[t, j] * source[first[j] + t]``."""

    first: np.ndarray
    weights: np.ndarray

    def part(self, side: slice) -> tuple["Band", slice]:
        """Return the band that makes some of the positions, and the stretch of the source that it reads."""
        first = self.first[side]
        read = slice(int(first[0]), int(first[-1]) + len(self.weights))
        return Band(first - first[0], np.ascontiguousarray(self.weights[:, side])), read


def _windows(start: np.ndarray, taps: int, length: int) -> np.ndarray:
    """Return ``(taps, positions)`` places in the source, moved inside it where they would stick out."""
    taps = min(taps, length)
    return start.astype(np.int32).clip(0, length - taps) + np.arange(taps, dtype=np.int32)[:, None]


def _band(places: np.ndarray, weights: np.ndarray) -> Band:
    return Band(places[0].copy(), (weights / weights.sum(axis=0)).astype(np.float32))


@lru_cache(maxsize=64)
def _gaussian(length: int, sigma: float) -> Band:
    radius, centre = round(2.5 * sigma + 0.01), np.arange(length)
    places = _windows(centre - radius, 2 * radius + 1, length)
    distance = abs(places - centre)
    return _band(places, np.exp(-0.5 * (distance / sigma) ** 2) * (distance <= radius))


@lru_cache(maxsize=64)
def by_area(length: int, shorter: int) -> Band:
    """Return the band that averages the source over each of ``shorter`` equal cells."""
    cuts = np.arange(shorter + 1) * length / shorter
    places = _windows(cuts[:-1], int((np.ceil(cuts[1:]) - np.floor(cuts[:-1])).max()), length)
    return _band(places, (np.minimum(places + 1, cuts[1:]) - np.maximum(places, cuts[:-1])).clip(0))


@lru_cache(maxsize=64)
def _linear(length: int, longer: int) -> Band:
    centre = ((np.arange(longer) + 0.5) * length / longer - 0.5).clip(0, length - 1)
    places = _windows(centre, 2, length)
    return _band(places, (1 - abs(places - centre)).clip(0))


@lru_cache(maxsize=64)
def _pairs(length: int, start: int, stop: int) -> Band:
    """Return the band that averages each two places from ``start`` to ``stop``. An odd last one stands alone."""
    firsts = np.arange(start, stop, 2)
    places = _windows(firsts, 2, length)
    return _band(places, ((places >= firsts) & (places < stop)) * 1.0)


def resample_axis(backend: Backend, planes: Array, axis: int, band: Band) -> Array:
    """Apply a band along an axis of C-contiguous planes."""
    before, length, after = planes.shape[:axis], planes.shape[axis], planes.shape[axis + 1 :]
    (taps, kept), first, weights = band.weights.shape, backend.adopt(band.first), backend.adopt(band.weights)
    out = backend.xp.empty((*before, kept, *after), np.float32)
    backend.launch("resample_axis", out.size, planes, length, math.prod(after), kept, first, weights, taps, out)
    return out


def soften(backend: Backend, planes: Array, sigma: float) -> Array:
    """Blur by a Gaussian that ends at 2.5 sigma, and at the border."""
    for axis, length in enumerate(planes.shape[1:], start=1):
        planes = resample_axis(backend, planes, axis, _gaussian(length, sigma))
    return planes


def shrink(backend: Backend, planes: Array, shape: Sequence[int]) -> Array:
    """Average planes over the cells of a coarser grid."""
    for axis, shorter in enumerate(shape, start=1):
        if shorter != planes.shape[axis]:
            planes = resample_axis(backend, planes, axis, by_area(planes.shape[axis], shorter))
    return planes


def enlarge(backend: Backend, planes: Array, shape: Sequence[int]) -> Array:
    """Interpolate planes linearly onto a finer grid."""
    for axis in range(len(shape), 0, -1):  # the last axis costs most, so it goes while the planes are small
        if shape[axis - 1] != planes.shape[axis]:
            planes = resample_axis(backend, planes, axis, _linear(planes.shape[axis], shape[axis - 1]))
    return planes


def halve(backend: Backend, planes: Array, box: Sequence[slice], axes: Sequence[int]) -> Array:
    """Return a box of C-contiguous planes, with each two cells averaged along these axes."""
    for axis in axes:
        planes = resample_axis(
            backend, planes, axis + 1, _pairs(planes.shape[axis + 1], box[axis].start, box[axis].stop)
        )
    return planes[:, *(slice(None) if axis in axes else side for axis, side in enumerate(box))]


def halved(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple((length + 1) // 2 for length in shape)


def nearest(length: int, other: int) -> np.ndarray:
    """Return, for each of ``length`` cells along an axis, the one of ``other`` cells that holds its centre."""
    return ((2 * np.arange(length) + 1) * other // (2 * length)).astype(np.int32)
