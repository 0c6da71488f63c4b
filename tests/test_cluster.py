import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpuseg.backend import cpu
from gpuseg.backend.devices import CPU
from gpuseg.stages.points import modes as point_modes
from gpuseg.stages.spectral import dense, eigen
from tests.test_neighbours import by_brute_force

pytest.importorskip("sklearn", "1.6")

from sklearn import cluster as theirs
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gpuseg.cluster import Felzenszwalb, MeanShift, SpectralClustering, spectral

BLOBS, TRUTH = make_blobs(90, centers=[[0, 0, 0], [6, 0, 0], [0, 6, 3]], cluster_std=0.6, random_state=0)
ESTIMATORS = [
    Felzenszwalb,
    MeanShift,
    partial(SpectralClustering, 3),
    partial(SpectralClustering, 3, affinity="nearest_neighbors"),
    partial(SpectralClustering, 3, gamma=0.2, n_landmarks=30),
]
each_estimator = pytest.mark.parametrize("make", ESTIMATORS, ids=lambda make: repr(make()))


def same_clusters(found, expected):
    return adjusted_rand_score(expected, found) == 1


@each_estimator
def test_passes_scikit_learns_checks(make):
    results = check_estimator(make(device="cpu"), on_skip=None)
    assert {result["check_name"] for result in results if result["status"] == "passed"} >= {"check_clustering"}


def test_a_precomputed_affinity_passes_the_checks_that_give_it_one():
    results = check_estimator(SpectralClustering(3, affinity="precomputed", device="cpu"), on_skip=None, on_fail=None)
    # That one check ignores the pairwise tag, and gives 50 × 2 coordinates, which scikit-learn's own class refuses too.
    assert {result["check_name"] for result in results if result["status"] == "failed"} <= {"check_clustering"}
    assert sum(result["status"] == "passed" for result in results) > 30


@each_estimator
def test_works_in_a_pipeline(make):
    assert adjusted_rand_score(TRUTH, make_pipeline(StandardScaler(), make(device="cpu")).fit_predict(BLOBS)) > 0.8


@each_estimator
def test_gpu_arrays_stay_on_their_device(make, cupy):
    points = cupy.asarray(BLOBS.astype(np.float32))
    model = make().fit(points)
    assert isinstance(model.labels_, cupy.ndarray)
    assert model.n_features_in_ == 3
    assert_array_equal(model.labels_.get(), make(device="cpu").fit_predict(points.get()))


@each_estimator
def test_tensors_come_back_as_tensors(make):
    torch = pytest.importorskip("torch")
    labels = make(device="cpu").fit_predict(torch.tensor(BLOBS, requires_grad=True))
    assert labels.dtype == torch.int32
    assert np.array_equal(labels.numpy(), make(device="cpu").fit_predict(BLOBS))


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (Felzenszwalb(-1), ValueError, "scale=-1"),
        (Felzenszwalb(n_neighbors=0), ValueError, "n_neighbors=0"),
        (MeanShift(np.nan), ValueError, "bandwidth=nan"),
        (MeanShift(bin_seeding="yes"), TypeError, "bin_seeding='yes'"),
        (MeanShift(seeds=[[0, 0]]), ValueError, r"seeds has shape \(1, 2\)"),
        (MeanShift(1, seeds=[[90, 90, 90]]), ValueError, "within bandwidth=1 of any seed"),
        (MeanShift(1, bin_seeding=True, min_bin_freq=80), ValueError, "min_bin_freq=80"),
        (MeanShift(device="tpu"), ValueError, "device='tpu'"),
        (SpectralClustering(91), ValueError, "n_clusters=91"),
        (SpectralClustering(affinity="cosine"), ValueError, "affinity='cosine'"),
        (SpectralClustering(n_landmarks=4), ValueError, "n_landmarks=4"),
        (SpectralClustering(gamma=1e-30, n_landmarks=40), ValueError, "raise gamma from 1e-30"),
    ],
)
def test_errors_name_the_argument(model, error, message):
    with pytest.raises(error, match=message):
        model.fit(BLOBS)


