"""What is timed, and beside what."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import PIL.Image
from skimage.segmentation import slic
from sklearn import cluster as theirs

import gpuseg
from benchmarks.sweep import peers
from benchmarks.sweep.calls import exhaust, read_whole, run_command
from benchmarks.sweep.scenes import KINDS
from gpuseg import cluster, draw, graph, io, metrics
from gpuseg.bench.peers import OPENCV_FILTER, OPENCV_GRAPH, SKIMAGE_CUT
from gpuseg.methods.normalized_cut import image_eigenvectors

BYTES = tuple(kind for kind in KINDS if kind not in ("16-bit", "float", "8 bands", "masked", "1×N", "N×2"))


class Job(NamedTuple):
    name: str
    #: Takes a scene and a scratch folder. Returns our call, and each peer's by its name. They can be pickled.
    calls: Callable
    #: The size of each kind of scene.
    pixels: int = 250_000
    #: Growth is from a tenth of this size.
    largest: int = 40_000_000
    kinds: tuple = KINDS
    #: False if the call needs an object that only an earlier call can make.
    starts_cold: bool = True


def on_image(function, *arguments, **options):
    return lambda scene: partial(function, scene.image, *arguments, **options, **scene.options)


def beside(ours, **others):
    """Make ``Job.calls`` from functions of a scene."""
    return lambda scene, folder: (ours(scene), {name: other(scene) for name, other in others.items()})


def opencv_graph(scene):
    return partial(OPENCV_GRAPH.run, scene.image if scene.image.dtype == np.uint8 else scene.rgb)


def opencv_filter(scene):
    return partial(OPENCV_FILTER.run, scene.rgb)


def skimage_cut(scene):
    return partial(SKIMAGE_CUT.run, scene.rgb)


def skimage_slic(scene):
    return partial(slic, scene.rgb, 100)


def grey_graph(scene):
    return partial(peers.img_to_graph, scene.rgb[..., 1])


def further_cut(scene, folder):
    tree = gpuseg.hierarchy(scene.image, **scene.options)
    leaves, table = tree.cut(tree.n_leaves), np.arange(tree.n_leaves + 1, dtype=np.int32)
    return partial(tree.cut, min(8, tree.n_leaves)), {"NumPy's take alone": partial(table.take, leaves)}


def contours(scene, folder):
    tree = gpuseg.hierarchy(scene.image, **scene.options)
    return tree.contours, {"find_boundaries": partial(peers.find_boundaries, tree.cut(tree.n_leaves))}


def batch(function):
    def calls(scene, folder):
        images, plain = ([image.copy() for _ in range(16)] for image in (scene.image, scene.rgb))
        ours = partial(exhaust, function, images, **scene.options)
        return ours, {"OpenCV on threads": partial(peers.on_threads, OPENCV_GRAPH, plain)}

    return calls


def on_graph(function, k, peer):
    def calls(scene, folder):
        solvers = {f"scikit-learn {solver}": partial(peer, scene.affinity, k, solver) for solver in ("arpack", "amg")}
        return partial(function, scene.affinity, *[k] * (function is not graph.cheeger_bounds)), solvers

    return calls


def graph_merge(scene, folder):
    costs = scene.affinity.copy()
    costs.data = -np.log(costs.data / 2)
    return partial(graph.felzenszwalb, costs, 10), {"SciPy's spanning tree": partial(peers.spanning_tree, costs)}


def cut_value(scene, folder):
    arguments = scene.affinity, (scene.truth.ravel() if scene.mask is None else scene.truth[scene.mask]) - 1
    return partial(graph.cut_value, *arguments), {"NumPy, unchecked": partial(peers.cut_value, *arguments)}


def estimator(name, **options):
    def calls(scene, folder):
        ours, other = (getattr(library, name)(**options) for library in (cluster, theirs))
        return partial(ours.fit, scene.points), {"scikit-learn": partial(other.fit, scene.points)}

    return calls


def predict(scene, folder):
    sample = scene.points[:: len(scene.points) // 500 + 1]
    ours, other = (library.MeanShift(bandwidth=1.5, bin_seeding=True).fit(sample) for library in (cluster, theirs))
    return partial(ours.predict, scene.points), {"scikit-learn": partial(other.predict, scene.points)}


def on_labels(function, name, peer):
    return lambda scene, folder: (
        partial(function, scene.image, scene.labels, **scene.options),
        {name: partial(peer, scene.rgb if peer is peers.mark_boundaries else scene.image, scene.labels)},
    )


def score(function, name, peer):
    return lambda scene, folder: (
        partial(function, scene.labels, scene.truth),
        {name: partial(peer, scene.labels, scene.truth)},
    )


def saved(scene, folder, suffix):
    io.write_image(path := str(folder / f"image{suffix}"), scene.image)
    return path


def read(function, suffix):
    return lambda scene, folder: (
        partial(function, path := saved(scene, folder, suffix)),
        {"OpenCV": partial(peers.opencv_read, path)},
    )


def write(function, suffix):
    def calls(scene, folder):
        path, array = str(folder / f"out{suffix}"), scene.image if function is io.write_image else scene.labels
        plain = array if function is io.write_image else array.astype(np.uint16)
        return partial(function, path, array), {"OpenCV": partial(peers.opencv_write, path, plain)}

    return calls


def from_pil(scene, folder):
    image = PIL.Image.fromarray(scene.image)
    return partial(io.from_pil, image), {"np.array alone": partial(np.array, image)}


def command(name, peer, *options):
    def calls(scene, folder):
        source, target = saved(scene, folder, ".tif"), str(folder / "labels.tif")
        ours = partial(run_command, name, source, "-o", target, "--overwrite", *options)
        return ours, {f"{peer.name} script": partial(peers.opencv_command, peer, source, target)}

    return Job(f"gpuseg {name}", calls, largest=4_000_000, kinds=("photo", "grey", "16-bit", "noisy", "8×N"))


GRAPHS = {"pixels": 40_000, "largest": 1_000_000, "kinds": tuple(kind for kind in KINDS if kind != "float")}
FEW = ("photo", "grey", "8 bands", "flat", "noisy")
CUTS = {"largest": 400_000, "kinds": FEW}
SCORES = {"kinds": ("photo", "flat", "noisy", "1×N")}

JOBS = [
    Job("felzenszwalb", beside(on_image(gpuseg.felzenszwalb), OpenCV=opencv_graph)),
    Job("mean_shift", beside(on_image(gpuseg.mean_shift), OpenCV=opencv_filter)),
    Job("mean_shift_filter", beside(on_image(gpuseg.mean_shift_filter), OpenCV=opencv_filter)),
    Job("normalized_cut", beside(on_image(gpuseg.normalized_cut), skimage=skimage_cut), 100_000),
    Job(
        "normalized_cut, pixels",
        beside(on_image(gpuseg.normalized_cut, 8, nodes="pixels"), skimage=skimage_cut),
        40_000,
        **CUTS,
    ),
    Job("image_eigenvectors", beside(on_image(image_eigenvectors, 8), skimage=skimage_cut), 40_000, kinds=FEW),
    Job("hierarchy", beside(on_image(gpuseg.hierarchy), OpenCV=opencv_graph)),
    Job("superpixels", beside(on_image(gpuseg.superpixels, 100), skimage=skimage_slic)),
    Job("Hierarchy.cut", further_cut, starts_cold=False),
    Job("Hierarchy.contours", contours, starts_cold=False),
    Job(
        "feature_cut",
        beside(
            lambda s: partial(gpuseg.feature_cut, s.features, tau=0.2),
            eigh=lambda s: partial(peers.token_cut, s.features),
        ),
        1_600,
        10_000,
        FEW,
    ),
    Job("segment_batch", batch(gpuseg.segment_batch), 50_000, 1_000_000),
    Job("iter_segment", batch(gpuseg.iter_segment), 50_000, 1_000_000, FEW),
    Job("segment_tiled", beside(on_image(gpuseg.segment_tiled), OpenCV=opencv_graph)),
    Job(
        "segment_tiled, mean shift",
        beside(on_image(gpuseg.segment_tiled, "mean_shift", tile=1024), OpenCV=opencv_filter),
        largest=10_000_000,
        kinds=FEW,
    ),
    Job("graph.pixel_affinity", beside(on_image(graph.pixel_affinity), img_to_graph=grey_graph)),
    Job(
        "graph.pixel_affinity, gaussian",
        beside(on_image(graph.pixel_affinity, affinity="gaussian"), img_to_graph=grey_graph),
        largest=4_000_000,
    ),
    Job("graph.felzenszwalb", graph_merge, largest=4_000_000),
    Job("graph.cut_value", cut_value, largest=4_000_000),
    Job("graph.eigenvectors", on_graph(graph.eigenvectors, 8, peers.embedding), **GRAPHS),
    Job("graph.normalized_cut", on_graph(graph.normalized_cut, 8, peers.spectral_clustering), 40_000, **CUTS),
    Job("graph.cheeger_bounds", on_graph(graph.cheeger_bounds, 2, peers.embedding), 40_000, **CUTS),
    Job("graph.scott_longuet_higgins", on_graph(graph.scott_longuet_higgins, 8, peers.embedding), 40_000, **CUTS),
    Job(
        "graph.nystrom",
        beside(
            lambda s: partial(graph.nystrom, s.points, 8, n_samples=100, sigma=1),
            Nystroem=lambda s: partial(peers.nystroem, s.points, 8, 100),
        ),
        40_000,
        1_000_000,
        FEW,
    ),
    Job(
        "cluster.Felzenszwalb",
        beside(
            lambda s: partial(cluster.Felzenszwalb().fit, s.points),
            **{"neighbours and spanning tree": lambda s: partial(peers.neighbour_tree, s.points)},
        ),
        40_000,
        **CUTS,
    ),
    Job("cluster.MeanShift", estimator("MeanShift", bandwidth=1.5, bin_seeding=True), 10_000, **CUTS),
    Job("cluster.MeanShift.predict", predict, 40_000, **CUTS),
    Job(
        "cluster.SpectralClustering",
        estimator("SpectralClustering", affinity="nearest_neighbors", random_state=0),
        10_000,
        100_000,
        FEW,
    ),
    Job("draw.boundaries", on_labels(draw.boundaries, "mark_boundaries", peers.mark_boundaries)),
    Job("draw.mean_color", on_labels(draw.mean_color, "NumPy's bincount", peers.mean_by_bincount)),
    Job("metrics.scores", score(metrics.scores, "skimage, VI alone", peers.variation_of_information), **SCORES),
    Job("metrics.rand_index", score(metrics.rand_index, "scikit-learn", peers.rand_score), **SCORES),
    Job("io.read_image, JPEG", read(io.read_image, ".jpg"), kinds=BYTES),
    Job("io.read_image, PNG", read(io.read_image, ".png"), kinds=(*BYTES, "16-bit")),
    Job("io.read_image, TIFF", read(io.read_image, ".tif"), kinds=(*BYTES, "16-bit", "float")),
    Job("io.open_image, TIFF", read(read_whole, ".tif"), kinds=BYTES),
    Job("io.from_pil", from_pil, kinds=BYTES),
    Job("io.write_image, PNG", write(io.write_image, ".png"), largest=10_000_000, kinds=(*BYTES, "16-bit")),
    Job("io.write_labels, TIFF", write(io.write_labels, ".tif"), kinds=BYTES),
    command("felzenszwalb", OPENCV_GRAPH),
    command("mean-shift", OPENCV_FILTER),
    command("normalized-cut", SKIMAGE_CUT),
    command("hierarchy", OPENCV_GRAPH),
]
