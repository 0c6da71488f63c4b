"""Score a segmentation against one or more true ones, as the Berkeley benchmark (BSDS500) does.

Every distinct value is a region, 0 and negative ones included, and regions need not be connected.

References
----------
Arbeláez, Maire, Fowlkes and Malik, "Contour Detection and Hierarchical Image Segmentation", TPAMI 2011.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend.devices import CPU
from gpuseg.inputs.arrays import take_array
from gpuseg.io import Image

__all__ = ["Scores", "covering", "rand_index", "scores", "variation_of_information"]


class Scores(NamedTuple):
    """The three region measures of one image, each a mean over its truths."""

    covering: float
    rand_index: float
    variation_of_information: float


class _Regions(NamedTuple):
    """Each run's region as a small number, and each region's area. Some areas may be 0."""

    ids: np.ndarray
    areas: np.ndarray


def scores(labels: Any, truths: Any) -> Scores:
    """Compute covering, Rand index and variation of information together, for the price of one.

    Parameters
    ----------
    labels : array of int
        The segmentation to score, with any number of axes. NumPy, CuPy or PyTorch.
    truths : array of int, or a sequence or stack of them
        True segmentations, each in the shape of `labels`.

    Returns
    -------
    Scores
        To score a data set as BSDS500 does, take the plain mean of the images' Rand indices and variations
        of information, and weight each image's covering by its pixels times its number of truths.

    Examples
    --------
    >>> scores([0, 0, 0, 0], [1, 1, 2, 2]).covering
    0.5
    """
    labels = _as_labels(labels, "labels")
    truths = _as_truths(truths, labels.shape)
    flat = labels.ravel()
    changes = flat[1:] != flat[:-1]
    return Scores(*np.mean([_compare(flat, changes, truth.ravel()) for truth in truths], axis=0).tolist())


def covering(labels: Any, truths: Any) -> float:
    """Measure how well the true regions are covered, from 0 to 1. Higher is better.

    Each true region scores its best intersection over union with any region of `labels`, weighted by its
    area. Splitting and merging both lower it, and large regions count most.

    Parameters
    ----------
    labels, truths
        As for `scores`.

    Returns
    -------
    float
        The mean over the truths.
    """
    return scores(labels, truths).covering


def rand_index(labels: Any, truths: Any) -> float:
    """Measure the probabilistic Rand index, from 0 to 1. Higher is better.

    It is the share of pixel pairs that both segmentations put together, or both apart. Most pairs are
    apart, so it is lenient towards too many regions.

    Parameters
    ----------
    labels, truths
        As for `scores`.

    Returns
    -------
    float
        The mean over the truths; 1 for a single pixel.
    """
    return scores(labels, truths).rand_index


def variation_of_information(labels: Any, truths: Any) -> float:
    """Measure the variation of information, in bits. Lower is better, and 0 is a perfect match.

    It is ``H(labels | truth) + H(truth | labels)``. Halving every true region costs one bit, so it is
    strict towards too many regions.

    Parameters
    ----------
    labels, truths
        As for `scores`.

    Returns
    -------
    float
        The mean over the truths.
    """
    return scores(labels, truths).variation_of_information


def _as_labels(array: Any, name: str) -> np.ndarray:
    array = CPU.adopt(take_array(name, array).array)
    if array.dtype.kind == "f" and not (whole := np.isfinite(array) & (array == np.floor(array))).all():
        raise ValueError(f"{name} must hold whole numbers, but holds {array[~whole][0]}; give labels, not a picture")
    return array


def _as_truths(truths: Any, shape: tuple[int, ...]) -> list[np.ndarray]:
    if not hasattr(truths, "shape") and np.iterable(truths) and not isinstance(truths, Image):
        arrays = [_as_labels(truth, "truths") for truth in truths]
        if not arrays:
            raise ValueError("truths is empty; give at least one segmentation")
        if (len(arrays),) == shape[:1] and all(array.shape == shape[1:] for array in arrays):
            arrays = [np.stack(arrays)]  # the rows of one truth
    elif isinstance(truths, np.ndarray) and truths.dtype == object:
        return _as_truths(list(truths.ravel()), shape)
    else:
        stack = _as_labels(truths, "truths")
        arrays = list(stack) if stack.ndim == len(shape) + 1 and stack.shape[1:] == shape else [stack]
    for array in arrays:
        if array.shape != shape:
            raise ValueError(f"truths must each have the shape of labels, {shape}, not {array.shape}")
    return arrays


def _regions(labels: np.ndarray, lengths: np.ndarray) -> _Regions:
    low, high = int(labels.min()), int(labels.max())
    if high - low < 4 * labels.size and max(-low, high) < 2**62:
        index = labels.astype(np.int64)
        index -= low
    else:
        index = np.unique(labels, return_inverse=True)[1].astype(np.int64, copy=False)
    return _Regions(index, np.bincount(index, lengths))


def _overlaps(found: _Regions, true: _Regions, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The filled cells of the contingency table: the found region, the true region and their shared area."""
    if len(found.areas) * len(true.areas) > 4 * len(lengths):
        from scipy.sparse import csr_array

        filled = csr_array((lengths, (found.ids, true.ids))).tocoo()
        return filled.row, filled.col, filled.data
    table = np.bincount(found.ids * len(true.areas) + true.ids, lengths)
    cells = np.flatnonzero(table != 0)
    return *np.divmod(cells, len(true.areas)), table[cells]


def _compare(labels: np.ndarray, changes: np.ndarray, truth: np.ndarray) -> Scores:
    """Count in runs of pixels along which neither label changes. ``changes`` is where those of ``labels`` do."""
    n_pixels = len(labels)
    lasts = np.append(np.flatnonzero(changes | (truth[1:] != truth[:-1])), n_pixels - 1)
    lengths = np.diff(lasts, prepend=-1).astype(np.float64)
    found, true = _regions(labels.take(lasts), lengths), _regions(truth.take(lasts), lengths)
    rows, columns, shared = _overlaps(found, true, lengths)
    found_area, true_area = found.areas[rows], true.areas[columns]
    best = np.zeros(len(true.areas))
    np.maximum.at(best, columns, shared / (found_area + true_area - shared))
    # A pixel disagrees with each pixel that is in just one of its two regions.
    disagreements = (shared * (found_area + true_area - 2 * shared)).sum()
    bits = (shared * np.log2((found_area / shared) * (true_area / shared))).sum()
    return Scores(
        covering=(best * true.areas).sum() / n_pixels,
        rand_index=1 - disagreements / max(n_pixels * (n_pixels - 1), 1),
        variation_of_information=bits / n_pixels,
    )
