import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster import hierarchy as clustering

import gpuseg
from gpuseg.methods.hierarchy import hierarchy
from tests.pictures import QUADRANT_LABELS, QUADRANTS, photograph, random_mask, random_picture, scene
from tests.region_checks import assert_regions, count_pieces

SCENE = scene(np.random.default_rng(0), (20, 26))


def borders(labels):
    differs = np.zeros(labels.shape, bool)
    differs[:-1] |= labels[:-1] != labels[1:]
    differs[:, :-1] |= labels[:, :-1] != labels[:, 1:]
    return differs


def same_partition(a, b):
    return len(np.unique(a)) == len(np.unique(b)) == len(np.unique(np.c_[a.ravel(), b.ravel()], axis=0))


@pytest.mark.parametrize("channels", [1, 2, 3, 7])
def test_quadrants(device, channels):
    tree = hierarchy(np.dstack([QUADRANTS] * channels), channel_axis=-1, device=device)
    assert_array_equal(tree.cut(4), QUADRANT_LABELS)
    assert_array_equal(tree.cut(), QUADRANT_LABELS)
    assert_array_equal(tree.cut(4, start_label=0), QUADRANT_LABELS - 1)


@pytest.mark.parametrize(("device", "seeds"), [("cpu", 40), ("cuda", 5)], indirect=["device"])
def test_cuts_are_exact_connected_and_nested(device, seeds):
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        image = random_picture(rng, 18)
        mask = random_mask(rng, image.shape[:2])
        present = np.ones(image.shape[:2], bool) if mask is None else mask
        tree, coarser = hierarchy(image, channel_axis=-1, mask=mask, device=device), present
        for count in sorted({1, *rng.integers(1, tree.n_leaves + 1, 3), tree.n_leaves}):
            labels = tree.cut(count)
            assert_regions(labels, present, max(count, count_pieces(present, 2)), 1 if mask is None else 2)
            assert same_partition(labels, labels * 1000 + coarser)
            coarser = labels


def test_thresholds_contours_and_linkage_agree(device):
    tree = hierarchy(SCENE, device=device)
    contours, linkage, leaves = tree.contours(), tree.linkage, tree.cut(tree.n_leaves)
    assert contours.dtype == np.float32
    assert clustering.is_valid_linkage(linkage)
    assert clustering.is_monotonic(linkage)
    assert linkage[-1, 3] == tree.n_leaves
    for threshold in (0, 0.1, 0.3, tree.strengths[-3], 0.85, 1):
        labels = tree.cut(threshold=threshold)
        assert_array_equal(contours > threshold, borders(labels))
        assert same_partition(labels, clustering.fcluster(linkage, threshold, "distance")[leaves - 1])
    assert_array_equal(tree.cut(threshold=0), leaves)
    assert tree.cut(threshold=1).max() == 1


def test_pieces_of_a_mask_stay_apart():
    mask = np.ones(SCENE.shape[:2], bool)
    mask[:, [8, 17]] = False
    tree = hierarchy(SCENE, mask=mask)
    assert tree.cut(1).max() == tree.cut(threshold=1).max() == 3
    assert clustering.is_valid_linkage(tree.linkage)
    assert_array_equal(tree.linkage[-2:, 2], 1)
    assert not tree.contours()[~mask].any()


def test_nothing_to_merge(device):
    flat, empty = (hierarchy(np.full((5, 6), value), device=device) for value in (3.0, np.nan))
    assert (flat.n_leaves, empty.n_leaves) == (1, 0)
    assert_array_equal(flat.cut(), 1)
    assert_array_equal(empty.cut(2), 0)
    for tree in (flat, empty):
        assert tree.linkage.shape == (0, 4)
        assert_array_equal(tree.contours(), 0)


