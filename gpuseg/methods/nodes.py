"""The graph that a normalized cut works on: of an image's regions, or of its pixels."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.checks import one_of
from gpuseg.inputs import Picture
from gpuseg.inputs.picture import without_constant_channels
from gpuseg.stages.filters.cues import find_cues
from gpuseg.stages.filters.sketch import sketch_of
from gpuseg.stages.regions.leaves import fine_regions, given_regions, present_pixels
from gpuseg.stages.regions.merge_down import enough_regions, paint_groups, sketch_cells
from gpuseg.stages.regions.pixel_graph import PixelOptions, pixel_graph, pixel_options
from gpuseg.stages.regions.region_graph import RegionGraph, region_graph
from gpuseg.stages.regions.region_spectrum import NODES, Sharpness, coarsened, region_affinity

SHARPNESS = Sharpness(strength=2.25, unlikeness=5.0, speck=1.5e-4)
NODES_PER_SEGMENT = 4


class Nodes(NamedTuple):
    """An image's graph."""

    #: ``int32``: each pixel's node, from 1, or 0 if it is left out.
    of_pixel: Array
    #: The backend that holds ``affinity``.
    backend: Backend
    affinity: Any
    #: None if the nodes are pixels.
    regions: RegionGraph | None


def region_bytes(axes: int, channels: int) -> int:
    """Return the memory that each pixel needs for a graph of regions."""
    return 48 if axes == 2 else 64 + 8 * channels


def pixel_bytes(axes: int, channels: int) -> int:
    """Return the same for a graph of pixels. The solver checks its own need."""
    return 72 * axes + 24 * channels


#: For each kind of node.
KEPT_BYTES = {"regions": region_bytes, "pixels": pixel_bytes}


def check_linking(nodes: Any, regions: Any, given: PixelOptions) -> PixelOptions | None:
    """Return how pixels are linked, or None for regions. The other kind of node's options are refused."""
    options = pixel_options(*given)
    if one_of("nodes", nodes, KEPT_BYTES) == "pixels":
        if regions is not None:
            raise ValueError("regions= has no effect with nodes='pixels'; leave out one of the two")
        return options
    for name, value in given._asdict().items():
        if value != PixelOptions._field_defaults[name]:
            raise ValueError(f"{name}={value!r} has no effect with nodes='regions'; add nodes='pixels'")
    return None


def find_nodes(picture: Picture, linking: PixelOptions | None, regions: Any, least: int | None) -> Nodes | None:
    """Return a graph with at least ``least`` nodes, if the image has that many pixels, or None if it has none."""
    picture = without_constant_channels(picture)
    return _pixel_nodes(picture, linking) if linking else _region_nodes(picture, regions, least)


def _region_nodes(picture: Picture, regions: Any, n_segments: int | None) -> Nodes | None:
    backend, axes, wanted = picture.backend, len(picture.shape), n_segments or 1
    sketch = sketch_of(picture, sketch_cells(n_segments))
    given = None if regions is None else given_regions(picture, regions)
    labels, found = enough_regions(
        backend, lambda fineness: fine_regions(picture, sketch, fineness) if given is None else given, wanted, axes
    )
    if not found:
        return None
    graph, _ = region_graph(backend, labels, find_cues(backend, sketch.planes), axes, spacing=picture.spacing)
    if given is None and found > (few := max(NODES, NODES_PER_SEGMENT * wanted)):
        graph, groups = coarsened(graph, few)
        labels = paint_groups(backend, labels, groups, 1)
    return Nodes(labels, CPU, region_affinity(graph, SHARPNESS), graph)


def _pixel_nodes(picture: Picture, linking: PixelOptions) -> Nodes | None:
    backend, xp, present = picture.backend, picture.backend.xp, present_pixels(picture).ravel()
    of_pixel, affinity = xp.cumsum(present, dtype=np.int32) * present, pixel_graph(picture, linking)
    if not (count := int(of_pixel.max())):  # host sync: one count
        return None
    if count < math.prod(picture.shape):
        starts = xp.concatenate([affinity.indptr.take(xp.flatnonzero(present)), affinity.indptr[-1:]])
        parts = affinity.data, of_pixel.take(affinity.indices) - 1, starts
        affinity = backend.sparse.csr_array(parts, shape=(count, count))
    return Nodes(of_pixel.reshape(picture.shape), backend, affinity, None)
