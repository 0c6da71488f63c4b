"""Comaniciu and Meer's mean shift: edge-preserving filtering, and segmentation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.backend import Array
from gpuseg.boxes import Box, Tiling
from gpuseg.checks import whole_number
from gpuseg.inputs import DataRange, Picture, open_picture, reopen
from gpuseg.methods.mode_search import CLOSENESS, Search, kept_bytes, plan_search
from gpuseg.stages.filters.colour import from_lab
from gpuseg.stages.merging.forest import raster_labels
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.merge_down import merge_down
from gpuseg.stages.shifting.fusion import absorb_small, fuse_similar, join_pixels
from gpuseg.stages.shifting.modes import LEAST_RADIUS, Modes, seek_modes


def mean_shift(
    image: Any,
    spatial_radius: float = 7,
    range_radius: float = 16,
    min_size: int = 20,
    *,
    n_segments: int | None = None,
    color_space: str = "auto",
    tol: float = 0.05,
    max_iter: int = 100,
    spacing: Sequence[float] | None = None,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    data_range: DataRange = None,
    start_label: int = 1,
    device: str = "auto",
) -> Any:
    """Segment an image into regions whose pixels climb to the same peaks of density in position and colour.

    After :func:`mean_shift_filter`, pixels that share a side are joined if their modes are under half a radius apart.
    Neighbouring regions whose mean colours are that close are fused, all at once, until none are left.
    The labels are the same on every device and thread count.

    Parameters
    ----------
    image, spatial_radius, range_radius, color_space, tol, max_iter
        As for :func:`mean_shift_filter`. Raise ``range_radius`` for fewer regions.
    min_size : int
        Regions with fewer pixels join the neighbour of most similar colour. Above 30, this is done in stages,
        between which regions of like colour are fused again; values in the thousands give whole objects.
    n_segments : int, optional
        Exactly this many regions, by merging the weakest boundaries of the result, as :func:`gpuseg.hierarchy`
        does. If it has too few, the method starts again finer, and ``min_size`` gives way.
    spacing, channel_axis, mask, data_range, start_label, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    labels : (H, W) array of int32
        Connected regions, numbered from ``start_label`` in raster order of their first pixels.

    References
    ----------
    D. Comaniciu and P. Meer, "Mean Shift: A Robust Approach Toward Feature Space Analysis", TPAMI 24(5), 2002.

    Examples
    --------
    >>> mean_shift([[10, 12, 200, 201], [11, 10, 199, 200]], min_size=1)
    array([[1, 1, 2, 2],
           [1, 1, 2, 2]], dtype=int32)
    """
    min_size, start_label = whole_number("min_size", min_size), whole_number("start_label", start_label)
    picture = open_picture(image, channel_axis, mask, data_range, device, kept_bytes, spacing)
    with picture.backend.active():
        channels, search = plan_search(picture, spatial_radius, range_radius, color_space, tol, max_iter)
        return picture.give_back(_segment(picture.only(channels), search, min_size, n_segments, start_label))


def mean_shift_filter(
    image: Any,
    spatial_radius: float = 7,
    range_radius: float = 16,
    *,
    color_space: str = "auto",
    tol: float = 0.05,
    max_iter: int = 100,
    spacing: Sequence[float] | None = None,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    data_range: DataRange = None,
    device: str = "auto",
) -> Any:
    """Smooth an image and keep its edges, by giving each pixel the colour of its mode.

    Each pixel is the point (position / ``spatial_radius``, colour / ``range_radius``). It moves to the mean of
    the image's points within a distance of 1, again and again.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        A NumPy, CuPy or PyTorch array, a PIL image or a :class:`gpuseg.io.Image`. It is not modified.
    spatial_radius : float
        In pixels, under 128. Raise it to flatten coarser texture; the time grows with its square.
    range_radius : float
        A colour distance, with black to white as 255. Edges of more contrast than this are kept.
    color_space : "auto", "lab" or "raw"
        Where colours are compared: in CIELAB times 2.55, taking three channels as sRGB, or as they are.
        "auto" is CIELAB for three channels. Constant channels, such as opaque alpha, do not count.
    tol : float
        A point stops after a step shorter than this many radii. 0 runs to the exact fixed point.
    max_iter : int
        The most steps that a point takes.
    spacing, channel_axis, mask, data_range, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    array
        In the image's shape, dtype, units and kind. Missing pixels keep their values.

    Examples
    --------
    >>> mean_shift_filter(np.array([[10, 14, 200, 204]], np.uint8))
    array([[ 12,  12, 202, 202]], dtype=uint8)
    """
    picture = open_picture(image, channel_axis, mask, data_range, device, _filter_bytes, spacing)
    with picture.backend.active():
        channels, search = plan_search(picture, spatial_radius, range_radius, color_space, tol, max_iter)
        return _filtered(picture, channels, seek_modes(picture.only(channels), *search), search.in_lab)


def segment_and_filter(
    picture: Picture, *, min_size: int, n_segments: int | None, start_label: int, spacing: Any, **searching: Any
) -> tuple[Any, Any]:
    """Return what :func:`mean_shift` and :func:`mean_shift_filter` do, from one search for modes."""
    picture = reopen(picture, lambda *sizes: kept_bytes(*sizes) + _filter_bytes(*sizes), spacing)
    with picture.backend.active():
        channels, search = plan_search(picture, **searching)
        modes = seek_modes(compared := picture.only(channels), *search)
        filtered = _filtered(picture, channels, modes, search.in_lab)
        return picture.give_back(_segment(compared, search, min_size, n_segments, start_label, modes)), filtered


def _segment(
    picture: Picture,
    search: Search,
    min_size: int,
    n_segments: int | None,
    start_label: int,
    known: Modes | None = None,
) -> Array:
    """``known`` are the modes of ``search``, if they are at hand."""
    backend, least_radius = picture.backend, 0.0

    def segment(fineness: float, start_label: int = 1) -> Array:
        nonlocal least_radius
        finer = search.finer(fineness, least_radius)
        modes = known if known and fineness == 1 else seek_modes(picture, *finer)
        close_colours, least_radius = finer.close_colours * modes.unit, LEAST_RADIUS / modes.unit
        start_of_pixel, graph = join_pixels(backend, modes, CLOSENESS)
        del modes
        graph = fuse_similar(backend, graph, close_colours)
        graph = absorb_small(backend, graph, int(min_size * fineness), close_colours, search.lightness)
        label_of_start = raster_labels(backend, graph.first, start_label).take(graph.of_start)
        return lookup(backend, label_of_start, start_of_pixel)

    if n_segments is None:
        return segment(1, start_label)
    return merge_down(picture, n_segments, segment, connectivity=1, start_label=start_label)


def _filtered(picture: Picture, channels: list[int], modes: Modes, in_lab: bool) -> Any:
    """Return the picture as the caller gave it, with the colours that the pixels reached in these channels."""
    backend, xp, compared = picture.backend, picture.backend.xp, picture.only(channels)
    filtered = xp.empty_like(picture.pixels) if compared is picture else picture.pixels.copy()

    def paint(box: Box) -> None:
        colours = xp.moveaxis(modes.points[box][..., modes.axes :], -1, 0).astype(np.float64, order="C")
        colours *= 1 / modes.unit
        # A missing pixel, whose colour is NaN, keeps its value. So does one that was wrapped round.
        moved = None if picture.complete and modes.wraps_at == math.inf else (abs(colours) < modes.wraps_at).all(axis=0)
        colours = from_lab(backend, colours) if in_lab else colours
        if moved is None:
            encoded = compared.encode(colours)
        else:
            encoded = xp.where(moved, compared.encode(xp.where(moved, colours, 0)), compared.pixels[:, *box])
        for channel, plane in zip(channels, encoded, strict=True):
            filtered[channel][box] = plane

    tile = backend.tile_pixels(math.prod(picture.shape), 32 * picture.channels)
    backend.map(paint, Tiling.even(picture.shape, tile).boxes)
    return picture.give_back_pixels(filtered)


def _filter_bytes(axes: int, channels: int) -> int:
    return 12 + 16 * channels
