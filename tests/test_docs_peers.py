"""The differences that docs/coming-from.md lists, shown on the other libraries. Its examples show the likenesses."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import gpuseg
from tests.pictures import photograph

cv2 = pytest.importorskip("cv2")
skimage = pytest.importorskip("skimage")
sklearn = pytest.importorskip("sklearn")

IMAGE = photograph("coffee")[::4, ::4].copy()
POINTS, _ = sklearn.datasets.make_blobs(90, centers=[[0, 0], [7, 0], [0, 7]], random_state=0)
AFFINITY = sklearn.metrics.pairwise.rbf_kernel(POINTS, gamma=0.1)


@pytest.mark.parametrize(
    ("image", "data_range"), [(IMAGE / 255, None), (IMAGE * 1.0, 1), (IMAGE * np.uint16(16), 65535)]
)
def test_the_data_range_that_matches_scikit_image(image, data_range):
    theirs = skimage.segmentation.felzenszwalb(image, 100)
    assert_array_equal(gpuseg.felzenszwalb(image, data_range=data_range, start_label=0), theirs)
    assert np.array_equal(gpuseg.felzenszwalb(image, start_label=0), theirs) == (data_range is None)


def test_scikit_image_keeps_an_edge_at_the_threshold():
    pair = np.array([[0, 255]], np.uint8)
    assert skimage.segmentation.felzenszwalb(pair, 255, 0, 0).tolist() == [[0, 1]]
    assert gpuseg.felzenszwalb(pair, 255, 0, 0, start_label=0).tolist() == [[0, 0]]


def test_drawings_and_scores():
    labels, truth = gpuseg.felzenszwalb(IMAGE, start_label=0), gpuseg.mean_shift(IMAGE)
    theirs, ours = skimage.color.label2rgb(labels, IMAGE, kind="avg"), gpuseg.draw.mean_color(IMAGE, labels)
    assert (theirs[labels == 0].any(), ours[labels == 0].any()) == (False, True)
    assert set((ours - theirs)[labels > 0].ravel()) == {0, 1}
    scores = gpuseg.metrics.scores(labels, truth)
    assert_allclose(scores.variation_of_information, skimage.metrics.variation_of_information(labels, truth).sum())
    assert_allclose(scores.rand_index, sklearn.metrics.rand_score(truth.ravel(), labels.ravel()))


def test_the_order_of_channels_matters_only_in_cielab():
    bgr = IMAGE[..., ::-1]
    assert_array_equal(gpuseg.felzenszwalb(bgr), gpuseg.felzenszwalb(IMAGE))
    assert_array_equal(gpuseg.mean_shift(bgr, color_space="raw"), gpuseg.mean_shift(IMAGE, color_space="raw"))
    assert not np.array_equal(gpuseg.mean_shift(bgr), gpuseg.mean_shift(IMAGE))


def test_opencvs_graph_defaults_units_and_blur():
    theirs = cv2.ximgproc.segmentation.createGraphSegmentation()
    assert (theirs.getSigma(), theirs.getK(), theirs.getMinSize()) == (0.5, 300, 100)
    counts = IMAGE * np.float32(4)
    blurred = cv2.GaussianBlur(counts, (0, 0), 0.5)
    assert_allclose(blurred, gaussian_filter(counts, (0.5, 0.5, 0), mode="mirror"), atol=1e-3)
    ours = gpuseg.felzenszwalb(blurred, 300, 0, 100, connectivity=1, data_range=255, start_label=0)
    assert_array_equal(ours, theirs.processImage(counts))


def test_opencvs_mean_shift_has_a_square_window_and_takes_only_colour_bytes():
    image = np.full((15, 15, 3), 200, np.uint8)
    image[7, 7], image[0, 0] = 0, 8
    assert cv2.pyrMeanShiftFiltering(image, 7, 16, maxLevel=0)[7, 7, 0] == 4
    assert gpuseg.mean_shift_filter(image, 7, 16, color_space="raw")[7, 7, 0] == 0
    for other in (image[..., 0].copy(), image.astype(np.float32)):
        with pytest.raises(cv2.error, match="8-bit, 3-channel"):
            cv2.pyrMeanShiftFiltering(other, 7, 16)


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("MeanShift", {"n_jobs"}),
        ("SpectralClustering", {"n_jobs", "eigen_solver", "n_init", "degree", "coef0", "kernel_params", "verbose"}),
    ],
)
def test_estimators_have_scikit_learns_other_options_and_defaults(name, left_out):
    theirs, ours = (getattr(module, name)().get_params() for module in (sklearn.cluster, gpuseg.cluster))
    assert dict(theirs.items() - ours.items()).keys() == left_out


def test_mean_shift_types():
    modules = sklearn.cluster, gpuseg.cluster
    theirs, ours = (module.MeanShift(bandwidth=2).fit(POINTS.astype(np.float32)) for module in modules)
    assert (theirs.labels_.dtype, theirs.cluster_centers_.dtype) == (np.int64, np.float32)
    assert (ours.labels_.dtype, ours.cluster_centers_.dtype) == (np.int32, np.float64)
    assert inspect.signature(sklearn.cluster.MeanShift).parameters["bandwidth"].kind is inspect.Parameter.KEYWORD_ONLY


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (AFFINITY + np.eye(90, k=1), {"affinity": "precomputed"}),
        (AFFINITY - 1e-3, {"affinity": "precomputed"}),
        (POINTS, {"affinity": "laplacian"}),
        (POINTS, {"assign_labels": "cluster_qr"}),
        (POINTS, {"gamma": 0}),
    ],
)
def test_what_only_scikit_learn_takes(data, options):
    assert len(sklearn.cluster.SpectralClustering(3, random_state=0, **options).fit_predict(data)) == 90
    with pytest.raises(ValueError, match=r"(?i)affinity|assign_labels|gamma"):
        gpuseg.cluster.SpectralClustering(3, **options).fit(data)


def test_the_embedding_is_scikit_learns_without_the_diagonal():
    theirs = np.abs(sklearn.manifold.spectral_embedding(AFFINITY, n_components=2, random_state=0))
    loopless, whole = (np.abs(gpuseg.graph.eigenvectors(w, 3)[1][:, 1:]) for w in (AFFINITY - np.eye(90), AFFINITY))
    assert_allclose(loopless, theirs, atol=1e-6)
    assert np.abs(whole - theirs).max() > 1e-4
