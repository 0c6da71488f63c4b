import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from scipy.cluster import hierarchy as clustering
from scipy.spatial.distance import squareform

import gpuseg
from gpuseg.methods.hierarchy import hierarchy
from tests.pictures import QUADRANT_LABELS, QUADRANTS, discs, photograph, random_mask, random_picture, scene
from tests.region_checks import assert_regions, count_pieces, objects_found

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


@pytest.mark.parametrize(("side", "count", "radius"), [(256, 9, 12), (1024, 4, 6), (768, 144, 8)])
def test_plain_objects_are_kept_whatever_their_share(side, count, radius):
    image, truth = discs(side, count, radius)
    tree = hierarchy(image, device="cpu")
    cuts = tree.cut(count + 1), tree.cut(), *(gpuseg.normalized_cut(image, n, device="cpu") for n in (count + 1, None))
    assert [(objects_found(labels, truth), labels.max()) for labels in cuts] == [(count, count + 1)] * 4


def test_min_size_is_the_smallest_object_to_keep():
    small, large = discs(640, 9, 4), discs(640, 4, 16)
    image = np.hstack([small[0], large[0]])
    fine, coarse = hierarchy(image).cut(), hierarchy(image, min_size=500).cut()
    assert (objects_found(fine[:, :640], small[1]), objects_found(fine[:, 640:], large[1])) == (9, 4)
    assert (coarse.max(), objects_found(coarse[:, 640:], large[1])) == (5, 4)


def _halves(left, right):
    return np.hstack([left[:, :40], right[:, 40:]]).round().clip(0, 255).astype(np.uint8)


_ROWS, _COLUMNS = np.indices((96, 112))
_NOISE = np.random.default_rng(0).normal(size=(96, 112))
ONE_CUE = {
    "lightness": _halves(120 + 3 * _NOISE, 135 + 3 * _NOISE),
    "chroma": _halves(3 * _NOISE[..., None] + [140, 120, 120], 3 * _NOISE[..., None] + [115, 129, 120]),
    "texture": _halves(128 + 2 * _NOISE, 128 + 25 * _NOISE),
    "a line": _halves(*[150 + 4 * _NOISE - 90 * (_COLUMNS == 40)] * 2),
    "a soft edge": _halves(*[120 + 4 * _NOISE + 40 * np.tanh((_COLUMNS - 39.5) / 5)] * 2),
}


@pytest.mark.parametrize("cue", ONE_CUE)
def test_each_cue_alone_makes_a_boundary(cue):
    assert gpuseg.metrics.covering(hierarchy(ONE_CUE[cue]).cut(2), _COLUMNS < 40) > 0.9


@pytest.mark.parametrize("image", [np.zeros((40, 50)), SCENE])
def test_more_regions_than_leaves(device, image):
    mask = np.random.default_rng(0).random(image.shape[:2]) > 0.15
    tree = hierarchy(image, mask=mask, device=device)
    coarser = tree.cut(tree.n_leaves)
    for count in (tree.n_leaves + 1, tree.n_leaves + 19, 300, mask.sum()):
        labels = tree.cut(count)
        assert_regions(labels, mask, count, 2)
        assert same_partition(labels, labels * 10_000 + coarser)
        coarser = labels


def test_boxes_and_masks_follow_the_linkage(device):
    mask = np.indices((20, 26))[1] != 8
    tree = hierarchy(SCENE, mask=mask, min_size=12, device=device)
    leaves, boxes, nodes = tree.cut(tree.n_leaves), tree.boxes(), clustering.to_tree(tree.linkage, rd=True)[1]
    assert len(boxes) == len(nodes)
    for node in nodes[:: 1 if device == "cpu" else 7]:
        expected = np.isin(leaves - 1, node.pre_order())
        assert_array_equal(tree.mask(node.id), expected, strict=True)
        ((rows, columns),) = ndimage.find_objects(expected * 1)
        assert_array_equal(boxes[node.id], [rows.start, columns.start, rows.stop, columns.stop])
    with pytest.raises(ValueError, match=f"node={len(nodes)}"):
        tree.mask(len(nodes))


def test_each_marker_gets_its_object(device):
    image, truth = discs(48, 4, 7)
    markers = np.zeros_like(truth)
    markers[0, :9] = 70
    for label in range(1, 5):
        markers[tuple(np.round(ndimage.center_of_mass(truth == label)).astype(int))] = 10 * label
    labels = hierarchy(image, device=device).cut(markers=markers)
    assert (labels == np.where(truth, 10 * truth, 70)).mean() > 0.97


def test_markers_share_a_leaf_by_distance(device):
    markers, mask = np.zeros((9, 30), int), np.indices((9, 30))[1] != 24
    markers[4, [2, 17, 24]] = 5, 3, 9
    labels = hierarchy(np.zeros((9, 30)), mask=mask, device=device).cut(markers=markers)
    assert_array_equal(labels, np.tile([5] * 10 + [3] * 14 + [0] * 6, (9, 1)))


def test_markers_flood_the_tree_as_a_watershed_does():
    tree, rng = hierarchy(photograph()[:120, 150:300]), np.random.default_rng(0)
    leaves, distances = tree.cut(tree.n_leaves), squareform(clustering.cophenet(tree.linkage))
    marked = rng.choice(tree.n_leaves, 9, replace=False)
    markers = np.where(np.isin(leaves - 1, marked), leaves, 0)
    labels = tree.cut(markers=markers)
    assert_array_equal(distances[leaves - 1, labels - 1], distances[:, marked].min(axis=1)[leaves - 1])
    assert all(count_pieces(labels == leaf + 1, 1) == 1 for leaf in marked)


def test_only_counts_reach_the_host(fake_cupy):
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
        ({}, {"n_segments": 0.3}, ValueError, r"cut\(threshold=0.3\)"),
        ({}, {"markers": np.zeros((20, 26), int)}, ValueError, "markers runs from 0 to 0"),
        ({}, {"markers": np.ones((20, 26))}, TypeError, "markers has dtype float64"),
        ({}, {"markers": np.ones((3, 3), int)}, ValueError, r"markers has shape \(3, 3\)"),
        ({"min_size": 5, "regions": np.ones((20, 26), int)}, {}, ValueError, "min_size=5 has no effect"),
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


def test_a_tree_with_no_pixel_says_that_it_has_no_node():
    with pytest.raises(ValueError, match="every pixel is left out"):
        gpuseg.hierarchy(np.full((8, 8), np.nan)).mask(0)
