"""Mean shift: where each pixel comes to rest in the joint space of position and colour."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array
from gpuseg.boxes import Box, Tiling, box_shape
from gpuseg.inputs import Picture
from gpuseg.stages.filters.colour import to_lab

VECTOR = 16  # points that the CPU twin reads and sums at once
LONGEST_STEP = 1 << 34  # samples in one step of a box's pixels; Ctrl-C waits for a GPU to finish a box
ORDINARY_VALUE = 512  # no colour inside the data range is larger
#: A picture with larger colours gets a coarser fixed point, which holds up to this value if the radius allows it.
WIDE_VALUE, WIDE_RADIUS = 1 << 16, 32
LEAST_RADIUS = 4  # in colour, in steps of the fixed point
LONGEST_SPAN, LARGEST_WINDOW = 256, 65_536  # in samples; sums over a window then fit in 32 bits


class Window(NamedTuple):
    """The sphere around a point."""

    spatial_radius: float
    range_radius: float
    #: The distance between samples along z, y and x. An axis that the image lacks is infinitely coarse.
    spacing: tuple[float, ...]

    @property
    def radii(self) -> list[float]:
        return [self.spatial_radius / step for step in self.spacing]

    @property
    def spans(self) -> list[int]:
        """The most samples that it holds along each axis."""
        return [int(2 * radius) + 1 for radius in self.radii]

    @property
    def addends(self) -> int:
        """The most samples that are added up as ``float32``: those that fall to one lane of a vector."""
        return self.spans[0] * self.spans[1] * -(-self.spans[2] // VECTOR)


class Modes(NamedTuple):
    #: ``(*shape, axes + channels) float32``: how far each pixel moved, in samples, and the colour that it reached.
    #: The colour is NaN for a missing pixel. A 1-D image has two axes here.
    points: Array
    axes: int
    #: Colours are working values times this power of two.
    unit: float
    #: ``float32``. Turns the square of each of a point's coordinates into a share of the squared radius.
    weights: np.ndarray
    #: Colours of this size or more, in working values, may have been wrapped round, and mean nothing by themselves.
    wraps_at: float = math.inf


class _Features(NamedTuple):
    """Colours in fixed point, laid out as ``shift_points`` reads them."""

    values: Array
    unit: float
    stride: int
    margin: int
    wraps_at: float


class Excerpt(NamedTuple):
    """What is different about a picture that is cut from a larger image."""

    #: The pixels that move.
    box: Box
    #: The whole image is known to have a colour above ORDINARY_VALUE.
    is_wide: bool
    #: A point stops once it is further from its pixel than this many samples along each axis.
    leash: tuple[float, ...]


def seek_modes(
    picture: Picture, window: Window, in_lab: bool, tol: float, max_iter: int, excerpt: Excerpt | None = None
) -> Modes:
    """Move every pixel until a step is shorter than ``tol`` radii, or ``max_iter`` steps are taken."""
    backend, shape, channels = picture.backend, picture.shape, picture.channels
    moving, is_wide, leash = excerpt or Excerpt(picture.box, False, ())
    axes, boxes = max(len(shape), 2), _boxes(picture, moving, window)
    features = _fixed_point(picture, window, in_lab, is_wide)
    stretch = [step * step if step < math.inf else 0 for step in window.spacing]
    range_squared = min(window.range_radius * features.unit, 1e12) ** 2
    exchange = range_squared / window.spatial_radius**2
    measures = [*window.radii, *stretch, window.spatial_radius**2, exchange, min(tol, 10) ** 2 * range_squared]
    on_device = backend.adopt(np.array(measures + _three(leash, math.inf), np.float32))
    points = backend.xp.empty((*shape, axes + channels), np.float32)

    def shift(box: Box) -> None:
        corner, extent = _three([side.start for side in box], 0), _three(box_shape(box), 1)
        pixels = math.prod(box_shape(box))
        storage = features.stride, features.values.shape[1], features.margin
        layout = backend.adopt(
            np.array([*corner, *extent, *_three(shape, 1), *window.spans, *storage, max_iter], np.int64)
        )
        sizes = axes, channels, window.spans[2], min(window.addends, window.spans[2])
        backend.launch("shift_points", pixels, features.values, *sizes, layout, on_device, points)

    backend.map(shift, boxes)
    weights = [each / window.spatial_radius**2 for each in stretch[-axes:]] + [1 / range_squared] * channels
    points = backend.xp.ascontiguousarray(points[moving])
    return Modes(points, axes, features.unit, np.array(weights, np.float32), features.wraps_at)


def has_wide_colours(picture: Picture, in_lab: bool) -> bool:
    """Return whether a picture has a colour so far outside its range that it gets the coarser fixed point."""
    found = picture.backend.map(lambda box: _colours(picture, box, in_lab)[1], _colour_boxes(picture))
    return max(found) > ORDINARY_VALUE


def _colours(picture: Picture, box: Box, in_lab: bool) -> tuple[Array, float]:
    planes = picture.read(box)
    planes = to_lab(picture.backend, planes) if in_lab else planes
    planes = planes.clip(-1e30, 1e30).astype(np.float32)
    return planes, float(picture.backend.xp.fmax(abs(planes), 0).max())  # host sync: one number


def _colour_boxes(picture: Picture) -> list[Box]:
    tile = picture.backend.tile_pixels(math.prod(picture.shape), 24 * picture.channels)
    return Tiling.even(picture.shape, tile).boxes


def _three(values: Sequence[float], filler: float) -> list[float]:
    return [filler] * (3 - len(values)) + list(values)


def _boxes(picture: Picture, box: Box, window: Window) -> list[Box]:
    """Pixels take very different times, so each thread gets several boxes."""
    pixels = math.prod(box_shape(box))
    tile = picture.backend.tile_pixels(pixels, 1)
    samples = math.prod(window.spans)
    return Tiling.of_box(box, LONGEST_STEP // samples if tile >= pixels else max(tile * 64 // samples, 256)).boxes


def _fixed_point(picture: Picture, window: Window, in_lab: bool, is_wide: bool) -> _Features:
    backend, xp, shape = picture.backend, picture.backend.xp, picture.shape
    # NaN between the rows keeps a window, whose centre is in the image, from wrapping round.
    stride, margin = shape[-1] + window.spans[2] // 2 + 2, window.spans[2] + VECTOR
    if stride > 4 * VECTOR:  # an odd number of cache lines spreads long rows over the cache
        stride |= VECTOR
    lines = math.prod(shape[:-1])
    values = xp.empty((picture.channels, lines * stride + 2 * margin), np.float32)
    rows = values[:, margin:-margin].reshape(picture.channels, *shape[:-1], stride)
    values[:, :margin] = values[:, -margin:] = rows[..., shape[-1] :] = np.nan

    def fill(box: Box) -> float:
        rows[:, *box], most = _colours(picture, box, in_lab)
        return most

    boxes = _colour_boxes(picture)
    reached, largest, wraps_at = max(backend.map(fill, boxes)), float(ORDINARY_VALUE), math.inf
    if is_wide or reached > ORDINARY_VALUE:
        allowed = min(window.range_radius * 2**24 / (WIDE_RADIUS * window.addends), WIDE_VALUE)
        largest = 2.0 ** math.floor(math.log2(max(allowed, 2 * ORDINARY_VALUE)))
        wraps_at = largest / 2
    # Each lane's sum is a whole number below 2 ** 24, which float32 holds exactly.
    unit = 2.0 ** math.floor(math.log2(2**24 / (largest * window.addends)))
    if window.range_radius * unit < LEAST_RADIUS:
        raise ValueError(f"range_radius={window.range_radius:g} is too small; give at least {LEAST_RADIUS / unit:g}")

    def round_off(box: Box) -> None:
        planes = rows[:, *box] if reached <= largest else _wrapped(xp, rows[:, *box], np.float32(wraps_at))
        rows[:, *box] = xp.rint(planes * np.float32(unit))

    backend.map(round_off, boxes)
    return _Features(values, unit, stride, margin, wraps_at)


def _wrapped(xp: Any, planes: Array, start: np.float32) -> Array:
    """Wrap all values beyond ``start`` into the stretch up to twice that. Small differences among them are kept."""
    return xp.where(abs(planes) < start, planes, xp.fmod(planes, start) + xp.copysign(start, planes))
