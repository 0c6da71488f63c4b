"""The fine regions that merging starts from. Labels run from 1 in raster order, and 0 is left out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.boxes import Box, Tiling, box_shape, grow, within
from gpuseg.inputs import Picture
from gpuseg.inputs.picture import take_map
from gpuseg.stages.filters.resampling import nearest, soften
from gpuseg.stages.filters.sketch import Sketch, read_narrow, sketch_of, strips
from gpuseg.stages.merging.criterion import Criterion
from gpuseg.stages.merging.forest import Forest, singletons
from gpuseg.stages.merging.grid import forward_offsets, grid_edges
from gpuseg.stages.merging.grid_merge import merge_in_bands
from gpuseg.stages.merging.merge import Edges, by_evidence, by_size
from gpuseg.stages.merging.tiled_merge import merge_in_tiles
from gpuseg.stages.regions.pieces import connected_pieces

# Felzenszwalb's parameters, on a sketch.
SCALE, SIGMA, MIN_SIZE = 20.0, 0.7, 20
FEWEST_CELLS = 160_000  # a large min_size is no reason to shrink a picture further, as little time would be saved
ROOM = 200  # a small picture gets a smaller MIN_SIZE, so that it has room for this many regions
#: A picture is a drawing if this share of its cells equal the next, in about so many lines along each axis.
DRAWING_REPEATS, DRAWING_LINES = 0.8, 64
STIFFNESS = 300.0  # the squared colour distance that counts as much as lying one cell away
RIDGE_SIZE = 4  # pixels; as in a watershed, smaller regions on a caller's boundaries join those beside them


def sketch_for(picture: Picture, min_size: float) -> Sketch:
    """Return the picture at its own resolution, or shrunk until an object of ``min_size`` pixels has MIN_SIZE cells."""
    return sketch_of(picture, max(math.prod(picture.shape) * MIN_SIZE / max(min_size, 1), FEWEST_CELLS))


def fine_regions(
    picture: Picture, sketch: Sketch, min_size: float, fineness: float = 1, boundaries: Array | None = None
) -> Array:
    """Return Felzenszwalb's regions of a sketch, joined by sides, and with borders that follow the picture's pixels.

    A volume's regions are found on its own voxels. A smaller ``fineness`` makes smaller regions. ``boundaries`` is a
    map from 0 to 1 that they should also follow.
    """
    backend, pixels, cells = picture.backend, math.prod(picture.shape), sketch.planes.shape[1:]
    min_size = fineness * (min(min_size, pixels / ROOM) if min_size <= MIN_SIZE else min(min_size, pixels))
    if cells != picture.shape and len(cells) == 2 and boundaries is None:
        coarse = sketch_regions(backend, sketch, min_size * math.prod(cells) / pixels, fineness)
        return connected_pieces(backend, snapped(picture, sketch, coarse), 1, int(min_size / 2))
    sketch = sketch if cells == picture.shape else sketch_of(picture)
    if boundaries is None:
        return sketch_regions(backend, sketch, min_size, fineness)
    return sketch_regions(backend, sketch, max(min_size, RIDGE_SIZE), fineness, (boundaries * 255).astype(np.float64))


def given_regions(picture: Picture, regions: Any) -> Array:
    """Return the connected pieces of a caller's labels, diagonals included. Each value is a region, 0 too."""
    backend, labels = picture.backend, take_map("regions", regions, picture.shape, picture.dims)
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


def _denoised(backend: Backend, planes: Array) -> Callable[[Box], Array]:
    """Return a function that blurs a box of a photograph. A blur would only leave thin regions in a drawing."""
    shape = planes.shape[1:]
    lines = planes[:, *(slice(None, None, length // DRAWING_LINES + 1) for length in shape[:-1])]
    repeats = (lines[..., 1:] == lines[..., :-1]).all(axis=0)
    if int(backend.xp.count_nonzero(repeats)) >= DRAWING_REPEATS * repeats.size:  # host sync: one count
        return lambda box: planes[:, *box]

    def blur(box: Box) -> Array:
        wider = grow(box, 2, shape)
        part = soften(backend, backend.xp.ascontiguousarray(planes[:, *wider]), SIGMA)
        return part[:, *within(box, wider)]

    return blur


def sketch_regions(
    backend: Backend, sketch: Sketch, min_size: float, fineness: float = 1, ridges: Array | None = None
) -> Array:
    """Run Felzenszwalb's merge on a sketch's cells. An edge also weighs the ``ridges`` at its ends."""
    xp, shape, blurred = backend.xp, sketch.planes.shape[1:], _denoised(backend, sketch.planes)
    offsets, scale, min_size = forward_offsets(len(shape), 1), SCALE * fineness, round(min_size)

    def read(box: Box) -> Array:
        part = blurred(box).astype(np.float64, order="C")
        return part if sketch.present is None else xp.where(sketch.present[box], part, np.nan)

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


def snapped(picture: Picture, sketch: Sketch, labels: Array) -> Array:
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
