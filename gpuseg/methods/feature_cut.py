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
from gpuseg.stages.spectral import CutOptions
from gpuseg.stages.spectral.cosines import sample_cosines
from gpuseg.stages.spectral.embedding import unit_rows
from gpuseg.stages.spectral.thresholded import ThresholdedGraph, alike

BYTES_PER_PAIR = 4
TOKEN_CUT_EPS = 1e-5
#: With a fitted threshold, a patch's faint links add up to this, so that one with no others is no cheap segment.
FAINT_DEGREE, MOST_FITTED_EPS = 0.5, 0.01
#: With a fitted threshold and no number of segments. Objects in a complete graph have far higher Ncut values than
#: regions in a grid, and their vectors are seldom two clean steps.
OPEN_ENDED: dict[str, Any] = {"split": "best", "max_ncut": 0.25, "max_smoothness": 1}


def feature_cut(
    features: Any,
    n_segments: int | None = 2,
    *,
    tau: float | None = None,
    eps: float | None = None,
    split: str | None = None,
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
    features : (H, W, C), (N, C) or (B, H, W, C) array
        A NumPy, CuPy or PyTorch array, used as given. Cosines are ``float32`` if that holds its values.
        A stack of maps is cut as one graph, so that a label means the same in each.
    n_segments : int or None
        Exactly how many regions to make. None splits while ``max_ncut`` allows: raise it for more regions.
    tau : float, optional
        From -1 to 1. Raise it to link only closer patches. By default it is fitted to the features' own cosines and
        to ``n_segments``. TokenCut's is 0.2.
    eps : float, optional
        From 1e-9 to 0.5. The default is 1e-5 with a given ``tau``, and otherwise 0.5 over the number of patches, up
        to 0.01. Raise it to keep a few odd patches from becoming a region.
    split, tol, **options
        As in :func:`gpuseg.graph.normalized_cut`, but ``split`` is at the "mean", as in TokenCut. With neither ``tau``
        nor ``n_segments``, the defaults are ``split="best"``, ``max_ncut=0.25`` and ``max_smoothness=1``.
    channel_axis : int
        The axis of the features. Use 0 for a convolutional network's ``(C, H, W)``.
    mask, start_label, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    labels : (H, W), (N,) or (B, H, W) array of int32
        Numbered from ``start_label``, in raster order of their first patches.

    References
    ----------
    Y. Wang et al., "Self-Supervised Transformers for Unsupervised Object Discovery Using Normalized Cut", CVPR 2022.

    Examples
    --------
    >>> feature_cut([[[1, 0], [0, 1], [9, 1]], [[0, 2], [1, 9], [3, 0]]])
    array([[1, 2, 1],
           [2, 2, 1]], dtype=int32)
    """
    tau = None if tau is None else number("tau", tau, least=-1, most=1)
    eps = None if eps is None else number("eps", eps, least=1e-9, most=0.5)
    start_label, given = whole_number("start_label", start_label), take_array("features", features)
    if (axes := given.array.ndim) < 2:
        raise ValueError(f"features has shape {given.array.shape}; give (H, W, C) or (N, C)")
    axis = whole_number("channel_axis", -1 if channel_axis == "auto" else channel_axis, least=-axes, most=axes - 1)
    n_segments = None if n_segments is None else whole_number("n_segments", n_segments, least=1)
    defaults = OPEN_ENDED if tau is None and n_segments is None else {"split": "mean"}
    options |= {} if split is None else {"split": split}
    checked = spectral.cut_options(n_segments, tol=tol, **(defaults | options))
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
            if tau is None:
                has_own_stop = "max_ncut" in options or "max_smoothness" in options
                found = _fitted_cut(backend, directions, n_segments, eps, checked, has_own_stop)
            else:
                found = _cut(backend, directions, n_segments, tau, eps or TOKEN_CUT_EPS, checked)
            labels[present] = found.astype(labels.dtype) + start_label
        labels = labels.reshape(shape)
    return given.give_back(labels)


def _cut(
    backend: Backend, directions: Array, n_segments: int | None, tau: float, eps: float, options: CutOptions
) -> Array:
    return spectral.cut(backend, ThresholdedGraph(backend, alike(backend, directions, tau), eps), n_segments, options)


def _fitted_cut(
    backend: Backend,
    directions: Array,
    n_segments: int | None,
    eps: float | None,
    options: CutOptions,
    has_own_stop: bool,
) -> Array:
    """Cut at a threshold that suits the features. ``has_own_stop`` says that the caller chose when splitting stops."""
    cosines, eps = sample_cosines(backend, directions), eps or min(FAINT_DEGREE / len(directions), MOST_FITTED_EPS)
    labels = _cut(backend, directions, n_segments, cosines.tau(n_segments), eps, options)
    # A background of unlike patches hides an object at the threshold for any number, though a higher one shows it.
    if n_segments is None and not has_own_stop and (fewest := cosines.fewest_segments()) > 1 and not labels.any():
        return _cut(backend, directions, fewest, cosines.tau(fewest), eps, options)
    return labels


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
