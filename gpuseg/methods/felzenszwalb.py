"""Felzenszwalb and Huttenlocher's graph-based segmentation."""

import math
from collections.abc import Sequence
from typing import Any

from gpuseg.backend import Array
from gpuseg.checks import whole_number
from gpuseg.inputs import DataRange, open_picture
from gpuseg.methods.forms import DEFAULT_SCALE, check_form, segmenter
from gpuseg.stages.merging.criterion import check_criterion
from gpuseg.stages.regions.merge_down import merge_down
from gpuseg.stages.regions.pieces import connected_pieces


def felzenszwalb(
    image: Any,
    scale: float = DEFAULT_SCALE,
    sigma: float = 0.8,
    min_size: int = 20,
    *,
    connectivity: int | None = None,
    n_segments: int | None = None,
    form: str = "grid",
    n_neighbors: int = 10,
    pixels_per_level: float = 5,
    threshold: Any = None,
    cut_at: float | None = None,
    spacing: Sequence[float] | None = None,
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
    image : (H, W) or (H, W, C) array, or a volume
        A NumPy, CuPy or PyTorch array, a PIL image or a :class:`gpuseg.io.Image`. It is not modified.
    scale : float
        The paper's ``k``, with black to white as 255. Raise it for larger regions.
    sigma : float
        Standard deviation of the initial blur, in pixels, at most 1000. Use 0 to skip it.
        Along each axis it is divided by that axis's ``spacing``, with the smallest as 1.
    min_size : int
        Regions with fewer pixels join the neighbour across their weakest edge.
    connectivity : int, optional
        1 links pixels that share a side. The default adds the diagonals. In a volume, 1, 2 and 3 give 6, 18
        and 26 neighbours.
    n_segments : int, optional
        Exactly this many regions, by merging the weakest boundaries of the result, as :func:`gpuseg.hierarchy`
        does. If it has too few, the method starts again finer, and ``min_size`` gives way.
    form : "grid", "channels" or "features"
        - "grid" joins neighbouring pixels, by the distance between their colours.
        - "channels" segments each channel alone and intersects the results, so that a change in any one channel
          makes a boundary.
        - "features" joins each point (position, colour) to its nearest neighbours. Regions need not be connected,
          unless ``n_segments`` is given.
    n_neighbors : int
        For "features": how many points each is joined to. More reach across wider gaps.
    pixels_per_level : float
        For "features": how many pixels of distance count as much as one level of colour.
    threshold : function or (N,) array, optional
        Replaces the paper's ``scale / size``. A function is given an array of sizes, or failing that each size in
        turn. An array holds the values for sizes 1 to N, and its last serves all larger ones. None may be negative.
    cut_at : float, optional
        Replaces the adaptive rule by its baseline: the minimum spanning tree without its edges heavier than this.
    spacing, channel_axis, mask, data_range, start_label, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    labels : (H, W) array of int32
        Regions, numbered from ``start_label`` in raster order of their first pixels.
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
    chosen = check_form(form, connectivity, n_neighbors, pixels_per_level)
    picture = open_picture(image, channel_axis, mask, data_range, device, chosen.kept_bytes, spacing)
    start_label, backend = whole_number("start_label", start_label), picture.backend
    criterion = check_criterion(scale, min_size, threshold, cut_at, math.prod(picture.shape), DEFAULT_SCALE)
    with backend.active():
        segment = segmenter(picture, picture.spacing, sigma, chosen)
        if n_segments is None:
            return picture.give_back(segment(criterion, start_label))

    def finer(fineness: float) -> Array:
        labels = segment(criterion.finer(fineness), 1)
        return connected_pieces(backend, labels, labels.ndim) if form == "features" else labels

    return picture.give_back(merge_down(picture, n_segments, finer, connectivity=connectivity, start_label=start_label))
