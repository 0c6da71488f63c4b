"""The greedy merge against a plain one, and exact numbers of regions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg
from gpuseg.backend.devices import CPU
from gpuseg.inputs import open_picture
from gpuseg.stages.regions import merge_tree
from gpuseg.stages.regions.merge_down import merge_down
from gpuseg.stages.regions.region_graph import BINS, TEXTURE_SHARE, RegionGraph
from tests.pictures import QUADRANT_LABELS, QUADRANTS, random_mask, random_picture, scene
from tests.region_checks import assert_regions, count_pieces


def random_graph(rng, nodes):
    ends = np.argwhere(np.triu(rng.random((nodes, nodes)) < rng.choice([0.1, 0.4]), 1)).astype("i4", order="C")
    size = rng.integers(1, 99, nodes).astype(float)
    histograms = (rng.dirichlet(np.ones(2 * BINS), nodes) * size[:, None]).astype("f4")
    return RegionGraph(ends, rng.integers(1, 9, len(ends)).astype(float), rng.random(len(ends)), size, histograms)


def plain_merges(graph):
    """Price every pair of groups from scratch before each merge."""
    price, group, merges = merge_tree.PRICE, np.arange(len(graph.size)), []
    evidence = (graph.strength + merge_tree.LEAST_STRENGTH) ** merge_tree.STRENGTH_POWER

    def cost(a, b):
        shared = (ends == (a, b)).all(axis=1)
        n, m = (graph.size[group == side].sum() for side in (a, b))
        p, q = graph.histograms[group == a].sum(axis=0) / n, graph.histograms[group == b].sum(axis=0) / m
        perimeter = min(graph.length[(ends == side).sum(axis=1) == 1].sum() for side in (a, b))
        return (
            np.average(evidence[shared], weights=graph.length[shared])
            * (((p**0.5 - q**0.5) ** 2).sum() + price.unlike_floor) ** price.unlike_power
            * (n * m / (n + m) / graph.size.sum()) ** price.size_power
            / (graph.length[shared].sum() / perimeter + price.contact_floor) ** price.contact_power
            * np.exp(price.rough_rate * abs((p - q)[BINS:] @ np.linspace(0, 1, BINS)) / TEXTURE_SHARE)
        )

    while True:
        ends = np.sort(group[graph.ends], axis=1)
        if not (pairs := {(a, b) for a, b in ends.tolist() if a != b}):
            return merges
        merges.append(min((cost(*pair), *pair) for pair in pairs))
        group[group == merges[-1][2]] = merges[-1][1]


@pytest.mark.parametrize("seed", range(8))
def test_merges_equal_the_plain_ones(seed):
    graph = random_graph(np.random.default_rng(seed), 18)
    found, expected = merge_tree.merge_regions(graph), np.array(plain_merges(graph))
    assert_array_equal(found.pairs, expected[:, 1:])
    assert_allclose(found.height, np.maximum.accumulate(np.log(expected[:, 0])), atol=2e-3)
    for merges in range(len(expected) + 1):
        a, b = found.groups(merges)[graph.ends].T
        assert_array_equal(a == b, found.closed_by < merges)


def test_a_background_takes_in_many_specks():
    specks = 50_000
    ends = np.column_stack([np.zeros(specks), np.arange(1, specks + 1)]).astype("i4")
    size, strength = np.r_[1e6, np.ones(specks)], np.random.default_rng(0).permutation(specks) / specks + 1
    graph = RegionGraph(ends, np.ones(specks), strength, size, np.outer(size, np.eye(2 * BINS)[0]).astype("f4"))
    groups = merge_tree.merge_regions(graph, 11).groups()
    assert_array_equal(groups[1:] > 0, strength >= np.sort(strength)[-10])


def down(image, n_segments, device="cpu", mask=None, connectivity=None, channel_axis=-1, **options):
    def finer(fineness):
        labels = gpuseg.felzenszwalb(picture, 100 * fineness, 0, int(20 * fineness), connectivity=connectivity)
        return picture.backend.adopt(labels)

    picture = open_picture(image, channel_axis, mask, None, device, lambda *_: 1)
    return CPU.adopt(merge_down(picture, n_segments, finer, connectivity=connectivity, **options))


@pytest.mark.parametrize("seed", range(30))
def test_exactly_so_many_connected_regions(seed):
    rng = np.random.default_rng(seed)
    image, connectivity = random_picture(rng, 24), 1 + seed % 2
    mask = random_mask(rng, image.shape[:2])
    present = np.ones(image.shape[:2], bool) if mask is None else mask
    for n_segments in {1, rng.integers(present.sum()) + 1, min(5, present.sum()), present.sum()}:
        labels = down(image, n_segments, mask=mask, connectivity=connectivity)
        assert_regions(labels, present, max(n_segments, count_pieces(present, connectivity)), connectivity)


@pytest.mark.parametrize("n_segments", [3, 150])
def test_devices_agree(cupy, n_segments):
    rng = np.random.default_rng(0)
    image, mask = scene(rng, (14, 17)) // 64 * 64, rng.random((14, 17)) > 0.3
    assert_array_equal(down(image, n_segments, "cuda", mask), down(image, n_segments, "cpu", mask), strict=True)


def test_a_flat_image_is_split_evenly():
    assert_array_equal(down(np.zeros((32, 32, 1)), 4), QUADRANT_LABELS)


def test_a_volume():
    volume = scene(np.random.default_rng(0), (6, 9, 8), 1)
    assert_regions(down(volume, 7), np.ones((6, 9, 8), bool), 7, 3)


def test_start_label_and_refusals():
    assert_array_equal(down(QUADRANTS, 4, channel_axis=None, start_label=2**31), QUADRANT_LABELS + 2**31 - 1)
    with pytest.raises(ValueError, match=r"n_segments=1025.*at most 1024"):
        down(QUADRANTS, 1025, channel_axis=None)
    with pytest.raises(ValueError, match=r"n_segments=257.*at most 256"):
        down(QUADRANTS, 257, channel_axis=None, mask=QUADRANT_LABELS == 1)
    assert_array_equal(down(QUADRANTS, 3, channel_axis=None, mask=QUADRANT_LABELS == 0), 0)
