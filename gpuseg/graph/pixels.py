"""An image's pixels as an affinity graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.backend import select_backend
from gpuseg.inputs import DataRange, open_picture
from gpuseg.inputs.arrays import take_array
from gpuseg.inputs.picture import without_constant_channels
from gpuseg.inputs.sparse import moved_to
from gpuseg.methods.nodes import pixel_bytes
from gpuseg.stages.regions.pixel_graph import pixel_graph, pixel_options


def pixel_affinity(
    image: Any,
    radius: float = 1,
    *,
    affinity: str = "contour",
    sigma_color: float | None = None,
    sigma_space: float = 4,
    spacing: Sequence[float] | None = None,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    data_range: DataRange = None,
    device: str = "auto",
) -> Any:
    """Return the affinities between an image's nearby pixels, as a symmetric sparse matrix.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array, or a volume
        A NumPy, CuPy or PyTorch array, a PIL image or a :class:`gpuseg.io.Image`. It is not modified.
    radius : float
        Pixels at most this far apart are linked: 1 gives four neighbours, 1.5 eight, and 5 eighty. Distances
        count in the smallest ``spacing``. Pixels that share a side are linked even beyond the radius, as if at the
        radius but weaker in proportion to their distance.
    affinity : "contour" or "gaussian"
        "contour" falls with the step in colour and with the strongest local contrast on the line between the two
        pixels, each relative to its mean in the image. "gaussian" is Shi and Malik's
        ``exp(-(colour distance / sigma_color) ** 2)``.
    sigma_color : float, optional
        For "gaussian", with black to white as 255. The default is 25.
    sigma_space : float
        Either affinity is multiplied by ``exp(-(distance in pixels / sigma_space) ** 2)``.
    spacing, channel_axis, mask, data_range, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    (H * W, H * W) csr_array of float64
        Nodes are pixels in raster order. Missing pixels and the diagonal have no entries. The matrix is cupyx's
        for an image on a GPU, and otherwise SciPy's.

    References
    ----------
    J. Shi and J. Malik, "Normalized Cuts and Image Segmentation", TPAMI 22(8), 2000.

    Examples
    --------
    >>> pixel_affinity([[0, 0, 25]], affinity="gaussian", sigma_space=float("inf")).toarray().round(2)
    array([[0.  , 1.  , 0.  ],
           [1.  , 0.  , 0.37],
           [0.  , 0.37, 0.  ]])
    """
    options = pixel_options(radius, affinity, sigma_color, sigma_space)
    picture = open_picture(image, channel_axis, mask, data_range, device, pixel_bytes, spacing)
    with picture.backend.active():
        matrix, sample = pixel_graph(without_constant_channels(picture), options), picture.backend.xp.zeros(1, np.int32)
    gpu = take_array("image", picture.give_back(sample)).gpu
    return moved_to(select_backend("cpu" if gpu is None else "cuda", gpu), matrix)
