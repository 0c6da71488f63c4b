"""Normalized cuts of a feature map, as in TokenCut."""

import math
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.blas import serial_blas
from gpuseg.backend.room import check_room
from gpuseg.checks import number, whole_number
from gpuseg.inputs.arrays import is_instance, take_array
from gpuseg.inputs.picture import combine_masks
from gpuseg.stages import spectral
from gpuseg.stages.spectral.embedding import unit_rows
from gpuseg.stages.spectral.thresholded import ThresholdedGraph, alike

BYTES_PER_PAIR = 4


def feature_cut(
    features: Any,
    n_segments: int | None = 2,
    *,
    tau: float = 0.2,
    eps: float = 1e-5,
    split: str = "mean",
    tol: float = 1e-6,
    channel_axis: int | str = -1,
    mask: Any = None,
    start_label: int = 1,
    device: str = "auto",
    **options: Any,
) -> Any:
    """Segment a network's feature map by a normalized cut of the complete graph between its patches.

    Two patches have affinity 1 if the cosine of their features exceeds ``tau``, and ``eps`` if not. Places play no
    part, so a region need not be connected.

    Parameters
    ----------
    features : (H, W, C) or (N, C) array
        A NumPy, CuPy or PyTorch array, used as given. Cosines are ``float32`` if that holds its values.
    n_segments : int or None
        Exactly how many regions to make. None splits while ``max_ncut`` allows.
    tau : float
        From -1 to 1. Raise it to link only closer patches.
    eps : float
        From 1e-9 to 0.5.
    split, tol, **options
        As in :func:`gpuseg.graph.normalized_cut`. TokenCut splits at the mean.
    channel_axis : int
        The axis of the features. Use 0 for a convolutional network's ``(C, H, W)``.
    mask, start_label, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    labels : (H, W) or (N,) array of int32
        Numbered from ``start_label``, in raster order of their first patches.

    References
    ----------
    Y. Wang et al., "Self-Supervised Transformers for Unsupervised Object Discovery Using Normalized Cut", CVPR 2022.

    Examples
    --------
    >>> feature_cut([[[1, 0], [0, 1], [9, 1]], [[0, 2], [1, 9], [3, 0]]], tau=0.5)
    array([[1, 2, 1],
           [2, 2, 1]], dtype=int32)
    """
    tau, eps = number("tau", tau, least=-1, most=1), number("eps", eps, least=1e-9, most=0.5)
    start_label, given = whole_number("start_label", start_label), take_array("features", features)
    if (axes := given.array.ndim) < 2:
        raise ValueError(f"features has shape {given.array.shape}; give (H, W, C) or (N, C)")
    axis = whole_number("channel_axis", -1 if channel_axis == "auto" else channel_axis, least=-axes, most=axes - 1)
    n_segments = None if n_segments is None else whole_number("n_segments", n_segments, least=1)
    checked = spectral.cut_options(n_segments, split=split, tol=tol, **options)
    masks = [] if mask is None else [mask]
    if is_instance(features, "numpy.ma", "MaskedArray"):
        masks.append(~np.ma.getmaskarray(features).any(axis))

    backend = select_backend(device, given.gpu)
    with backend.active(), serial_blas():
        xp = backend.xp
        patches = xp.moveaxis(backend.adopt(given.array), axis, -1)
        present, directions = _directions(backend, patches, masks)
        count, shape = len(present), patches.shape[:-1]
        labels = xp.full(math.prod(shape), start_label - 1, np.int32 if start_label + count <= 2**31 else np.int64)
        if count:
            n_segments = n_segments and whole_number("n_segments", n_segments, least=1, most=count)
            way_out = "use a coarser feature map, or gpuseg.graph.nystrom"
            check_room(backend, BYTES_PER_PAIR * count**2, f"the complete graph of {count:,} patches", way_out)
            graph = ThresholdedGraph(backend, alike(backend, directions, tau), eps)
            labels[present] = spectral.cut(backend, graph, n_segments, checked).astype(labels.dtype) + start_label
        labels = labels.reshape(shape)
    return given.give_back(labels)


def _directions(backend: Backend, patches: Array, masks: list[Any]) -> tuple[Array, Array]:
    """Return the places of the patches that are present, and their features at length 1."""
    xp, shape = backend.xp, patches.shape[:-1]
    rows = patches.reshape(-1, patches.shape[-1]).astype(np.result_type(patches.dtype, np.float32), copy=False)
    peak = xp.abs(rows).max(axis=1)
    kept = xp.isfinite(peak)
    if (mask := combine_masks(backend, masks, shape)) is not None:
        kept &= mask.ravel()
    present = xp.flatnonzero(kept)  # host sync: one count
    scale = xp.where(peak > 0, peak, 1).take(present)  # so that no square overflows
    return present, unit_rows(backend, rows.take(present, axis=0) / scale[:, None])
