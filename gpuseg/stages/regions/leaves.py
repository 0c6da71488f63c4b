"""The fine regions that merging starts from. Labels run from 1 in raster order, and 0 is left out."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.boxes import Box, Tiling, box_shape
from gpuseg.inputs import Picture
from gpuseg.inputs.arrays import take_array
from gpuseg.inputs.axes import check_spatial
from gpuseg.stages.filters.resampling import enlarge, nearest, soften
from gpuseg.stages.filters.sketch import Sketch, read_narrow, sketch_of, strips
from gpuseg.stages.merging.criterion import Criterion
from gpuseg.stages.merging.forest import Forest, singletons
from gpuseg.stages.merging.grid import forward_offsets, grid_edges
from gpuseg.stages.merging.grid_merge import merge_in_bands
from gpuseg.stages.merging.merge import Edges, by_evidence, by_size
from gpuseg.stages.merging.tiled_merge import merge_in_tiles
from gpuseg.stages.regions.pieces import connected_pieces

# Felzenszwalb's parameters, on a sketch.
SCALE, SIGMA, MIN_SIZE = 60.0, 0.4, 20
VOXEL_SIGMA = 0.55  # a large volume is segmented whole, without the averaging of a sketch
ROOM = 200  # a small picture gets a smaller MIN_SIZE, so that it has room for this many regions
DRAWING_REPEATS = 0.8  # a picture is a drawing if this share of its cells equal the next
STIFFNESS = 300.0  # the squared colour distance that counts as much as lying one cell away
SPECK = 4  # cells; smaller pieces that snapping leaves join a neighbour


def fine_regions(picture: Picture, sketch: Sketch, fineness: float = 1, boundaries: Array | None = None) -> Array:
    """Return Felzenszwalb's regions of a sketch, joined by sides, and with borders that follow the picture's pixels.

    A volume's regions are found on its own voxels, and are as large as a sketch's would be.
    A smaller ``fineness`` makes smaller regions. ``boundaries`` is a map from 0 to 1 that they should also follow.
    """
    backend, xp, cells = picture.backend, picture.backend.xp, sketch.planes.shape[1:]
    planes, ratio = _denoised(backend, sketch.planes), math.prod(picture.shape) / math.prod(cells)
    min_size = fineness * min(MIN_SIZE, math.prod(cells) / ROOM)
    if ratio > 1 and len(cells) == 2 and boundaries is None:
        coarse = _felzenszwalb(
            backend, lambda box: _only(backend, planes, sketch.present, box), cells, fineness, min_size
        )
        return connected_pieces(backend, _snap(picture, sketch, coarse), 1, int(min(SPECK, min_size) * ratio))
    if ratio > 1 and len(cells) == 3:  # enlarged, the cells along a surface would become regions of their own
        planes = _denoised(backend, sketch_of(picture, math.inf).planes, VOXEL_SIGMA)
    elif ratio > 1:
        planes = enlarge(backend, planes, picture.shape)
    present = None if picture.complete else present_pixels(picture)
    ridges = None
    if boundaries is not None:  # as in a watershed, a ridge's pixels join the regions beside it
        ridges, min_size = (boundaries * 255).astype(xp.float64), max(min_size, SPECK)
    return _felzenszwalb(
        backend, lambda box: _only(backend, planes, present, box), picture.shape, fineness, min_size * ratio, ridges
    )


def given_regions(picture: Picture, regions: Any) -> Array:
    """Return the connected pieces of a caller's labels, diagonals included. Each value is a region, 0 too."""
    backend, labels = picture.backend, take_array("regions", regions).array
    check_spatial("regions", labels, picture.shape)
    if labels.dtype.kind == "f":
        raise TypeError(f"regions has dtype {labels.dtype}; give integer labels")
    labels = backend.adopt(labels).astype(np.int64)
    if int(labels.max()) - (least := int(labels.min())) < 2**62:  # host sync: two numbers
        labels -= least
    else:  # no number is free to mark the missing pixels
        labels = backend.xp.unique(labels, return_inverse=True)[1].reshape(picture.shape)
    return connected_pieces(backend, (labels + 1) * present_pixels(picture), len(picture.shape))


