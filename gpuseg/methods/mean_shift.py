"""Comaniciu and Meer's mean shift: edge-preserving filtering, and segmentation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.backend import Array
from gpuseg.boxes import Box, Tiling
from gpuseg.checks import number, one_of, positive_number, whole_number
from gpuseg.inputs import DataRange, Picture, open_picture
from gpuseg.stages.filters.colour import from_lab
from gpuseg.stages.merging.forest import raster_labels
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.merge_down import merge_down
from gpuseg.stages.shifting.fusion import absorb_small, fuse_similar, join_pixels
from gpuseg.stages.shifting.modes import LARGEST_WINDOW, LONGEST_SPAN, Modes, Window, seek_modes

CLOSENESS = 0.5  # in radii: modes, and then mean colours, that are nearer than this belong together
LIGHTNESS = 0.5  # across a large region, shading changes lightness more than colour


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
    backend, window = picture.backend, window_for(picture, spatial_radius, range_radius)
    in_lab = uses_lab(picture, color_space)

    def segment(fineness: float, start_label: int = 1) -> Array:
        modes = _modes(picture, window._replace(range_radius=window.range_radius * fineness), in_lab, tol, max_iter)
        close_colours = CLOSENESS * window.range_radius * fineness * modes.unit
        start_of_pixel, graph = join_pixels(backend, modes, CLOSENESS)
        del modes
        graph = fuse_similar(backend, graph, close_colours)
        graph = absorb_small(backend, graph, int(min_size * fineness), close_colours, LIGHTNESS if in_lab else 1)
        label_of_start = raster_labels(backend, graph.first, start_label).take(graph.of_start)
        return lookup(backend, label_of_start, start_of_pixel)

    with backend.active():
        if n_segments is None:
            return picture.give_back(segment(1, start_label))
        return picture.give_back(merge_down(picture, n_segments, segment, connectivity=1, start_label=start_label))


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
        "auto" is CIELAB for three channels.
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
    picture = open_picture(
        image, channel_axis, mask, data_range, device, lambda axes, channels: 12 + 16 * channels, spacing
    )
    backend, xp, in_lab = picture.backend, picture.backend.xp, uses_lab(picture, color_space)
    with backend.active():
        modes = _modes(picture, window_for(picture, spatial_radius, range_radius), in_lab, tol, max_iter)
        filtered = xp.empty_like(picture.pixels)

        def paint(box: Box) -> None:
            colours = xp.moveaxis(modes.points[box][..., modes.axes :], -1, 0).astype(np.float64, order="C")
            colours *= 1 / modes.unit
            colours = from_lab(backend, colours) if in_lab else colours
            if picture.complete:
                filtered[:, *box] = picture.encode(colours)
            else:
                present = picture.present(box)
                encoded = picture.encode(xp.where(present, colours, 0))
                filtered[:, *box] = xp.where(present, encoded, picture.pixels[:, *box])

        tile = backend.tile_pixels(math.prod(picture.shape), 32 * picture.channels)
        backend.map(paint, Tiling.even(picture.shape, tile).boxes)
        return picture.give_back_pixels(filtered)


def kept_bytes(axes: int, channels: int) -> int:
    """Return the memory that :func:`mean_shift` needs for each pixel."""
    return 50 + 16 * channels


def window_for(picture: Picture, spatial_radius: float, range_radius: float) -> Window:
    # Under one pixel, a window holds its own pixel alone, whatever its radius.
    radius = max(min(positive_number("spatial_radius", spatial_radius), LONGEST_SPAN), 0.5)
    spacing = (math.inf,) * (3 - len(picture.shape)) + picture.spacing
    window = Window(radius, positive_number("range_radius", range_radius), spacing)
    if max(window.spans) > LONGEST_SPAN or math.prod(window.spans) > LARGEST_WINDOW:
        widest = min(LONGEST_SPAN, int(LARGEST_WINDOW ** (1 / len(picture.shape)))) / 2
        raise ValueError(f"spatial_radius={spatial_radius!r} is too large; give under {widest:g}, or shrink the image")
    return window


def uses_lab(picture: Picture, color_space: str) -> bool:
    if one_of("color_space", color_space, ("auto", "lab", "raw")) == "lab" and picture.channels != 3:
        raise ValueError(f'color_space="lab" needs 3 channels, and image has {picture.channels}; use "raw"')
    return color_space != "raw" and picture.channels == 3


def _modes(picture: Picture, window: Window, in_lab: bool, tol: float, max_iter: int) -> Modes:
    return seek_modes(picture, window, in_lab, number("tol", tol), whole_number("max_iter", max_iter, least=1))
