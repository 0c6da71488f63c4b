"""The jobs that are timed on a GPU and on its host's CPU."""

import math
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import gpuseg
from benchmarks import inputs
from benchmarks.mosaic import Mosaic
from gpuseg import cluster
from gpuseg.backend.devices import CPU
from gpuseg.backend.room import check_room
from gpuseg.bench.peers import OPENCV_FILTER, OPENCV_GRAPH, SKIMAGE_CUT, SKIMAGE_GRAPH


def identical(ours, expected):
    return all(map(np.array_equal, ours, expected)) if isinstance(ours, list) else np.array_equal(ours, expected)


def same_regions(ours, expected):
    return gpuseg.metrics.covering(ours, [expected]) > 0.98


def same_values(ours, expected):
    return np.allclose(ours, expected, rtol=0.02, atol=1e-15)


class Job(NamedTuple):
    name: str
    #: Returns the input, on the host.
    make: Callable[[], Any]
    #: Takes the input and ``device=``.
    run: Callable[..., Any]
    #: Compares the GPU's result with the CPU's.
    agree: Callable[[Any, Any], bool] = identical
    #: The input and the result are in host memory, and their transfers are timed.
    from_host: bool = False
    #: How many runs on the GPU are checked and timed.
    runs: int = 5
    peers: tuple = ()
    #: Cuts out what the CPU is given, if all would take too long. Its time is scaled by the pixels.
    part: Callable[[Any], Any] | None = None


def fit(kind, **options):
    return lambda points, device: kind(**options, device=device).fit_predict(points)


def all_jobs(photo_folder, bsds_folder, smoke):
    photos, small = list(inputs.named_photos(photo_folder, smoke).values()), inputs.small_photos(bsds_folder, smoke)
    largest, few = max(photos, key=np.size), 2000 if smoke else 1
    photo = min(photos, key=np.size)
    felzenszwalb, mean_shift, cut = gpuseg.felzenszwalb, gpuseg.mean_shift, partial(gpuseg.normalized_cut, n_segments=8)

    def each(images, device):
        return [felzenszwalb(image, device=device) for image in images]

    def hierarchy(image, device):
        return gpuseg.hierarchy(image, device=device).cut(8)

    def values(affinity, device):
        return gpuseg.graph.eigenvectors(affinity, 8, device=device)[0]

    def grid(shrink):
        return inputs.grid_affinity(np.asarray(Image.fromarray(photo).reduce(shrink * (4 if smoke else 1))))

    def points(count, centres):
        return lambda: inputs.point_blobs(max(count // few, 300), centres)[0]

    def batch(method, size, images, count):
        run, images = partial(gpuseg.segment_batch, method=method), list(islice(cycle(images), 2 if smoke else count))
        name = f"{method}, batch of {size}"
        return Job(name, lambda: images, run, from_host=True, runs=3, part=lambda images: images[: count // 8])

    def gigapixel():
        mosaic = Mosaic(photos, math.isqrt(10**9 // (50_000 if smoke else 1)))
        check_room(CPU, 3 * math.prod(mosaic.shape), "the mosaic, with its labels,", "free some memory")
        return mosaic.copy_to(np.empty(mosaic.shape, np.uint8))

    spectral = fit(cluster.SpectralClustering, affinity="nearest_neighbors")
    binned = fit(cluster.MeanShift, bandwidth=2.0, bin_seeding=True)
    graphs, volume = (OPENCV_GRAPH, SKIMAGE_GRAPH), partial(inputs.shaded_blobs, (16 if smoke else 256,) * 3)
    return [
        Job("felzenszwalb, 4K", lambda: largest, felzenszwalb, runs=20, peers=graphs),
        Job("felzenszwalb, 4K, from the host", lambda: largest, felzenszwalb, from_host=True),
        Job("felzenszwalb, 4K, scale 1000", lambda: largest, partial(felzenszwalb, scale=1000)),
        Job("felzenszwalb, 4 MP", lambda: [other for other in photos if other.size == photo.size], each),
        Job("felzenszwalb, 481 × 321", lambda: small[:10], each, peers=graphs),
        Job("mean_shift, 4K", lambda: largest, mean_shift, runs=20, peers=(OPENCV_FILTER,)),
        Job("mean_shift, 481 × 321", lambda: small[0], mean_shift, peers=(OPENCV_FILTER,)),
        Job("normalized_cut, 4K", lambda: largest, cut, same_regions),
        Job("normalized_cut, 481 × 321", lambda: small[0], cut, same_regions, peers=(SKIMAGE_CUT,)),
        Job("hierarchy, 4K", lambda: largest, hierarchy),
        Job("superpixels, 4K", lambda: largest, gpuseg.superpixels),
        Job("8 eigenvectors, 1 MP", partial(grid, 2), values, same_values, runs=3),
        Job("feature_cut, 3,600 × 384", partial(inputs.feature_map, 15 if smoke else 60), gpuseg.feature_cut),
        batch("felzenszwalb", "4K", [largest], 64),
        batch("felzenszwalb", "481 × 321", small, 4000),
        batch("mean_shift", "481 × 321", small, 1000),
        Job("felzenszwalb, 256³", volume, partial(felzenszwalb, channel_axis=None)),
        Job("felzenszwalb in feature space, 4 MP", lambda: photo, partial(felzenszwalb, form="features"), runs=3),
        Job("MeanShift, 200,000 points", points(200_000, 3), fit(cluster.MeanShift), runs=3),
        Job("MeanShift, binned, 10 million points", points(10_000_000, 8), binned, runs=3),
        Job("SpectralClustering, 1 million points", points(1_000_000, 8), spectral, same_regions, runs=3),
        Job(
            "segment_tiled, 1,000 MP",
            gigapixel,
            gpuseg.segment_tiled,
            from_host=True,
            runs=1,
            part=lambda image: image[:4200, :4200],
        ),
    ]