def test_bad_points_on_a_gpu_are_refused(cupy):
    for bad, message in [([[0, np.nan]], "X holds nan"), ([[1e200]], "X holds 1e"), ([1, 2], r"X has shape \(2,\)")]:
        with pytest.raises(ValueError, match=message):
            Felzenszwalb().fit(cupy.asarray(np.array(bad)))


def test_without_scikit_learn_the_error_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import gpuseg.cluster"
    assert 'the extra "cluster"' in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def felzenszwalb_by_hand(points, scale, k, min_size):
    _, first, of_point = np.unique(points + 0.0, axis=0, return_index=True, return_inverse=True)
    first, of_point = np.unique(first[of_point], return_inverse=True)
    points = points[first]
    indices, distances = by_brute_force(points, k := min(k, len(points) - 1))
    edges = sorted(zip(distances.ravel(), np.arange(indices.size), indices.ravel(), strict=True))
    labels, longest = np.arange(len(points)), np.zeros(len(points))
    for tidying in (False, True):
        for weight, place, other in edges:
            a, b = labels[place // k], labels[other]
            counted = labels[of_point] if tidying else labels
            sizes = (counted == a).sum(), (counted == b).sum()
            limit = min(longest[a] + scale / sizes[0], longest[b] + scale / sizes[1])
            if a != b and (min(sizes) < min_size if tidying else weight <= limit):
                labels[labels == max(a, b)], longest[min(a, b)] = min(a, b), weight
    return np.unique(labels, return_inverse=True)[1][of_point]


@pytest.mark.parametrize("seed", range(6))
def test_felzenszwalb_follows_the_paper(device, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(80, rng.choice([1, 3, 14]))).round(seed % 3)
    scale, k, min_size = rng.uniform(0, 5), int(rng.integers(1, 6)), int(rng.integers(1, 6))
    model = Felzenszwalb(scale, k, min_size=min_size, device=device).fit(points)
    assert_array_equal(model.labels_, felzenszwalb_by_hand(points, scale, k, min_size))
    assert model.n_clusters_ == len(set(model.labels_))


def test_felzenszwalbs_defaults_leave_no_strays_and_keep_a_small_group(device):
    points, truth = make_blobs([150, 150, 8], 10, random_state=0)
    assert Felzenszwalb(min_size=1, device=device).fit(points).n_clusters_ > 3
    assert same_clusters(Felzenszwalb(device=device).fit_predict(points), truth)


def test_felzenszwalbs_own_scale_ignores_the_unit_and_empty_axes():
    points, truth = make_blobs(3000, centers=[[0, 0], [6, 0], [0, 6], [7, 7]], random_state=0)
    for unit, axes in [(1e-6, 0), (1e6, 0), (1, 8)]:
        embedded = np.pad(points * unit, ((0, 0), (0, axes)))
        assert adjusted_rand_score(truth, Felzenszwalb(device="cpu").fit_predict(embedded)) > 0.85


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bandwidth": 0.7, "cluster_all": False},
        {"bandwidth": 1.2, "bin_seeding": True, "min_bin_freq": 2},
        {"bandwidth": 0.01, "bin_seeding": True},
        {"bandwidth": 1.5, "max_iter": 1},
        {"bandwidth": 2, "seeds": [[0, 0], [1, 4], [50, 50]]},
    ],
    ids=str,
)
def test_mean_shift_equals_scikit_learn(device, options):
    points, _ = make_blobs(140, center_box=(-4, 4), random_state=len(str(options)))
    ours, expected = MeanShift(**options, device=device).fit(points), theirs.MeanShift(**options).fit(points)
    assert_allclose(ours.cluster_centers_, expected.cluster_centers_, atol=1e-9)
    assert_array_equal(ours.labels_, expected.labels_)
    assert_array_equal(ours.predict(points * 1.5), expected.predict(points * 1.5))
    assert ours.n_iter_ == expected.n_iter_
    assert_array_equal(ours.cluster_centers_, MeanShift(**options, device="cpu").fit(points).cluster_centers_)


