"""A call of each public function, made from one small RGB image."""

import itertools
from contextlib import suppress

import gpuseg


def refused(image):
    with suppress(ValueError):
        gpuseg.segment_batch([image, image[:0], image])


def points(image):
    return image.reshape(-1, 3)[::9] / 50


CALLS = {
    "felzenszwalb": gpuseg.felzenszwalb,
    "channels": lambda image: gpuseg.felzenszwalb(image, form="channels", n_segments=3),
    "features": lambda image: gpuseg.felzenszwalb(image, form="features"),
    "volume": lambda image: gpuseg.felzenszwalb(image, channel_axis=None, mask=image > 90),
    "mean_shift": lambda image: gpuseg.mean_shift(image, 2),
    "mean_shift_filter": lambda image: gpuseg.mean_shift_filter(image, 2),
    "region_cut": lambda image: gpuseg.normalized_cut(image, 3),
    "pixel_cut": lambda image: gpuseg.normalized_cut(image, 2, nodes="pixels"),
    "feature_cut": lambda image: gpuseg.feature_cut(image[::3, ::3] - 128.0),
    "hierarchy": lambda image: gpuseg.hierarchy(image).contours(),
    "superpixels": lambda image: gpuseg.superpixels(image, 9),
    "batch": lambda image: gpuseg.segment_batch([image] * 3),
    "stream": lambda image: next(gpuseg.iter_segment(itertools.repeat(image))),
    "failing_batch": refused,
    "tiled_felzenszwalb": lambda image: gpuseg.segment_tiled(image, tile=16),
    "tiled_mean_shift": lambda image: gpuseg.segment_tiled(image, "mean_shift", tile=16, spatial_radius=2),
    "graph_felzenszwalb": lambda image: gpuseg.graph.felzenszwalb(gpuseg.graph.pixel_affinity(image), 1),
    "graph_cut": lambda image: gpuseg.graph.normalized_cut(gpuseg.graph.pixel_affinity(image[::2, ::2]), 3),
    "nystrom": lambda image: gpuseg.graph.nystrom(points(image), 2, n_samples=20),
    "Felzenszwalb": lambda image: gpuseg.cluster.Felzenszwalb().fit(points(image)),
    "MeanShift": lambda image: gpuseg.cluster.MeanShift().fit(points(image)),
    "SpectralClustering": lambda image: gpuseg.cluster.SpectralClustering(2).fit(points(image)),
    "draw": lambda image: gpuseg.draw.mean_color(
        gpuseg.draw.boundaries(image, image[..., 0] // 64), image[..., 1] // 64
    ),
    "metrics": lambda image: gpuseg.metrics.scores(image[..., 0], image[..., 1]),
}
