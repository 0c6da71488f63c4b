"""What is known only after looking at every pixel: which are missing, and the extremes of the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.boxes import Box


class Survey(NamedTuple):
    """The pixels that are present, of which there is at least one."""

    #: For each channel, ``float64``.
    least: np.ndarray
    most: np.ndarray
    #: The smallest box that holds them all.
    box: Box


def present(backend: Backend, values: Array, mask: Array | None) -> Array:
    """Return False for each pixel of ``(channels, *shape)`` values that is masked, or not finite in some channel."""
    xp = backend.xp
    if values.dtype.kind != "f":
        return xp.ones(values.shape[1:], bool) if mask is None else mask.copy()
    finite = xp.isfinite(values, out=xp.empty(values.shape, bool)).all(axis=0)  # plane by plane, which is faster
    return finite if mask is None else finite & mask


def survey_box(backend: Backend, values: Array, kept: Array | None, box: Box) -> Survey | None:
    """Survey the ``(channels, *shape)`` values of a box, or those that are ``kept``. Returns None if none is."""
    if kept is not None:
        axes = range(kept.ndim)
        lines = [np.flatnonzero(CPU.adopt(kept.any(axis=tuple(set(axes) - {axis})))) for axis in axes]  # host syncs
        if not len(lines[0]):
            return None
        starts = [side.start for side in box]
        box = tuple(slice(at + int(line[0]), at + int(line[-1]) + 1) for at, line in zip(starts, lines, strict=True))
    planes = values if kept is None else (plane[kept] for plane in values)
    ends = backend.xp.stack([backend.xp.stack([plane.min(), plane.max()]) for plane in planes], axis=1)
    least, most = CPU.adopt(ends).astype(np.float64)  # host sync: two numbers a channel
    return Survey(least, most, box)


def combine(parts: Sequence[Survey | None]) -> Survey | None:
    if not (found := [part for part in parts if part]):
        return None
    least, most, boxes = zip(*found, strict=True)
    box = tuple(slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in zip(*boxes, strict=True))
    return Survey(np.min(least, axis=0), np.max(most, axis=0), box)
