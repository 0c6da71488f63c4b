"""Normalized cuts and hierarchies of images, beside scikit-image and OpenCV."""

import math

import pytest

from gpuseg import felzenszwalb, hierarchy, normalized_cut
from gpuseg.bench.peers import OPENCV_GRAPH, SKIMAGE_CUT, SKIMAGE_GRAPH

SMALL_PHOTOS = 5


@pytest.fixture
def pictures(request, small_photos, photos, photo_4k):
    return {"481x321": small_photos[:SMALL_PHOTOS], "4MP": photos, "4K": [photo_4k]}[request.param]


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


@sizes("481x321", "4MP", "4K")
def test_hierarchy(time_each, device):
    time_each("hierarchy", lambda image: hierarchy(image, device=device))


@sizes("4MP")
def test_hierarchy_of_large_objects(time_each, device):
    time_each("hierarchy", lambda image: hierarchy(image, min_size=500, device=device))


@sizes("481x321", "4MP")
def test_felzenszwalb_beside_it(time_each, device):
    time_each("hierarchy", lambda image: felzenszwalb(image, device=device))


@sizes("481x321")
def test_thousands_of_segments(time_each, device):
    time_each("normalized cut", lambda image: normalized_cut(image, 2000, device=device))


@sizes("481x321", "4MP")
def test_a_further_cut(time_each, pictures, device):
    time_each("hierarchy", lambda tree: tree.cut(8), items=[hierarchy(image, device=device) for image in pictures])


@pytest.mark.parametrize(
    ("pictures", "group", "peer"),
    [
        ("481x321", "normalized cut", SKIMAGE_CUT),
        ("481x321", "hierarchy", SKIMAGE_GRAPH),
        ("4MP", "normalized cut", OPENCV_GRAPH),
        ("4MP", "hierarchy", OPENCV_GRAPH),
    ],
    indirect=["pictures"],
    ids=lambda value: getattr(value, "name", value),
)
def test_peer(time_each, small_photos, group, peer):
    if not peer.installed:
        pytest.skip(f"{peer.name} is not installed")
    peer.run(small_photos[0][:64, :64].copy())
    time_each(group, peer.run, peer.name)
