"""Normalized cuts and hierarchies of images, beside scikit-image and OpenCV."""

import math

import numpy as np
import pytest

from benchmarks.bsds import best_over_split, load_split, score_settings
from gpuseg.methods.hierarchy import hierarchy
from gpuseg.methods.normalized_cut import normalized_cut

SMALL_PHOTOS = 5
SEGMENTS = (6, 8, 10, 12, 16, 20)
THRESHOLDS = np.linspace(0.1, 0.85, 16)


@pytest.fixture
def pictures(request, small_photos, photos, photo_4k):
    return {"481x321": small_photos[:SMALL_PHOTOS], "4MP": photos[:2], "4K": [photo_4k]}[request.param]


@pytest.fixture
def time_each(benchmark, request, pictures, synchronize, smoke):
    """A function that times a call on every picture, in the group of that name and size."""

    def run(group, call, peer=None, items=pictures):
        def once():
            for item in items:
                call(item)
            synchronize()

        benchmark.group = f"{group} {request.node.callspec.params['pictures']}"
        benchmark.extra_info.update(pixels=sum(math.prod(each.shape[:2]) for each in pictures), images=len(pictures))
        if peer:
            benchmark.extra_info["peer"] = peer
        benchmark.pedantic(once, rounds=1 if peer or smoke else 5, warmup_rounds=0 if peer else 1)

    return run


def sizes(*names):
    return pytest.mark.parametrize("pictures", names, indirect=True)


@sizes("481x321", "4MP", "4K")
def test_normalized_cut(time_each, device):
    time_each("normalized cut", lambda image: normalized_cut(image, 8, device=device))


@sizes("481x321")
def test_normalized_cut_of_pixels(time_each, device):
    time_each("normalized cut", lambda image: normalized_cut(image, 8, nodes="pixels", device=device))


@sizes("481x321")
def test_scikit_image_cut_normalized(time_each):
    graph, segmentation = pytest.importorskip("skimage.graph"), pytest.importorskip("skimage.segmentation")

    def cut(image):
        labels = segmentation.slic(image, n_segments=400, compactness=30)
        return graph.cut_normalized(labels, graph.rag_mean_color(image, labels, mode="similarity"), rng=0)

    time_each("normalized cut", cut, "scikit-image's slic and cut_normalized")


@sizes("481x321", "4MP", "4K")
def test_hierarchy(time_each, device):
    time_each("hierarchy", lambda image: hierarchy(image, device=device))


@sizes("481x321", "4MP")
def test_a_further_cut(time_each, pictures, device):
    time_each("hierarchy", lambda tree: tree.cut(8), items=[hierarchy(image, device=device) for image in pictures])


@sizes("481x321")
def test_scikit_image_felzenszwalb(time_each):
    felzenszwalb = pytest.importorskip("skimage.segmentation").felzenszwalb
    time_each("hierarchy", lambda image: felzenszwalb(image, 100, 0.8, 20), "scikit-image's felzenszwalb")


@sizes("4MP")
@pytest.mark.parametrize("group", ["normalized cut", "hierarchy"])
def test_opencv_graph_segmentation(time_each, group):
    segmenter = pytest.importorskip("cv2").ximgproc.segmentation.createGraphSegmentation(0.8, 100, 20)
    time_each(group, segmenter.processImage, "OpenCV's graph segmentation")


@pytest.mark.parametrize("method", ["normalized_cut", "hierarchy"])
def test_quality(bsds, smoke, device, report, method):
    def segment(image):
        if method == "normalized_cut":
            return [normalized_cut(image, count, device=device) for count in SEGMENTS]
        tree = hierarchy(image, device=device)
        return [tree.cut(threshold=threshold) for threshold in THRESHOLDS]

    scores, best = best_over_split(score_settings(load_split(bsds, "val")[: 2 if smoke else None], segment))
    settings = SEGMENTS if method == "normalized_cut" else THRESHOLDS
    figures = (f"{score:.3f} at {settings[index]:g}" for score, index in zip(scores, best, strict=True))
    report("val ODS: covering {}, PRI {}, VI {}".format(*figures))
    assert smoke or scores.covering >= {"normalized_cut": 0.55, "hierarchy": 0.6}[method]
