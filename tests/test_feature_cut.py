import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

from gpuseg import graph
from gpuseg.backend import cpu
from gpuseg.backend.blas import serial_blas
from gpuseg.methods.feature_cut import feature_cut
from gpuseg.metrics import rand_index
from gpuseg.stages.spectral import thresholded
from tests import graphs


def smooth_features(seed, shape):
    return gaussian_filter(np.random.default_rng(seed).normal(size=(*shape, 24)), (2, 2, 0))


def affinity_of(features, tau=0.2):
    rows = features.reshape(-1, features.shape[-1])
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return np.where(rows @ rows.T > tau, 1, 1e-5)


@serial_blas()
def token_cut(features, tau=0.2):
    vector = scipy.linalg.eigh(*graphs.pencil(affinity_of(features, tau), "normalized_cut"))[1][:, 1]
    upper = vector > vector.mean()
    return 1 + (upper != upper[0]).reshape(features.shape[:-1])


@pytest.mark.parametrize("shape", [(5, 7), (13, 14)])
def test_equals_token_cut(device, shape):
    features = smooth_features(0, shape)
    assert_array_equal(feature_cut(features, tau=0.2, device=device), token_cut(features))


@pytest.mark.parametrize(("seed", "tau"), list(enumerate([0, 0.2, 0.2, 0.5, 0.8])))
def test_equals_token_cut_in_many_bands(monkeypatch, seed, tau):
    monkeypatch.setattr(thresholded, "PANEL", 100)
    monkeypatch.setattr(cpu, "BAND_WORK", 1 << 14)
    features = smooth_features(seed, (23, 25))
    assert_array_equal(feature_cut(features, tau=tau, device="cpu"), token_cut(features, tau))


@pytest.mark.parametrize("method", ["discretize", "recursive", "merge", "condense"])
def test_many_ways_agree_with_the_explicit_graph(device, method):
    features, options = smooth_features(1, (9, 11)), {"method": method, "split": "best", "device": device}
    expected = graph.normalized_cut(affinity_of(features), 4, **options)
    assert_array_equal(feature_cut(features, 4, tau=0.2, start_label=0, **options).ravel(), expected)


def test_missing_patches_are_left_out(device):
    features, mask = smooth_features(2, (6, 6)), np.ones((6, 6), bool)
    features[0, 0, 3], mask[2] = np.nan, False
    present = mask & np.isfinite(features).all(axis=2)
    labels = feature_cut(features, tau=0.2, mask=mask, device=device)
    assert_array_equal(labels[present], token_cut(features[present]))
    assert not labels[~present].any()
    assert not feature_cut(features, mask=np.zeros((6, 6)), device=device).any()


def test_layouts_and_scales():
    features = smooth_features(3, (6, 7))
    expected = feature_cut(features)
    assert_array_equal(feature_cut(features.transpose(2, 0, 1), channel_axis=0), expected)
    assert_array_equal(feature_cut((features * 1e30).astype(">f4")), expected)
    torch = pytest.importorskip("torch")
    assert_array_equal(feature_cut(torch.tensor(features)).numpy(), expected)


def clusters(sizes, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(sizes), 64))[truth] + noise * rng.normal(size=(len(truth), 64)), truth


KINDS = {
    "plain": lambda features: features,
    "centred": lambda features: features - features.mean(axis=0),
    "not negative": lambda features: np.maximum(features + 1, 0).astype("f4"),
    "far from 0": lambda features: (features + 30).astype("f4"),
    "with zeros": lambda features: np.vstack([features, np.zeros((2, 64))]),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", [(150, 150), (285, 15), (180, 90, 30), (50,) * 6], ids=str)
@pytest.mark.parametrize("noise", [0, 0.3])
def test_the_default_finds_clusters_in_any_kind_of_features(kind, sizes, noise):
    features, truth = clusters(sizes, noise)
    for n_segments in (len(sizes), None):
        assert rand_index(feature_cut(KINDS[kind](features), n_segments, device="cpu")[:300], truth) == 1


@pytest.mark.parametrize("n_segments", [2, None])
def test_the_default_finds_an_object_whose_cosines_leave_no_gap(device, n_segments):
    """As in a transformer's features, all patches have much in common, and the object fades into its background."""
    rng, inside = np.random.default_rng(0), np.hypot(*(np.indices((12, 13)) - 6)) < 4
    blend = gaussian_filter(inside * 1.0, 0.6)[..., None]
    features = 2 + blend * rng.normal(size=48) + (1 - blend) * rng.normal(size=48) + rng.normal(0, 0.5, (12, 13, 48))
    assert affinity_of(features).min() == 1  # TokenCut's threshold links all pairs
    assert_array_equal(feature_cut(features, n_segments, device=device), 1 + inside)


def test_the_number_of_segments_chooses_among_nested_clusters(device):
    features, truth = clusters((30,) * 4, 0.1)
    features += 2 * np.random.default_rng(1).normal(size=(2, 64))[truth // 2]
    for n_segments, expected in [(2, truth // 2), (4, truth), (None, truth)]:
        assert rand_index(feature_cut(features, n_segments, device=device), expected) == 1


@pytest.mark.parametrize(("level", "noise"), [(0, 1), (1, 0.1), (1, 1e-7)])
@pytest.mark.parametrize("channels", [3, 64])
def test_a_uniform_map_with_noise_is_one_segment(level, noise, channels):
    features = np.random.default_rng(0).normal(level, noise, (18, 18, channels)).astype("f4")
    assert_array_equal(feature_cut(features, None, device="cpu"), 1)


def test_a_callers_own_stop_is_obeyed():
    assert_array_equal(feature_cut(clusters((40, 40))[0], None, max_ncut=0, device="cpu"), 1)


def test_a_stack_is_cut_as_one_graph(device):
    truth = np.zeros((3, 6, 7), int)
    truth[0, 2:5, 2:5], truth[1, :3, :4] = 1, 1  # the object starts the second map, and the third has none
    rng = np.random.default_rng(0)
    stack = rng.normal(size=(2, 32))[truth] + rng.normal(0, 0.3, (3, 6, 7, 32))
    assert_array_equal(feature_cut(stack, device=device), 1 + truth)
    assert_array_equal(feature_cut(stack.transpose(0, 3, 1, 2), None, channel_axis=1, device=device), 1 + truth)
    mask = rng.random(truth.shape) < 0.9
    assert_array_equal(feature_cut(stack, mask=mask, device=device), (1 + truth) * mask)


@pytest.mark.parametrize("value", [0, 1])
def test_flat_features(value):
    assert set(feature_cut(np.full((15, 15, 3), value), device="cpu").ravel()) == {1, 2}
    assert_array_equal(feature_cut(np.full((15, 15, 3), value), None, device="cpu"), 1)


@pytest.mark.parametrize("option", [{"tau": 2}, {"eps": 0}, {"n_segments": 5}, {"channel_axis": 3}, {"mask": [1]}])
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))}"):
        feature_cut(np.ones((2, 2, 3)), **option)


def test_a_map_too_large_is_refused():
    with pytest.raises(MemoryError, match="nystrom"):
        feature_cut(np.ones((1500, 1500, 1), "f4"))


@pytest.mark.parametrize("patches", [200, 1056, 1500])
def test_features_that_are_all_alike(patches):
    labels = feature_cut(np.ones((1, patches, 3)), 4, method="perona_freeman", device="cpu")
    assert np.unique(labels).tolist() == [1, 2, 3, 4]
