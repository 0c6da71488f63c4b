"""Score feature_cut's fitted tau, and two fixed ones, on DINOv2's features of BSDS500.

    python -m benchmarks.feature_cut BSDS500_FOLDER [--split val] [--cache FOLDER]

It needs torch and transformers, and downloads facebook/dinov2-small on the first run.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
from PIL import Image
from transformers import AutoModel

import gpuseg
from benchmarks.bsds import load_split, pool
from examples.dinov2_cut import patch_features

PATCHES = 45  # along the longer side
SETTINGS = [(n_segments, tau) for n_segments in (2, 3, 5, None) for tau in (None, 0.2, 0.5)]


@functools.cache
def model():
    return AutoModel.from_pretrained("facebook/dinov2-small")


def features_of(image, path):
    if path and path.exists():
        return np.load(path)
    features = patch_features(model(), Image.fromarray(image), PATCHES).numpy()
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, features)
    return features


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--split", default="val")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the features between runs")
    arguments = parser.parse_args()

    samples, table, counts = load_split(arguments.folder, arguments.split), [], []
    for name, image, truths in samples:
        features = features_of(image, arguments.cache and arguments.cache / f"{arguments.split}_{name}.npy")
        cuts = [gpuseg.feature_cut(features, n_segments, tau=tau) for n_segments, tau in SETTINGS]
        enlarged = [Image.fromarray(labels).resize(image.shape[1::-1], Image.Resampling.NEAREST) for labels in cuts]
        table.append([gpuseg.metrics.scores(np.asarray(labels), truths) for labels in enlarged])
        counts.append([labels.max() for labels in cuts])

    print(f"{len(samples)} images\n\n| n_segments | tau | Covering | PRI | VI | Segments | Left whole |\n{'|---' * 7}|")
    for (n_segments, tau), scores, found in zip(SETTINGS, pool(samples, table), np.transpose(counts), strict=True):
        cells = n_segments, tau or "fitted", *(f"{score:.3f}" for score in scores), found.mean(), (found == 1).sum()
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