@pytest.mark.parametrize("width", [1, 3, 15])
def test_mean_shift_in_many_bands(width, monkeypatch):
    monkeypatch.setattr(cpu, "BAND_WORK", 2000)
    points, _ = make_blobs(700, width, centers=5, center_box=(-6, 6), random_state=width)
    ours = MeanShift(seeds=points[:60], device="cpu").fit(points)
    assert ours.bandwidth_ == pytest.approx(theirs.estimate_bandwidth(points), rel=1e-12)
    assert_array_equal(ours.labels_, theirs.MeanShift(seeds=points[:60]).fit_predict(points))


def test_a_sampled_bandwidth_is_close(monkeypatch):
    monkeypatch.setattr(point_modes, "MOST_PAIRS", 0)
    points, _ = make_blobs(2500, 3, centers=6, random_state=0)
    found = MeanShift(bin_seeding=True, device="cpu").fit(points).bandwidth_
    assert found == pytest.approx(theirs.estimate_bandwidth(points), rel=0.01)


def test_a_far_outlier_costs_mean_shift_no_precision(device):
    near = MeanShift(2, device=device).fit(BLOBS).cluster_centers_
    found = MeanShift(2, device=device).fit(np.vstack([BLOBS, [[-1e30, 3e9, 0]]])).cluster_centers_
    assert_allclose(found, [*near, [-1e30, 3e9, 0]], atol=1e-12)


def test_a_chain_of_modes_keeps_every_other_one(backend):
    modes = point_modes.Modes(backend.adopt(np.arange(40.0)[:, None]), backend.adopt(np.ones(40, int)), 0)
    assert_array_equal(CPU.adopt(point_modes.strongest_modes(backend, modes, 1.0)).ravel(), np.arange(39, 0, -2))


@pytest.mark.parametrize("value", [0, 0.1, -1e90])
def test_equal_points_are_one_cluster(device, value):
    for model in (Felzenszwalb(), MeanShift(), MeanShift(bin_seeding=True), MeanShift(np.inf, bin_seeding=True)):
        for count in (1, 50):
            assert not model.set_params(device=device).fit_predict(np.full((count, 3), value)).any()


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize"])
@pytest.mark.parametrize("options", [{"affinity": "nearest_neighbors"}, {"gamma": 30}], ids=str)
def test_spectral_clustering_equals_scikit_learn(device, options, assign_labels):
    points, truth = make_moons(200, noise=0.07, random_state=0)
    ours = SpectralClustering(2, **options, assign_labels=assign_labels, device=device).fit(points)
    expected = theirs.SpectralClustering(2, **options, random_state=0).fit(points)
    assert same_clusters(ours.labels_, expected.labels_)
    assert adjusted_rand_score(truth, ours.labels_) > 0.7
    assert abs(ours.affinity_matrix_ - expected.affinity_matrix_).max() < 1e-12


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("gamma", [40, 4000])
def test_precomputed_affinities(device, kind, gamma):
    points, truth = make_circles(150, factor=0.4, noise=0.01, random_state=0)
    weights = np.exp(-gamma * ((points[:, None] - points) ** 2).sum(axis=2))
    model = SpectralClustering(2, affinity="precomputed", device=device)
    assert same_clusters(model.fit_predict(kind(weights * (weights > 1e-40))), truth)


def test_precomputed_affinities_on_a_gpu(cupy):
    from cupyx.scipy.sparse import csr_array

    weights = cupy.asarray((TRUTH[:, None] == TRUTH) + 0.01)
    for given in (weights, csr_array(weights)):
        assert same_clusters(SpectralClustering(3, affinity="precomputed").fit_predict(given).get(), TRUTH)


def test_too_many_points_for_a_matrix_turn_to_landmarks(monkeypatch):
    monkeypatch.setattr(spectral, "MOST_DENSE", 80)
    model = SpectralClustering(3, device="cpu").fit(BLOBS)
    assert model.affinity_matrix_ is None
    assert same_clusters(model.labels_, TRUTH)


def test_points_beyond_the_landmarks_seed_no_cluster(device):
    points, truth = make_blobs(1500, centers=[[0, 0], [14, 0]], random_state=0)
    assert same_clusters(SpectralClustering(2, gamma=5, n_landmarks=120, device=device).fit_predict(points), truth)


