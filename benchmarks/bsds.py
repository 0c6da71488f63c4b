"""The Berkeley Segmentation Data Set, and its way of scoring a method."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.io import loadmat

import gpuseg
from gpuseg.metrics import Scores


class Sample(NamedTuple):
    name: str
    image: np.ndarray
    truths: list[np.ndarray]


def load_truths(path):
    return [truth["Segmentation"][0, 0] for truth in loadmat(path)["groundTruth"].ravel()]


def load_split(folder, split):
    """Read ``images/<split>`` and ``groundTruth/<split>``."""
    paths = sorted(Path(folder, "images", split).glob("*.jpg"))
    if not paths:
        raise FileNotFoundError(f"{Path(folder, 'images', split)} holds no .jpg files")
    return [
        Sample(
            path.stem,
            gpuseg.io.read_image(path).pixels,
            load_truths(Path(folder, "groundTruth", split, f"{path.stem}.mat")),
        )
        for path in paths
    ]


def enlarged(image, factor, rng):
    """Return a photograph as a camera with more pixels, but no sharper a lens, would take it."""
    planes = [ndimage.zoom(plane, factor, np.float32, grid_mode=True, mode="reflect") for plane in image.T]
    larger = np.stack(planes).T
    return (larger + rng.normal(0, 3, larger.shape)).round().clip(0, 255).astype(np.uint8)


def pool(samples, table):
    """Reduce scores of shape (images, settings, 3) to (settings, 3). Covering counts each pixel of each truth."""
    table = np.asarray(table)
    pooled = table.mean(axis=0)
    pooled[:, 0] = np.average(table[:, :, 0], axis=0, weights=[np.size(sample.truths) for sample in samples])
    return pooled


def score_settings(samples, segment):
    """Score every setting over a split. ``segment(image)`` gives the labels for each setting in turn."""
    table = [[gpuseg.metrics.scores(labels, sample.truths) for labels in segment(sample.image)] for sample in samples]
    return pool(samples, table)


def best_over_split(pooled):
    """Return the ODS scores, each at the one setting that is best for it, and those settings' indices."""
    best = pooled[:, 0].argmax(), pooled[:, 1].argmax(), pooled[:, 2].argmin()
    return Scores(*(float(pooled[setting, measure]) for measure, setting in enumerate(best))), best
