"""Superpixels: an exact number of connected regions of similar size, whose borders follow the image's edges."""

from collections.abc import Sequence
from typing import Any

from gpuseg.checks import number, whole_number
from gpuseg.inputs import DataRange, open_picture
from gpuseg.inputs.picture import without_constant_channels
from gpuseg.methods.nodes import region_bytes
from gpuseg.stages.regions.even_regions import even_regions
from gpuseg.stages.regions.merge_down import check_n_segments

LARGEST_COMPACTNESS = 100


def superpixels(
    image: Any,
    n_segments: int = 1000,
    *,
    compactness: float = 1.0,
    spacing: Sequence[float] | None = None,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    data_range: DataRange = None,
    start_label: int = 1,
    device: str = "auto",
) -> Any:
    """Divide an image into exactly ``n_segments`` connected regions of similar size, along its edges.

    Fine Felzenszwalb regions are split by a grid, and merged as in :func:`gpuseg.hierarchy`, at a price that rises
    steeply with size. The labels are the same on every device and thread count.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array, or a volume
        A NumPy, CuPy or PyTorch array, a PIL image or a :class:`gpuseg.io.Image`. It is not modified.
    n_segments : int
        At most the number of pixels. A mask that leaves more pieces gives one region a piece.
    compactness : float
        From 0 to 100. Raise it for rounder regions of more even size, which follow the edges less closely.
    spacing, channel_axis, mask, data_range, start_label, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    labels : (H, W) array of int32
        Connected regions, numbered from ``start_label`` in raster order of their first pixels.

    Examples
    --------
    >>> superpixels([[10, 12, 11, 200, 201, 199], [11, 10, 12, 199, 200, 202]], 2)
    array([[1, 1, 1, 2, 2, 2],
           [1, 1, 1, 2, 2, 2]], dtype=int32)
    """
    compactness = number("compactness", compactness, most=LARGEST_COMPACTNESS)
    start_label = whole_number("start_label", start_label)
    picture = open_picture(image, channel_axis, mask, data_range, device, region_bytes, spacing)
    with picture.backend.active():
        n_segments = check_n_segments(picture, n_segments)
        return picture.give_back(even_regions(without_constant_channels(picture), n_segments, compactness, start_label))