def test_too_narrow_an_affinity_for_landmarks_is_reported():
    with pytest.warns(UserWarning, match="at gamma=200, most points are beyond the reach of the 20 landmarks"):
        SpectralClustering(3, gamma=200, n_landmarks=20, device="cpu").fit(BLOBS)


def test_landmarks_that_no_one_asked_for_give_way_to_neighbours(monkeypatch):
    monkeypatch.setattr(spectral, "MOST_DENSE", 80)
    monkeypatch.setattr(spectral, "LANDMARKS", 20)
    assert same_clusters(SpectralClustering(3, gamma=200, device="cpu").fit_predict(BLOBS), TRUTH)


COPIES = {
    "five each": np.full(90, 5),
    "uneven": np.minimum(np.random.default_rng(0).zipf(1.7, 90), 40),
    "one pile": np.r_[400, np.ones(89, int)],
}


@pytest.mark.parametrize("copies", COPIES)
@pytest.mark.parametrize("make", [partial(Felzenszwalb, min_size=20), *ESTIMATORS], ids=lambda make: repr(make()))
def test_copies_leave_the_clusters_as_they_are(device, make, copies):
    chosen = np.random.default_rng(0).permutation(np.repeat(np.arange(90), COPIES[copies]))
    model = make(device=device).fit(BLOBS[chosen])
    assert same_clusters(model.labels_, TRUTH[chosen])
    if (matrix := getattr(model, "affinity_matrix_", None)) is not None:
        assert matrix.shape == (len(chosen), len(chosen)) and matrix.diagonal().min() == 1


@pytest.mark.parametrize("options", [{"affinity": "nearest_neighbors"}, {}, {"n_landmarks": 60}], ids=str)
def test_copies_weigh_in_a_spectral_cut(options):
    """On an even line of points, only the numbers of copies show where the two groups part."""
    line = np.arange(80)
    points = np.repeat(line, np.where(abs(line - 25) < 6, 1, 60))[:, None] / 3
    labels = SpectralClustering(2, **options, device="cpu").fit_predict(points)
    assert 20 <= 3 * points[labels == 0].max() <= 30


@pytest.mark.parametrize("options", [{"affinity": "nearest_neighbors"}, {}, {"n_landmarks": 9}], ids=str)
@pytest.mark.parametrize("count", [1, 3])
def test_copies_are_not_parted_to_make_up_the_number(device, options, count):
    chosen = np.arange(12) % count
    with pytest.warns(UserWarning, match=f"n_clusters=4 is more than the {count} distinct points"):
        assert_array_equal(SpectralClustering(4, **options, device=device).fit_predict(BLOBS[chosen]), chosen)


@pytest.mark.parametrize("others", [0, 20])
def test_points_far_from_their_bins_middle_keep_their_seed(device, others):
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(0.45, 0.01, (40, 30)), rng.normal(5, 0.01, (others, 30))])
    model = MeanShift(1, bin_seeding=True, device=device).fit(points)
    assert_array_equal(model.labels_, np.arange(len(points)) >= 40)
    assert_allclose(model.cluster_centers_[0], points[:40].mean(axis=0))


def test_a_dense_graph_in_pieces_has_the_right_eigenvalues(backend):
    rng = np.random.default_rng(0)
    piece = np.append(rng.integers(0, 2, 199), 2)
    weights = np.triu(rng.random((200, 200)) ** 4 * (piece[:, None] == piece) * (rng.random((200, 200)) < 0.8), 1)
    weights += weights.T
    graph = dense.graph_of_matrix(backend, backend.adopt(weights))
    assert isinstance(graph, dense.DenseGraph)
    assert same_clusters(CPU.adopt(graph.pieces().of_node), piece)
    expected = np.linalg.eigvalsh(np.diag(weights.sum(axis=1)) - weights)[:6]
    assert_allclose(eigen.solve(graph, 6, "average_cut", 1e-6)[0], expected, rtol=1e-5, atol=1e-12)
    labels = backend.adopt(np.arange(200, dtype=np.int32) % 2)
    assert_allclose(CPU.adopt(graph.condensed(labels, 2).outward), weights[::2, 1::2].sum())