def present_pixels(picture: Picture) -> Array:
    if picture.complete:
        return picture.backend.xp.ones(picture.shape, bool)
    return picture.present(picture.box)


def subdivided(backend: Backend, labels: Array, side: int, connectivity: int) -> Array:
    """Split regions along a grid of blocks, ``side`` pixels long."""
    shade = backend.xp.zeros((), np.int64)
    for length in labels.shape:  # blocks that touch differ in the parity of some coordinate
        shade = 2 * shade[..., None] + backend.xp.arange(length) // side % 2
    return connected_pieces(backend, (labels * np.int64(2**labels.ndim) + shade) * (labels != 0), connectivity)


def _denoised(backend: Backend, planes: Array, sigma: float = SIGMA) -> Array:
    """Blur a photograph. A drawing has no noise, and a blur would only leave thin regions along its edges."""
    repeats = (planes[..., 1:] == planes[..., :-1]).all(axis=0)
    is_drawing = int(backend.xp.count_nonzero(repeats)) >= DRAWING_REPEATS * repeats.size  # host sync: one count
    return planes if is_drawing else soften(backend, planes, sigma)


def _only(backend: Backend, planes: Array, present: Array | None, box: Box) -> Array:
    """Return a box of planes as ``float64``, with NaN where missing."""
    part = planes[:, *box].astype(np.float64, order="C")
    return part if present is None else backend.xp.where(present[box], part, np.nan)


def _felzenszwalb(
    backend: Backend,
    read: Callable[[Box], Array],
    shape: Sequence[int],
    fineness: float,
    min_size: float,
    ridges: Array | None = None,
) -> Array:
    """Run Felzenszwalb's merge on the planes that ``read`` gives. An edge also weighs the ``ridges`` at its ends."""
    xp, offsets, scale, min_size = backend.xp, forward_offsets(len(shape), 1), SCALE * fineness, round(min_size)
    if len(shape) == 3 and ridges is None:
        planes = xp.ascontiguousarray(read(tuple(slice(0, length) for length in shape)))
        return merge_in_bands(backend, planes, offsets, Criterion(scale, min_size), 1)

    def graph_of(box: Box) -> tuple[Edges, Forest]:
        planes = xp.ascontiguousarray(read(box))
        ends, weights = grid_edges(backend, planes, offsets)
        if ridges is not None:
            weights += ridges[box].take(ends).sum(axis=1)
        size = (~xp.isnan(planes[0])).astype(np.int32).ravel()
        return Edges(ends, weights), singletons(backend, size, limit=scale)

    tiling = Tiling.even(shape, backend.tile_pixels(math.prod(shape), 64 * len(offsets) + 72))
    return merge_in_tiles(backend, tiling, graph_of, (by_evidence(scale), by_size(min_size)), 1)


def _snap(picture: Picture, sketch: Sketch, labels: Array) -> Array:
    """Enlarge the labels of a sketch's cells, so that their borders follow the picture's own edges."""
    backend, out = picture.backend, picture.backend.xp.empty(picture.shape, np.int32)
    down, across = (
        backend.adopt(_centres(length, cells)) for length, cells in zip(picture.shape, labels.shape, strict=True)
    )

    def snap_strip(box: Box) -> None:
        rows, cols = box_shape(box)
        pixels = read_narrow(picture, box), picture.channels, cols, down[box[0]], across
        backend.launch("snap_labels", rows * cols, *pixels, sketch.planes, labels, *labels.shape, STIFFNESS, out[box])

    backend.map(snap_strip, strips(backend, picture.shape))
    return out


def _centres(length: int, cells: int) -> np.ndarray:
    """Return the pixels' centres along an axis, in cells. Rounding moves none out of the cell that holds it."""
    centres = ((np.arange(length) + 0.5) * cells / length).astype(np.float32)
    return np.minimum(centres, np.nextafter((nearest(length, cells) + 1).astype(np.float32), np.float32(0)))
