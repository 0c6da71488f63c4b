"""The nearest thing to each method in other libraries, with options that match gpuseg's defaults."""

from collections.abc import Callable, Generator, Iterable
from functools import reduce
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend.threads import get_threads, stream_on_threads


class Peer(NamedTuple):
    name: str
    #: What it needs, as a module and an attribute.
    needs: str
    #: Takes ``uint8`` RGB.
    run: Callable[..., np.ndarray]
    #: How its task differs from gpuseg's.
    note: str = ""

    @property
    def installed(self) -> bool:
        module, *attributes = self.needs.split(".")
        try:
            reduce(getattr, attributes, import_module(module))
        except (ImportError, AttributeError):
            return False
        return True

    def iterate(self, images: Iterable[np.ndarray]) -> Generator[np.ndarray, None, None]:
        """Run on as many threads as gpuseg has."""
        return stream_on_threads(self.run, images, ahead=2 * get_threads())


def _opencv_graph(image: np.ndarray, scale: float = 100, sigma: float = 0.8, min_size: int = 20) -> np.ndarray:
    cv2: Any = import_module("cv2")
    return cv2.ximgproc.segmentation.createGraphSegmentation(sigma, scale, min_size).processImage(image)


def _skimage_graph(image: np.ndarray, scale: float = 100, sigma: float = 0.8, min_size: int = 20) -> np.ndarray:
    return import_module("skimage.segmentation").felzenszwalb(image, scale, sigma, min_size)


def _opencv_mean_shift(image: np.ndarray) -> np.ndarray:
    return import_module("cv2").pyrMeanShiftFiltering(image, 7, 16, maxLevel=0)


def _skimage_normalized_cut(image: np.ndarray, thresh: float = 0.001) -> np.ndarray:
    graph = import_module("skimage.graph")
    regions = import_module("skimage.segmentation").slic(image, n_segments=400, compactness=30)
    return graph.cut_normalized(regions, graph.rag_mean_color(image, regions, mode="similarity"), thresh, rng=0)


OPENCV_GRAPH = Peer("OpenCV", "cv2.ximgproc", _opencv_graph, "4-connected")
SKIMAGE_GRAPH = Peer("scikit-image", "skimage.segmentation", _skimage_graph)
OPENCV_FILTER = Peer("OpenCV", "cv2.pyrMeanShiftFiltering", _opencv_mean_shift, "filter only")
SKIMAGE_CUT = Peer("scikit-image", "skimage.graph", _skimage_normalized_cut, "400 superpixels")

PEERS: dict[str, tuple[Peer, ...]] = {
    "felzenszwalb": (OPENCV_GRAPH, SKIMAGE_GRAPH),
    "mean_shift": (OPENCV_FILTER,),
    "normalized_cut": (SKIMAGE_CUT,),
}
