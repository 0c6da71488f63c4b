"""Felzenszwalb and Huttenlocher's graph-based segmentation."""

import math
from typing import Any

import numpy as np

from gpuseg.checks import number, whole_number
from gpuseg.inputs import DataRange, open_picture
from gpuseg.stages.forest import Forest, singletons
from gpuseg.stages.grid import forward_offsets, grid_edges
from gpuseg.stages.merge import Edges, by_evidence, by_size
from gpuseg.stages.smoothing import blur, blur_present, gaussian_taps
from gpuseg.stages.tiled_merge import merge_in_tiles
from gpuseg.tiles import Box, Tiling, grow, within

LARGEST_SIGMA = 1000


def felzenszwalb(
    image: Any,
    scale: float = 100,
    sigma: float = 0.8,
    min_size: int = 20,
    *,
    connectivity: int | None = None,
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
    scale, sigma = number("scale", scale), number("sigma", sigma, most=LARGEST_SIGMA)
    min_size, start_label = whole_number("min_size", min_size), whole_number("start_label", start_label)
    picture = open_picture(image, channel_axis, mask, data_range, device, _kept_bytes)
    backend, shape = picture.backend, picture.shape
    connectivity = len(shape) if connectivity is None else connectivity
    offsets = forward_offsets(len(shape), whole_number("connectivity", connectivity, least=1, most=len(shape)))

    with backend.active():
        taps = backend.adopt(gaussian_taps(sigma))
        smooth, radius = blur if picture.complete else blur_present, len(taps) - 1

        def graph_of(box: Box) -> tuple[Edges, Forest]:
            with_margin = grow(box, radius, shape)
            planes = smooth(backend, picture.read(with_margin), taps, within(box, with_margin))
            size = (~backend.xp.isnan(planes[0])).astype(np.int32).ravel()
            return grid_edges(backend, planes, offsets), singletons(backend, size, limit=scale)

        tile_pixels = backend.tile_pixels(math.prod(shape), 64 * len(offsets) + 24 * picture.channels)
        tiling = Tiling.even(shape, max(tile_pixels, (2 * radius) ** len(shape)))
        rules = by_evidence(scale), by_size(min_size)
        labels = merge_in_tiles(backend, tiling, graph_of, rules, start_label)
    return picture.give_back(labels)


def _kept_bytes(axes: int, channels: int) -> int:
    return 16 * (3**axes // 2)