def test_own_regions(device):
    regions = gpuseg.felzenszwalb(SCENE, 10, min_size=4, device="cpu")
    for given in (regions, 5 - regions, regions.astype("u8") << np.uint64(55)):
        tree = hierarchy(SCENE, regions=given, device=device)
        assert_array_equal(tree.cut(tree.n_leaves), regions)
    assert hierarchy(SCENE, regions=np.indices((20, 26))[1] // 2 % 2, device=device).n_leaves == 13


def test_own_boundaries_split_a_flat_image(device):
    boundaries = np.zeros((24, 30))
    boundaries[:, 10], boundaries[15, 11:] = 8, 3
    tree = hierarchy(np.zeros((24, 30)), boundaries=boundaries, device=device)
    rows, cols = np.indices(boundaries.shape)
    off = boundaries == 0
    assert same_partition(tree.cut(2)[off], (cols > 10)[off])
    assert same_partition(tree.cut(3)[off], ((cols > 10) * (1 + (rows > 15)))[off])


def test_a_large_image_has_boundaries_true_to_the_pixel():
    rows, cols = np.indices((900, 1100))
    truth = 1 + (np.hypot(rows - 400, cols - 500) < 250) + 2 * (rows + cols > 1500)
    image = np.array([[0, 0, 0], [30, 60, 200], [220, 80, 40], [90, 200, 90]], "u1")[truth]
    assert_array_equal(hierarchy(image, device="cpu").cut(3), truth)


def test_a_large_image_with_a_mask():
    image, mask = photograph().repeat(2, 0), np.random.default_rng(0).random((1024, 512)) > 0.05
    mask[500:503] = False
    labels = hierarchy(image, mask=mask, device="cpu").cut(9)
    assert_regions(labels, mask, 9, 2)
    assert_array_equal(hierarchy(image * mask[..., None], mask=mask, device="cpu").cut(9), labels)


def test_twice_the_size_gives_about_the_same_regions():
    small = photograph("coffee")
    halved = hierarchy(small.repeat(2, 0).repeat(2, 1), device="cpu").cut(8)[::2, ::2]
    assert gpuseg.metrics.covering(halved, hierarchy(small, device="cpu").cut(8)) > 0.7


def test_only_the_region_graph_reaches_the_host(fake_cupy):
    image = fake_cupy.asarray(QUADRANTS.repeat(4, 0).repeat(4, 1))
    tree = hierarchy(image)
    labels, _ = tree.cut(), tree.contours()
    assert fake_cupy.traffic.bytes_to_host < image.nbytes / 8
    assert_array_equal(labels.get()[::4, ::4], QUADRANT_LABELS)


def test_results_are_of_the_images_kind(cupy):
    tree = hierarchy(cupy.asarray(SCENE))
    assert_array_equal(tree.cut(5).get(), hierarchy(SCENE, device="cpu").cut(5))
    assert isinstance(tree.contours(), cupy.ndarray)


@pytest.mark.parametrize(
    ("building", "cutting", "error", "message"),
    [
        ({}, {"n_segments": 10_000}, ValueError, r"n_segments=10000.*leaves"),
        ({}, {"n_segments": 0}, ValueError, "n_segments=0"),
        ({}, {"n_segments": 2, "threshold": 0.5}, ValueError, "only one"),
        ({}, {"threshold": 1.5}, ValueError, "threshold=1.5"),
        ({"regions": np.ones((3, 3), int)}, {}, ValueError, r"regions has shape \(3, 3\)"),
        ({"regions": np.ones((20, 26))}, {}, TypeError, "regions has dtype float64"),
        ({"boundaries": np.ones((3, 3))}, {}, ValueError, r"boundaries has shape \(3, 3\)"),
        ({"boundaries": np.full((20, 26), -1)}, {}, ValueError, "boundaries runs from -1"),
        ({"boundaries": np.full((20, 26), np.nan)}, {}, ValueError, "boundaries runs from nan"),
    ],
)
def test_bad_arguments_are_named(building, cutting, error, message):
    with pytest.raises(error, match=message):
        hierarchy(SCENE, **building).cut(**cutting)
