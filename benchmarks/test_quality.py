"""How well each method and peer agrees with BSDS500's human segmentations.

Each score is taken at the one setting that is best over the whole split (ODS), and the defaults are scored too.
"""

from itertools import product

import numpy as np
import pytest
from scipy.io import loadmat

import gpuseg
from benchmarks.bsds import Sample, best_over_split, load_split, load_truths, pool, score_settings
from gpuseg.bench.peers import OPENCV_GRAPH, SKIMAGE_CUT, SKIMAGE_GRAPH


def grid(**values):
    return [dict(zip(values, setting, strict=True)) for setting in product(*values.values())]


GRAPH_SETTINGS = grid(scale=(100, 200, 400), min_size=(1000, 4000))
SETTINGS = {
    "felzenszwalb": GRAPH_SETTINGS,
    "mean_shift": grid(range_radius=(12, 16, 18, 20, 22, 24), min_size=(1000, 2000, 4000, 8000)),
    "normalized_cut": grid(n_segments=(6, 8, 10, 12, 16, 20)),
    "hierarchy": grid(threshold=[step / 100 for step in range(10, 86)]),
}
PEER_SETTINGS = {
    "OpenCV graph": (OPENCV_GRAPH, GRAPH_SETTINGS),
    "scikit-image felzenszwalb": (SKIMAGE_GRAPH, GRAPH_SETTINGS),
    "scikit-image cut_normalized": (SKIMAGE_CUT, grid(thresh=(0.0001,))),
}


@pytest.fixture(scope="module")
def samples(bsds, smoke, pytestconfig):
    return load_split(bsds, pytestconfig.getoption("--split"))[: 2 if smoke else None]


def describe(samples, settings, segment):
    """``segment(image, settings)`` gives the labels for each setting in turn."""
    settings = [{}, *settings]
    pooled = score_settings(samples, lambda image: segment(image, settings))
    assert np.isfinite(pooled).all()
    scores, best = best_over_split(pooled)
    ods = (f"{score:.3f} at {settings[index]}" for score, index in zip(scores, best, strict=True))
    return "ODS covering {}, PRI {}, VI {}; defaults {:.3f}, {:.3f}, {:.3f}".format(*ods, *pooled[0])


@pytest.mark.parametrize("method", SETTINGS)
def test_ours(samples, device, report, method):
    def segment(image, settings):
        if method == "hierarchy":
            tree = gpuseg.hierarchy(image, device=device)
            return (tree.cut(**setting) for setting in settings)
        return (getattr(gpuseg, method)(image, device=device, **setting) for setting in settings)

    report(describe(samples, SETTINGS[method], segment))


@pytest.mark.parametrize("name", PEER_SETTINGS)
def test_peer(samples, report, name):
    peer, settings = PEER_SETTINGS[name]
    if not peer.installed:
        pytest.skip(f"{peer.name} is not installed")
    report(describe(samples, settings, lambda image, settings: (peer.run(image, **setting) for setting in settings)))


def test_the_metrics_reproduce_the_data_sets_own_sample(bsds):
    folder = bsds / "bench"
    if not folder.is_dir():
        pytest.skip(f"there is no {folder}")
    paths = sorted((folder / "segs").glob("*.mat"))
    samples = [Sample(path.stem, None, load_truths(folder / "groundTruth" / path.name)) for path in paths]
    table = [
        [gpuseg.metrics.scores(labels, sample.truths) for labels in loadmat(path)["segs"].ravel()]
        for path, sample in zip(paths, samples, strict=True)
    ]
    covering, others = (np.loadtxt(folder / "test_5" / name) for name in ("eval_cover.txt", "eval_RI_VOI.txt"))
    scores = best_over_split(pool(samples, table))[0]
    assert scores == pytest.approx((covering[1], others[1], others[4]), abs=1e-5)
