"""The graph that a normalized cut works on: of an image's regions, or of its pixels."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array
from gpuseg.checks import one_of, whole_number
from gpuseg.inputs import Picture
from gpuseg.inputs.picture import without_constant_channels
from gpuseg.stages.regions.leaves import MIN_SIZE, fine_regions, given_regions, present_pixels, sketch_for
from gpuseg.stages.regions.merge_down import enough_regions, graph_of
from gpuseg.stages.regions.merger import Merger
from gpuseg.stages.regions.pixel_graph import PixelOptions, pixel_graph, pixel_options


class RegionNodes(NamedTuple):
    #: ``int32``: each pixel's region, from 1, or 0 if it is left out.
    leaves: Array
    merger: Merger


def region_bytes(axes: int, channels: int) -> int:
    """Return the memory that each pixel needs for a graph of regions."""
    return (56 if axes == 2 else 96) + 14 * channels


def pixel_bytes(axes: int, channels: int) -> int:
    """Return the same for a graph of pixels. The solver checks its own need."""
    return 72 * axes + 24 * channels


#: For each kind of node.
KEPT_BYTES = {"regions": region_bytes, "pixels": pixel_bytes}


def check_min_size(min_size: Any, regions: Any) -> int:
    if whole_number("min_size", min_size) != MIN_SIZE and regions is not None:
        raise ValueError(f"min_size={min_size!r} has no effect with regions=; leave out one of the two")
    return int(min_size)


def check_linking(nodes: Any, regions: Any, min_size: Any, given: PixelOptions) -> PixelOptions | None:
    """Return how pixels are linked, or None for regions. The other kind of node's options are refused."""
    options, min_size = pixel_options(*given), check_min_size(min_size, regions)
    if one_of("nodes", nodes, KEPT_BYTES) == "pixels":
        if regions is not None:
            raise ValueError("regions= has no effect with nodes='pixels'; leave out one of the two")
        if min_size != MIN_SIZE:
            raise ValueError(f"min_size={min_size!r} has no effect with nodes='pixels'; leave out one of the two")
        return options
    for name, value in given._asdict().items():
        if value != PixelOptions._field_defaults[name]:
            raise ValueError(f"{name}={value!r} has no effect with nodes='regions'; add nodes='pixels'")
    return None


def region_nodes(picture: Picture, regions: Any, min_size: int, least: int | None) -> RegionNodes:
    """Return a graph with at least ``least`` regions, if the image has that many pixels."""
    picture = without_constant_channels(picture)
    sketch, given = sketch_for(picture, min_size), None if regions is None else given_regions(picture, regions)

    def finer(fineness: float) -> Array:
        return fine_regions(picture, sketch, min_size, fineness) if given is None else given

    leaves = enough_regions(picture.backend, finer, least or 1)
    return RegionNodes(leaves, Merger(picture.backend, graph_of(picture, sketch, leaves)))


def pixel_nodes(picture: Picture, linking: PixelOptions) -> tuple[Array, Any]:
    """Return each pixel's node, from 1 or 0 if it is left out, and their affinities. Some pixel must be present."""
    picture = without_constant_channels(picture)
    backend, xp, present = picture.backend, picture.backend.xp, present_pixels(picture).ravel()
    of_pixel, affinity = xp.cumsum(present, dtype=np.int32) * present, pixel_graph(picture, linking)
    if (count := int(of_pixel.max())) < math.prod(picture.shape):  # host sync: one count
        starts = xp.concatenate([affinity.indptr.take(xp.flatnonzero(present)), affinity.indptr[-1:]])
        parts = affinity.data, of_pixel.take(affinity.indices) - 1, starts
        affinity = backend.sparse.csr_array(parts, shape=(count, count))
    return of_pixel.reshape(picture.shape), affinity
