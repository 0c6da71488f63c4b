"""Normalized cuts of images, and the pixel graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from gpuseg.graph import pixel_affinity
from gpuseg.methods.normalized_cut import image_eigenvectors, normalized_cut
from gpuseg.stages import spectral
from tests.pictures import QUADRANT_LABELS, QUADRANTS, photograph, random_mask, random_picture, scene
from tests.region_checks import assert_regions, count_pieces

SCENE = scene(np.random.default_rng(0), (10, 13))
each_kind_of_node = pytest.mark.parametrize("nodes", ["regions", "pixels"])


@pytest.mark.parametrize(("shape", "radius"), [((1, 1), 1), ((6, 2), 1.5), ((7, 9), 3.2), ((3, 4), 99), ((3, 4, 5), 2)])
def test_gaussian_affinity_is_the_papers(device, shape, radius):
    rng = np.random.default_rng(0)
    image, mask = scene(rng, shape), rng.random(shape) > 0.2
    places, colours = np.argwhere(np.ones(shape)), image.reshape(-1, 3)
    apart = cdist(places, places)
    expected = np.exp(-((cdist(colours, colours) / 30) ** 2) - (apart / 3) ** 2)
    expected *= (apart > 0) & (apart <= radius) & np.outer(mask, mask)
    options = {"affinity": "gaussian", "sigma_color": 30, "sigma_space": 3, "channel_axis": -1}
    found = pixel_affinity(image, radius, mask=mask, device=device, **options)
    assert isinstance(found, csr_array)
    assert found.has_canonical_format
    assert_allclose(found.toarray(), expected, rtol=1e-10)


def test_a_contour_parts_pixels_of_one_colour(device):
    image = np.full((9, 40), 200, "u1")
    image[:, 10] = 0
    matrix = pixel_affinity(image, 8, device=device).toarray()
    assert_array_equal(matrix, matrix.T)
    assert 0 < matrix[6, 14] < 1e-3 * matrix[30, 38]


def test_the_matrix_is_on_the_images_device(cupy):
    expected = pixel_affinity(SCENE, device="cpu").toarray()
    for device in ("auto", "cpu"):
        assert_allclose(pixel_affinity(cupy.asarray(SCENE), device=device).get().toarray(), expected, rtol=1e-4)


@each_kind_of_node
@pytest.mark.parametrize("n_segments", [None, 4])
def test_quadrants(device, nodes, n_segments):
    options = {"affinity": "gaussian", "sigma_color": 10} if nodes == "pixels" else {}
    labels = normalized_cut(QUADRANTS[10:22, 10:22], n_segments, nodes=nodes, device=device, **options)
    assert_array_equal(labels, QUADRANT_LABELS[10:22, 10:22])


@each_kind_of_node
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_quadrants_by_default(nodes, channels):
    labels = normalized_cut(np.dstack([QUADRANTS] * channels), 4, nodes=nodes, channel_axis=-1, device="cpu")
    assert_array_equal(labels, QUADRANT_LABELS)


@each_kind_of_node
@pytest.mark.parametrize(("device", "seeds"), [("cpu", 25), ("cuda", 3)], indirect=["device"])
def test_exactly_so_many_connected_regions(device, seeds, nodes):
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        image = random_picture(rng, 12)
        mask = random_mask(rng, image.shape[:2])
        present = np.ones(image.shape[:2], bool) if mask is None else mask
        for count in (min(rng.integers(1, 12), present.sum()), present.sum(), None):
            labels = normalized_cut(image, count, nodes=nodes, channel_axis=-1, mask=mask, device=device)
            expected = max(count or labels.max(), count_pieces(present, 2))
            assert_regions(labels, present, expected, 1 if mask is None else 2)


@each_kind_of_node
@pytest.mark.parametrize("method", spectral.METHODS)
def test_every_method(nodes, method):
    labels = normalized_cut(SCENE, 5, nodes=nodes, method=method, device="cpu")
    assert_regions(labels, np.ones((10, 13), bool), 5, 1)


@each_kind_of_node
def test_flat_and_empty_images(nodes):
    assert_array_equal(normalized_cut(np.zeros((20, 20)), nodes=nodes), 1)
    assert_regions(normalized_cut(np.zeros((20, 20)), 3, nodes=nodes), np.ones((20, 20), bool), 3, 1)
    assert_array_equal(normalized_cut(np.full((4, 4), np.nan), 2, nodes=nodes), 0)


def test_a_photograph_repeats_and_max_ncut_sets_its_scale():
    image = photograph("coffee")
    labels = normalized_cut(image, 8, device="cpu")
    assert_regions(labels, np.ones(image.shape[:2], bool), 8, 1)
    assert_array_equal(normalized_cut(image, 8, device="cpu"), labels)
    few, usual, many = (
        normalized_cut(image, device="cpu", **options).max() for options in ({"max_ncut": 0}, {}, {"max_ncut": 0.1})
    )
    assert 1 == few < usual < many


def test_thousands_of_segments():
    image = photograph()[:160, :256]
    assert_regions(normalized_cut(image, 2000, device="cpu"), np.ones((160, 256), bool), 2000, 1)


def test_own_superpixels_are_kept_whole(device):
    blocks = np.kron(np.arange(16).reshape(4, 4), np.ones((8, 8), int))
    assert_array_equal(normalized_cut(QUADRANTS, 4, regions=blocks, device=device), QUADRANT_LABELS)
    assert_array_equal(normalized_cut(QUADRANTS, 16, regions=blocks, device=device), blocks + 1)
    assert normalized_cut(QUADRANTS, 20, regions=blocks, device=device).max() == 20


def test_eigenvectors_as_pictures(device):
    mask = np.ones((10, 13), bool)
    mask[2:4, 5] = False
    values, pictures = image_eigenvectors(SCENE, 3, nodes="pixels", mask=mask, device=device)
    matrix = pixel_affinity(SCENE, mask=mask, device=device).toarray()[np.ix_(mask.ravel(), mask.ravel())]
    degree = np.diag(matrix.sum(axis=1))
    expected, vectors = eigh(degree - matrix, degree, subset_by_index=(0, 2))
    assert_allclose(values, expected, rtol=0.01, atol=1e-12)
    assert_allclose(abs(pictures[:, mask] @ degree @ vectors), np.eye(3), atol=0.01)
    assert np.isnan(pictures[:, ~mask]).all()
    values, pictures = image_eigenvectors(QUADRANTS, 4, device=device)
    assert pictures.shape == (4, 32, 32)
    assert max(np.ptp(pictures[1][label == QUADRANT_LABELS]) for label in range(1, 5)) < 0.05 * np.ptp(pictures[1])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_segments": 131}, ValueError, r"n_segments=131.*at most 130"),
        ({"n_segments": 0}, ValueError, "n_segments=0"),
        ({"nodes": "voxels"}, ValueError, "nodes='voxels'"),
        ({"radius": 3}, ValueError, r"radius=3.*nodes='pixels'"),
        ({"nodes": "pixels", "radius": 0.5}, ValueError, "radius=0.5"),
        ({"nodes": "pixels", "sigma_color": 5}, ValueError, r"sigma_color=5.*'gaussian'"),
        ({"nodes": "pixels", "regions": np.ones((10, 13), int)}, ValueError, "regions="),
        ({"max_ncut": -1}, ValueError, "max_ncut=-1"),
        ({"colour": 1}, TypeError, "colour=1"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        normalized_cut(SCENE, **options)


def test_too_many_links_are_refused_at_once():
    with pytest.raises(MemoryError, match=r"radius=400.*GiB.*nystrom"):
        pixel_affinity(np.zeros((256, 256)), 400, device="cpu")
