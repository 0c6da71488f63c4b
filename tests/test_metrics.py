"""The metrics against their definitions, and against scikit-image."""

import numpy as np
import pytest
from skimage.metrics import variation_of_information

from gpuseg import metrics
from gpuseg.io import Image


def reference_scores(labels, truth):
    a, b = labels.ravel(), truth.ravel()
    covering = sum(
        (b == t).mean() * max(((a == s) & (b == t)).sum() / ((a == s) | (b == t)).sum() for s in np.unique(a))
        for t in np.unique(b)
    )
    agree = (a[:, None] == a) == (b[:, None] == b)
    return covering, agree[np.triu_indices(len(a), 1)].mean(), variation_of_information(a, b).sum()


@pytest.mark.parametrize("shape", [(60,), (9, 11), (3, 4, 5)])
@pytest.mark.parametrize("n_regions", [1, 4, 50])
def test_scores_match_the_definitions(shape, n_regions):
    labels, *truths = np.random.default_rng(0).integers(0, n_regions, (4, *shape))
    expected = np.mean([reference_scores(labels, truth) for truth in truths], axis=0)
    assert metrics.scores(labels, truths) == pytest.approx(expected)
    singly = [each(labels, truths) for each in (metrics.covering, metrics.rand_index, metrics.variation_of_information)]
    assert singly == pytest.approx(expected)


@pytest.mark.parametrize(
    "values",
    [
        np.array([-3, 0, 2]),
        np.array([-128, 0, 127], "i1"),
        np.array([-(2**63), 5, 2**63 - 1]),
        np.array([2**64 - 3, 2**64 - 2, 2**64 - 1], "u8"),
        np.array([-1.0, 0.0, 1e30]),
        np.array([1, 2, 300], ">u2"),
    ],
)
def test_the_values_of_labels_do_not_matter(values):
    labels, truth = np.random.default_rng(1).integers(0, 3, (2, 20, 20))
    assert metrics.scores(values[labels], values[truth]) == pytest.approx(metrics.scores(labels, truth))


def test_truths_come_in_any_container():
    labels, truth = np.random.default_rng(2).integers(0, 2, (2, 2, 2))
    expected = metrics.scores(labels, truth)
    for truths in ([truth], (truth, truth), np.stack([truth] * 2), truth.tolist(), iter([truth]), truth == 1):
        assert metrics.scores(labels, truths) == expected


def test_tensors():
    torch = pytest.importorskip("torch")
    labels = np.random.default_rng(3).integers(0, 5, (3, 6, 7))
    tensor = torch.from_numpy(labels)
    assert metrics.scores(tensor[0], tensor[1:]) == metrics.scores(labels[0], labels[1:])


@pytest.mark.parametrize("side", [1, 500])
def test_a_region_for_each_pixel_matches_itself_exactly(side):
    labels = np.arange(side * side).reshape(side, side)
    assert metrics.scores(labels, labels[::-1]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("labels", "truths", "error", "message"),
    [
        (np.ones((2, 3)), np.ones((3, 2)), ValueError, r"\(2, 3\), not \(3, 2\)"),
        (np.ones((2, 3)), [np.ones((2, 3)), np.ones((2, 2))], ValueError, "shape of labels"),
        (np.ones((0, 3)), np.ones((0, 3)), ValueError, "labels is empty"),
        ([1, 2], [], ValueError, "truths is empty"),
        ([0.5, 1], [1, 2], ValueError, "labels must hold whole numbers"),
        ([1, 2], [1, np.inf], ValueError, "truths must hold whole numbers"),
        ([1j, 2], [1, 2], TypeError, "complex"),
    ],
)
def test_bad_input(labels, truths, error, message):
    with pytest.raises(error, match=message):
        metrics.scores(labels, truths)


def test_a_label_file_is_told_from_its_pixels():
    image = Image(np.ones((2, 2), int), None, None, None, {"axes": "YX"})
    for name, arguments in {"labels": (image, image.pixels), "truths": (image.pixels, image)}.items():
        with pytest.raises(TypeError, match=rf"{name} is a gpuseg.io.Image, and not an array; give its \.pixels"):
            metrics.covering(*arguments)
