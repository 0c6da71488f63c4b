"""Exact classical image segmentation, fast on a GPU or any CPU.

Every image function takes these options:

channel_axis : int, None or "auto"
    The axis of the channels, or None if there are none. "auto" takes a 2-D array as grey, and finds at most 4
    channels on the last axis of a 3-D array, or else on the first.
mask : array of bool, optional
    False leaves a pixel out, as does NaN or infinity in any channel, or a masked array's mask.
    Such a pixel tints no neighbour, and gets the label ``start_label - 1``.
data_range : (low, high), high, "fit" or "channels", optional
    The values of black and white. Colour distances count that range as 255. Either end may have a number for each
    channel. The default is (0, 255) for ``uint8``; (0, 1) for ``bool`` and values of about that range; (0, 255) for
    whole numbers inside it; and otherwise "fit". That is :func:`fit_range`, which ignores hot pixels, fills and
    noise. "channels" fits each channel by itself.
spacing : sequence of float, optional
    The distance between samples along each axis, for volumes whose voxels are not cubes. Only the ratios matter:
    lengths such as ``sigma`` count in the smallest of them. The default is the file's, or else all equal.
start_label : int
    The first region's label.
device : "auto", "cpu", "cuda" or "cuda:N"
    "auto" is the image's GPU, else a usable GPU, else the CPU.
"""

from typing import TYPE_CHECKING

from gpuseg import io
from gpuseg.backend.threads import get_threads, set_threads
from gpuseg.lazy import lazy_names
from gpuseg.methods.felzenszwalb import felzenszwalb

if TYPE_CHECKING:
    from gpuseg import cluster as cluster
    from gpuseg import draw, graph, metrics, regions
    from gpuseg.batch import iter_segment, segment_batch
    from gpuseg.methods.feature_cut import feature_cut
    from gpuseg.methods.hierarchy import Hierarchy, hierarchy
    from gpuseg.methods.mean_shift import mean_shift, mean_shift_filter
    from gpuseg.methods.normalized_cut import image_eigenvectors, normalized_cut
    from gpuseg.methods.superpixels import superpixels
    from gpuseg.shared_range import fit_range
    from gpuseg.tiled import segment_tiled
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "batch": ["iter_segment", "segment_batch"],
            "cluster": [],  # not in __all__, as it needs scikit-learn, which is optional
            "draw": [],
            "graph": [],
            "methods.feature_cut": ["feature_cut"],
            "methods.hierarchy": ["Hierarchy", "hierarchy"],
            "methods.mean_shift": ["mean_shift", "mean_shift_filter"],
            "methods.normalized_cut": ["image_eigenvectors", "normalized_cut"],
            "methods.superpixels": ["superpixels"],
            "metrics": [],
            "regions": [],
            "shared_range": ["fit_range"],
            "tiled": ["segment_tiled"],
        },
    )

__version__ = "0.1.0"

__all__ = [
    "Hierarchy",
    "draw",
    "feature_cut",
    "felzenszwalb",
    "fit_range",
    "get_threads",
    "graph",
    "hierarchy",
    "image_eigenvectors",
    "io",
    "iter_segment",
    "mean_shift",
    "mean_shift_filter",
    "metrics",
    "normalized_cut",
    "regions",
    "segment_batch",
    "segment_tiled",
    "set_threads",
    "superpixels",
]
