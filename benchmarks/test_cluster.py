"""The estimators against scikit-learn's, on Gaussian blobs in 3-D. Each peer runs once."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("sklearn", "1.6")

from sklearn import cluster as theirs
from sklearn.metrics import adjusted_rand_score

from benchmarks.inputs import point_blobs
from gpuseg.cluster import Felzenszwalb, MeanShift, SpectralClustering

PATIENCE = 15  # seconds for one of scikit-learn's eigensolvers
RIGHT = 0.98  # adjusted Rand index; the blobs overlap, so no method gets much past 0.99

SPECTRAL_PEER = """
import sys, numpy
from sklearn.cluster import SpectralClustering
points = numpy.load(sys.argv[1])
model = SpectralClustering(8, affinity="nearest_neighbors", eigen_solver=sys.argv[2], random_state=0, n_jobs=-1)
model.fit(points[:500])
print(flush=True)
input()
numpy.save(sys.argv[1], model.fit_predict(points))
print("done", flush=True)
"""

#: Points, blobs and options.
SHIFTS = {
    "5,000 points": (5000, 3, {}),
    "100,000 points, binned": (100_000, 8, {"bandwidth": 2.0, "bin_seeding": True}),
}


def blobs(count, centres, smoke):
    return point_blobs(count // 25 if smoke else count, centres)


@pytest.fixture(scope="module", params=SHIFTS)
def shifted(request, smoke, device):
    """A group's name, its points and options, and our model of them."""
    count, centres, options = SHIFTS[request.param]
    points, _ = blobs(count, centres, smoke)
    return f"MeanShift, {request.param}", points, options, MeanShift(**options, device=device).fit(points)


def test_mean_shift_peer(benchmark, shifted):
    benchmark.group, points, options, ours = shifted
    benchmark.extra_info["peer"] = "scikit-learn"
    expected = benchmark.pedantic(theirs.MeanShift(**options).fit, (points,), rounds=1)
    assert_allclose(ours.cluster_centers_, expected.cluster_centers_, atol=1e-6)
    assert_array_equal(ours.labels_, expected.labels_)


def test_mean_shift(benchmark, shifted, device):
    """Targets: 100× scikit-learn on 5,000 points, with the bandwidth's estimate, and 10× on 100,000."""
    benchmark.group, points, options, ours = shifted
    assert_array_equal(ours.labels_, MeanShift(**options, device="cpu").fit_predict(points))
    benchmark.pedantic(MeanShift(**options, device=device).fit, (points,), rounds=7)


@pytest.mark.parametrize(
    "model", [MeanShift(bin_seeding=True), Felzenszwalb()], ids=["MeanShift with its estimate", "Felzenszwalb"]
)
def test_100_000_points(benchmark, model, smoke, device):
    points, truth = blobs(100_000, 3, smoke)
    assert adjusted_rand_score(truth, model.set_params(device=device).fit_predict(points)) > 0.5
    benchmark.group = "100,000 points, no peer"
    benchmark.pedantic(model.fit, (points,), rounds=3)


def test_spectral_clustering(benchmark, smoke, device):
    """Target: 2× the fastest of scikit-learn's solvers that gets the clusters right."""
    points, truth = blobs(200_000, 8, smoke)
    model = SpectralClustering(8, affinity="nearest_neighbors", device=device)
    assert adjusted_rand_score(truth, model.fit_predict(points)) > RIGHT
    benchmark.group = "SpectralClustering"
    benchmark.pedantic(model.fit, (points,), rounds=3)


@pytest.mark.parametrize("solver", ["amg", "lobpcg", "arpack"])
def test_spectral_clustering_peer(benchmark, solver, smoke, tmp_path, report):
    if solver == "amg":
        pytest.importorskip("pyamg")
    (points, truth), file = blobs(200_000, 8, smoke), tmp_path / "points.npy"
    np.save(file, points)
    benchmark.group, benchmark.extra_info["peer"] = "SpectralClustering", solver
    command = [sys.executable, "-W", "ignore", "-c", SPECTRAL_PEER, file, solver]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer, ThreadPoolExecutor() as pool:

        def fit():
            peer.stdin.write(b"\n")
            peer.stdin.flush()
            assert pool.submit(peer.stdout.readline).result(PATIENCE).strip() == b"done"

        try:
            peer.stdout.readline()
            benchmark.pedantic(fit, rounds=1)
        except TimeoutError:
            report(f"stopped after {PATIENCE} s")
            return
        finally:
            peer.kill()
    score = adjusted_rand_score(truth, np.load(file))
    benchmark.extra_info["peer"] = f"{solver} ({'right' if score > RIGHT else 'WRONG'}: Rand index {score:.3f})"
