"""A picture as ``float32`` planes with no holes, at its own resolution or a lower one."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.boxes import Box, Tiling
from gpuseg.inputs import Picture
from gpuseg.stages.filters.resampling import by_area, enlarge, halved, resample_axis, shrink

SLACK = 1.25  # a picture this little over the size is left as it is
STRIP_TILES = 4  # rows at the ends of a strip are read twice, so a strip is several tiles large
BRIGHTEST = 1e5  # working values are clipped to this, so that cues fit in 32-bit integers
#: Compression leaves the values between the first two alone, and brings all others within HEADROOM of them.
DARKEST_KEPT, BRIGHTEST_KEPT, HEADROOM = -32, 288, 512


class Sketch(NamedTuple):
    #: ``(channels, *cells) float32`` working values. Missing cells are filled in from those around them.
    planes: Array
    #: False for a cell that holds no pixel, or None if there is no such cell.
    present: Array | None


def sketch_of(picture: Picture, cells: float = math.inf) -> Sketch:
    """Average a picture's pixels over about this many cells, unless it has no more pixels than that."""
    backend, xp = picture.backend, picture.backend.xp
    is_small = math.prod(picture.shape) <= SLACK * cells
    shape = picture.shape if is_small else grid_shape(picture.shape, cells, picture.spacing)
    rows = by_area(picture.shape[0], shape[0])

    def shrink_strip(side: slice) -> tuple[Array, Array | None]:
        band, read = rows.part(side)
        planes = read_narrow(picture, (read, *picture.box[1:]))
        if not picture.complete:
            missing = xp.isnan(planes[:1])
            planes = xp.concatenate([xp.where(missing, np.float32(0), planes), missing, ~missing], dtype=np.float32)
        if shape != picture.shape:
            planes = resample_axis(backend, planes, 1, band)
            planes = shrink(backend, planes, (planes.shape[1], *shape[1:]))
        if picture.complete:
            return planes, None
        planes, lost, found = planes[:-2], planes[-2], planes[-1]
        return planes / xp.where((lost > 0) & (found > 0), found, np.float32(1)), found > 0

    parts = backend.map(shrink_strip, [box[0] for box in strips(backend, shape, math.prod(picture.shape))])
    planes = xp.concatenate([planes for planes, _ in parts], axis=1) if len(parts) > 1 else parts[0][0]
    present = None if picture.complete else xp.concatenate([present for _, present in parts])
    if present is None or present.all():  # host sync: one flag
        return Sketch(planes, None)
    return Sketch(_fill(backend, planes, present[None].astype(np.float32)), present)


def compressed(picture: Picture, planes: Array) -> Array:
    """Return a sketch's planes with the values far beyond black and white drawn in, but still in order.

    Otherwise a hot pixel or a fill, once blurred, would outweigh every edge around it.
    """
    backend, xp = picture.backend, picture.backend.xp
    if picture.is_bytes or (float(planes.min()) >= DARKEST_KEPT and float(planes.max()) <= BRIGHTEST_KEPT):
        return planes  # that was a host sync: two numbers
    out = xp.empty_like(planes)

    def compress(box: Box) -> None:
        kept = planes[:, *box].clip(DARKEST_KEPT, BRIGHTEST_KEPT)
        excess = planes[:, *box] - kept
        beyond = excess != 0
        has_company = xp.zeros_like(beyond)
        has_company[..., 1:] = beyond[..., :-1]
        has_company[..., :-1] |= beyond[..., 1:]
        excess *= has_company  # a value that is alone in its row is a hot or dead pixel
        root = xp.sqrt(abs(excess) * (2 / HEADROOM) + 1)
        out[:, *box] = kept + 2 * excess / (root * (root + 1))

    backend.map(compress, strips(backend, planes.shape[1:]))
    return out


def read_narrow(picture: Picture, box: Box) -> Array:
    """Return a box's working values as ``float32``, with NaN where missing."""
    if picture.complete and picture.is_bytes:
        return picture.pixels[:, *box].astype(np.float32, order="C")
    return picture.read(box).clip(-BRIGHTEST, BRIGHTEST).astype(np.float32)


def strips(backend: Backend, shape: tuple[int, ...], pixels: int | None = None) -> list[Box]:
    """Divide a grid along its first axis, so that each part is contiguous. ``pixels`` is the work, if not its size."""
    pixels = pixels or math.prod(shape)
    parts = min(-(-pixels // (STRIP_TILES * backend.tile_pixels(pixels, 64))), shape[0])
    return Tiling([[part * shape[0] // parts for part in range(parts + 1)], *((0, side) for side in shape[1:])]).boxes


def grid_shape(shape: tuple[int, ...], cells: float, spacing: tuple[float, ...]) -> tuple[int, ...]:
    """Return a grid of about so many cubes, as far as none is thinner than a pixel or longer than the picture."""

    def counts(side: float) -> list[float]:
        return [min(max(length * step / side, 1), length) for length, step in zip(shape, spacing, strict=True)]

    least, most = 1.0, max(shape) * max(spacing)
    while least < (side := (least + most) / 2) < most:
        least, most = (side, most) if math.prod(counts(side)) > cells else (least, side)
    return tuple(map(round, counts(side)))


def _fill(backend: Backend, planes: Array, found: Array) -> Array:
    """Give the cells where ``found`` is 0, whose values are 0, the values of a coarser copy that is filled likewise."""
    xp, shape = backend.xp, planes.shape[1:]
    if max(shape) == 1:
        return planes
    sums, shares = shrink(backend, planes, halved(shape)), shrink(backend, found, halved(shape))
    coarse = _fill(backend, sums / xp.where(shares > 0, shares, np.float32(1)), (shares > 0).astype(np.float32))
    return xp.where(found > 0, planes, enlarge(backend, coarse, shape))
