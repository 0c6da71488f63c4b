"""Exactly so many connected regions, by merging finer ones."""

import math
from collections.abc import Callable
from typing import Any

from gpuseg.backend import Array, Backend
from gpuseg.checks import whole_number
from gpuseg.inputs import Picture
from gpuseg.inputs.picture import without_constant_channels
from gpuseg.stages.filters.cues import MOST_LEVELS, find_cues
from gpuseg.stages.filters.sketch import Sketch, compressed
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.borders import region_sizes
from gpuseg.stages.regions.leaves import MIN_SIZE, present_pixels, sketch_for
from gpuseg.stages.regions.merge_costs import object_cost
from gpuseg.stages.regions.merge_tree import root_labels
from gpuseg.stages.regions.merger import merged_to
from gpuseg.stages.regions.region_graph import RegionGraph, region_graph
from gpuseg.stages.regions.splitting import at_least

FINENESSES = (1, 1 / 4, 1 / 16, 1 / 64)
#: From so many segments on, a region with this share of the image is divided, unless it outlasts this fineness.
MANY_SEGMENTS, GIANT_SHARE, FINEST_FOR_GIANTS = 200, 1 / 3, 1 / 16
FINEST_LEVELS, FINEST_CELLS = 4, 4 * 4096  # these levels judge all pairs of regions in a picture of up to this size

#: Makes ``int32`` labels of connected regions: from 1 in raster order, and 0 where left out. It is given a number
#: that falls from 1, by which to multiply whatever parameters make its regions large.
Finer = Callable[[float], Array]


def merge_down(
    picture: Picture, n_segments: Any, finer: Finer, *, connectivity: int | None = None, start_label: int = 1
) -> Array:
    """Return exactly ``n_segments`` connected regions on the picture's device, or one for each piece of a mask.

    Every device gives the same labels. ``n_segments`` is checked here, and ``connectivity`` is that of ``finer``.
    """
    backend = picture.backend
    with backend.active():
        n_segments = check_n_segments(picture, n_segments)
        labels = enough_regions(backend, finer, n_segments, divides_giants=True)
        if (found := int(labels.max())) <= n_segments:  # host sync: one count
            return lookup(backend, root_labels(backend, backend.xp.arange(found + 1, dtype="i4"), start_label), labels)
        picture = without_constant_channels(picture)
        graph = graph_of(picture, sketch_for(picture, MIN_SIZE), labels, connectivity)
        return merged_to(backend, labels, graph, object_cost(), n_segments, start_label)


def graph_of(
    picture: Picture, sketch: Sketch, labels: Array, connectivity: int | None = None, boundaries: Array | None = None
) -> RegionGraph:
    """Return the graph of a picture's regions, with the cues of its sketch. The labels may be those of the sketch."""
    cells = sketch.planes.shape[1:]
    steps = [step * length / count for step, length, count in zip(picture.spacing, picture.shape, cells, strict=True)]
    levels = FINEST_LEVELS + max(math.ceil(math.log(math.prod(cells) / FINEST_CELLS, 4)), 0)
    cues = find_cues(picture.backend, compressed(picture, sketch.planes), steps, min(levels, MOST_LEVELS))
    spacing = picture.spacing if labels.shape == picture.shape else steps
    return region_graph(picture.backend, labels, cues, connectivity or labels.ndim, spacing, boundaries)


def check_n_segments(picture: Picture, n_segments: Any) -> int:
    """Refuse more segments than pixels. If no pixel is present, any number gives no region."""
    n_segments = whole_number("n_segments", n_segments, least=1)
    if n_segments > (pixels := count_present(picture) or math.prod(picture.shape)):
        raise ValueError(f"n_segments={n_segments} is more than the image has pixels; give at most {pixels}")
    return n_segments


def count_present(picture: Picture) -> int:
    return math.prod(picture.shape) if picture.complete else int(present_pixels(picture).sum())  # host sync: one count


def enough_regions(backend: Backend, finer: Finer, wanted: int, divides_giants: bool = False) -> Array:
    """Return labels with at least ``wanted`` regions, or none if no pixel is present.

    Where ``finer`` cannot make enough, as on a flat image, its regions are split along a grid.
    With ``divides_giants``, hundreds of regions of which one takes much of the image are too few as well.
    """
    for fineness in FINENESSES:
        labels = finer(fineness)
        if 0 < int(labels.max()) < wanted:  # host sync: one count
            continue
        if not (
            divides_giants and wanted >= MANY_SEGMENTS and fineness > FINEST_FOR_GIANTS and _has_giant(backend, labels)
        ):
            return labels
    return at_least(backend, labels, wanted)


def _has_giant(backend: Backend, labels: Array) -> bool:
    sizes = region_sizes(backend, labels)[1:]
    return bool((sizes > GIANT_SHARE * sizes.sum()).any())  # host sync: one flag
