"""Exactly so many connected regions, by merging finer ones."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.checks import whole_number
from gpuseg.inputs import Picture
from gpuseg.inputs.picture import without_constant_channels
from gpuseg.stages.filters.cues import find_cues
from gpuseg.stages.filters.sketch import CELLS, sketch_of
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.leaves import present_pixels, subdivided
from gpuseg.stages.regions.merge_tree import merge_regions
from gpuseg.stages.regions.region_graph import region_graph

FINENESSES = (1, 1 / 4, 1 / 16, 1 / 64)
CELLS_PER_SEGMENT = 100  # many small segments are judged on a finer sketch

#: Makes ``int32`` labels of connected regions: from 1 in raster order, and 0 where left out. It is given a number
#: that falls from 1, by which to multiply whatever parameters make its regions large.
Finer = Callable[[float], Array]


def merge_down(
    picture: Picture, n_segments: Any, finer: Finer, *, connectivity: int | None = None, start_label: int = 1
) -> Array:
    """Return exactly ``n_segments`` connected regions on the picture's device, or one for each piece of a mask.

    Every device gives the same labels. ``n_segments`` is checked here, and ``connectivity`` is that of ``finer``.
    """
    backend, connectivity = picture.backend, connectivity or len(picture.shape)
    with backend.active():
        n_segments = check_n_segments(picture, n_segments)
        labels, found = enough_regions(backend, finer, n_segments, connectivity)
        groups = np.arange(found, dtype=np.int32)
        if found > n_segments:
            cues = find_cues(backend, sketch_of(without_constant_channels(picture), sketch_cells(n_segments)).planes)
            graph, _ = region_graph(backend, labels, cues, connectivity, spacing=picture.spacing)
            groups = merge_regions(graph, n_segments).groups()
        return paint_groups(backend, labels, groups, start_label)


def check_n_segments(picture: Picture, n_segments: Any) -> int:
    """Refuse more segments than pixels. If no pixel is present, any number gives no region."""
    n_segments = whole_number("n_segments", n_segments, least=1)
    pixels = 0 if picture.complete else int(present_pixels(picture).sum())  # host sync: one count
    if n_segments > (pixels := pixels or math.prod(picture.shape)):
        raise ValueError(f"n_segments={n_segments} is more than the image has pixels; give at most {pixels}")
    return n_segments


def sketch_cells(n_segments: int | None) -> int:
    return max(CELLS, CELLS_PER_SEGMENT * (n_segments or 1))


def enough_regions(backend: Backend, finer: Finer, wanted: int, connectivity: int) -> tuple[Array, int]:
    """Return labels with at least ``wanted`` regions, or one a pixel, or none; and their number.

    Where ``finer`` cannot make enough, as on a flat image, its regions are split along ever finer grids.
    """
    for fineness in FINENESSES:
        labels = finer(fineness)
        if (found := int(labels.max())) >= wanted or not found:  # host sync: one count
            return labels, found
    pieces, side = labels, max(labels.shape)
    while found < wanted and side > 1:
        side = (side + 1) // 2
        if side == 1 or 2 * math.prod(-(-length // side) for length in labels.shape) >= wanted:
            pieces = subdivided(backend, labels, side, connectivity)
            found = int(pieces.max())  # host sync: one count
    return pieces, found


def paint_groups(backend: Backend, labels: Array, groups: np.ndarray, start_label: int) -> Array:
    """Give region ``i + 1`` the label ``start_label + groups[i]``, and region 0 the one before ``start_label``."""
    table = np.concatenate([[-1], groups]).astype(np.int64) + start_label
    table = table.astype(np.int32) if table.max() <= np.iinfo(np.int32).max else table
    return lookup(backend, backend.adopt(table), labels)
