"""Felzenszwalb and Huttenlocher's graph-based segmentation."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array
from gpuseg.checks import number, whole_number
from gpuseg.inputs import DataRange, Picture, open_picture
from gpuseg.stages.forest import Forest, singletons
from gpuseg.stages.grid import forward_offsets, grid_edges
from gpuseg.stages.merge import Edges, Rule, by_evidence, by_size
from gpuseg.stages.merge_down import merge_down
from gpuseg.stages.smoothing import blur, blur_present, gaussian_taps
from gpuseg.stages.stack import Stack
from gpuseg.stages.tiled_merge import BoxGraph, merge_in_tiles
from gpuseg.tiles import Box, Tiling, grow, within

LARGEST_SIGMA = 1000


def felzenszwalb(
    image: Any,
    scale: float = 100,
    sigma: float = 0.8,
    min_size: int = 20,
    *,
    connectivity: int | None = None,
    n_segments: int | None = None,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    data_range: DataRange = None,
    start_label: int = 1,
    device: str = "auto",
) -> Any:
    """Segment an image by joining regions across weak edges, weakest first.

    The labels are those of the sequential algorithm, on every device and thread count.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        A NumPy, CuPy or PyTorch array, a PIL image or a :class:`gpuseg.io.Image`. It is not modified.
    scale : float
        The paper's ``k``, with black to white as 255. Raise it for larger regions.
    sigma : float
        Standard deviation of the initial blur, in pixels, at most 1000. Use 0 to skip it.
    min_size : int
        Regions with fewer pixels join the neighbour across their weakest edge.
    connectivity : int, optional
        1 links pixels that share a side. The default adds the diagonals.
    n_segments : int, optional
        Exactly this many regions, by merging the weakest boundaries of the result, as :func:`gpuseg.hierarchy`
        does. If it has too few, the method starts again finer, and ``min_size`` gives way.
    channel_axis, mask, data_range, start_label, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    labels : (H, W) array of int32
        Connected regions, numbered from ``start_label`` in raster order of their first pixels.
        The array is of the image's kind, on the image's device.

    References
    ----------
    P. Felzenszwalb and D. Huttenlocher, "Efficient Graph-Based Image Segmentation", IJCV 59(2), 2004.

    Examples
    --------
    >>> felzenszwalb([[10, 12, 200, 201], [11, 10, 199, 200]], sigma=0, min_size=1)
    array([[1, 1, 2, 2],
           [1, 1, 2, 2]], dtype=int32)
    """
    picture = open_picture(image, channel_axis, mask, data_range, device, _kept_bytes)
    start_label, axes = whole_number("start_label", start_label), len(picture.shape)
    if n_segments is None:
        return picture.give_back(_segment(picture, axes, scale, sigma, min_size, connectivity, start_label))
    scale, min_size = number("scale", scale), whole_number("min_size", min_size)

    def finer(fineness: float) -> Array:
        return _segment(picture, axes, scale * fineness, sigma, int(min_size * fineness), connectivity, 1)

    return picture.give_back(merge_down(picture, n_segments, finer, connectivity=connectivity, start_label=start_label))


def felzenszwalb_stack(
    stack: Stack, scale: float, sigma: float, min_size: int, connectivity: int | None, start_label: int
) -> Array:
    """Return each image's ``int32`` labels, on the stack's device, for the kernel launches of one image.

    The images are one graph, with no edges and no blur from one to the next.
    """
    start_label = whole_number("start_label", start_label)
    labels = _segment(stack, len(stack.shape) - 1, scale, sigma, min_size, connectivity, start_label=1)
    with stack.backend.active():
        return stack.number_apart(labels, start_label)


def working_bytes(axes: int, channels: int) -> int:
    """Return the memory that each pixel of a tile needs while the tile is merged."""
    return 64 * (3**axes // 2) + 24 * channels


def _kept_bytes(axes: int, channels: int) -> int:
    return 16 * (3**axes // 2)


def _segment(
    picture: Picture | Stack,
    axes: int,
    scale: float,
    sigma: float,
    min_size: int,
    connectivity: int | None,
    start_label: int,
) -> Array:
    """Segment along the last ``axes`` axes of a picture's shape."""
    backend, shape = picture.backend, picture.shape
    with backend.active():
        job = grid_job(picture, axes, scale, sigma, min_size, connectivity)
        tile_pixels = backend.tile_pixels(math.prod(shape), working_bytes(axes, picture.channels))
        tiling = Tiling.even(shape, max(tile_pixels, job.least_tile))
        return merge_in_tiles(backend, tiling, job.graph_of, job.rules, start_label)


class GridJob(NamedTuple):
    graph_of: BoxGraph
    rules: tuple[Rule, Rule]
    #: How far beyond a box ``graph_of`` reads.
    margin: int
    #: In smaller tiles than this many pixels, the margins would be most of the work.
    least_tile: int


def grid_job(
    picture: Picture | Stack, axes: int, scale: float, sigma: float, min_size: int, connectivity: int | None
) -> GridJob:
    """Check the parameters, and return the graph that they describe. The picture is only read box by box."""
    scale, sigma = number("scale", scale), number("sigma", sigma, most=LARGEST_SIGMA)
    rules = by_evidence(scale), by_size(whole_number("min_size", min_size))
    connectivity = axes if connectivity is None else whole_number("connectivity", connectivity, least=1, most=axes)
    backend, shape = picture.backend, picture.shape
    offsets = [(0,) * (len(shape) - axes) + offset for offset in forward_offsets(axes, connectivity)]
    taps = backend.adopt(gaussian_taps(sigma))
    smooth, radius = blur if picture.complete else blur_present, len(taps) - 1

    def graph_of(box: Box) -> tuple[Edges, Forest]:
        with_margin = box[:-axes] + grow(box, radius, shape)[-axes:]
        planes = smooth(backend, picture.read(with_margin), taps, within(box, with_margin)[-axes:])
        size = (~backend.xp.isnan(planes[0])).astype(np.int32).ravel()
        return grid_edges(backend, planes, offsets), singletons(backend, size, limit=scale)

    return GridJob(graph_of, rules, radius, (2 * radius) ** axes)
