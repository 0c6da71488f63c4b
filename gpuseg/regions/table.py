"""Tables of regions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.checks import one_of, positive_number
from gpuseg.regions.arguments import Pixels, open_labels
from gpuseg.stages.tallies.columns import columns_of
from gpuseg.stages.tallies.tally import ELLIPSE, INTENSITIES, Tally

_USUAL = ("label", "area", "bbox", "centroid")
_PROPERTIES = (*_USUAL, "num_pixels", *INTENSITIES, *ELLIPSE, "perimeter")


def measure(
    labels: Any,
    image: Any = None,
    properties: Sequence[str] | None = None,
    *,
    spacing: Any = None,
    start_label: int = 1,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    batch: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Measure each region, with the names and meanings of scikit-image's ``regionprops_table``.

    Parameters
    ----------
    labels : array of int
    image : array, optional
        In the labels' shape, with or without channels. Its values are taken as they are.
    properties : sequence of str or "all", optional
        By default "label", "area", "bbox" and "centroid", and with an image "intensity_mean", "intensity_std",
        "intensity_min" and "intensity_max". The others are "num_pixels", "axis_major_length" and
        "axis_minor_length", and in two dimensions "eccentricity", "orientation" and "perimeter".
    spacing : float or sequence of float, optional
        The size of a pixel along each axis. By default, lengths count in pixels, as "bbox" always does.
    channel_axis : int, None or "auto"
        "auto" is the axis that the labels lack: the last, or else the first of each image.
    mask : array of bool, optional
        False leaves a pixel out of the intensities, as does NaN or infinity in any channel, or a file's no-data.
    start_label, batch, device
        See :mod:`gpuseg.regions`. A batch gains the column "batch", with each row's image.

    Returns
    -------
    dict of arrays
        A column for each number, such as "centroid-0" or "intensity_mean-2". A label with no pixel has an area of 0
        and NaN for the rest.

    Examples
    --------
    >>> measure([[1, 1, 2]], [[10, 20, 70]], ["area", "intensity_mean"])
    {'area': array([2., 1.]), 'intensity_mean': array([15., 70.])}
    """
    pixels = None if image is None else Pixels.of("image", image, channel_axis, mask, batch)
    if pixels is None and mask is not None:
        raise ValueError("mask leaves pixels out of an image's statistics, and there is no image; give one")
    with open_labels(labels, start_label, batch, device, pixels.given if pixels else None) as opened:
        stack, backend, steps = opened.stack, opened.stack.backend, take_spacing(spacing, opened.axes)
        names = take_properties(properties, steps, pixels is not None)
        values, kept = pixels.on(opened) if pixels else (None, None)
        channels = values.channels if values else 0
        opened.check_room(256 + 80 * channels)
        tally = Tally(backend, stack.regions, opened.axes, channels, names)
        tally.add(stack, values, kept)

        label, more = backend.xp.arange(stack.start_label, stack.start_label + stack.regions, dtype=np.int64), {}
        if batch:
            first_rows = backend.adopt(stack.first_rows)
            more["batch"] = backend.xp.searchsorted(first_rows, label - stack.start_label, side="right") - 1
            label -= first_rows.take(more["batch"])
        has_channels = pixels is not None and pixels.axis_for(opened) is not None
        endings = [f"-{channel}" for channel in range(channels)] if has_channels else [""]
        table = columns_of(tally, label, names, steps, endings) | more
        return {name: opened.give_back(column) for name, column in table.items()}


def take_spacing(spacing: Any, axes: int) -> list[float]:
    """Return the size of a pixel along each axis."""
    given = spacing if np.ndim(spacing) else [1 if spacing is None else spacing] * axes
    steps = [positive_number("spacing", step) for step in given]
    if len(steps) != axes or math.inf in steps:
        raise ValueError(f"spacing={spacing!r} does not suit the labels; give {axes} finite distances")
    return steps


def take_properties(properties: Any, spacing: Sequence[float], has_image: bool) -> list[str]:
    """Return the names of the properties, and refuse any that these labels cannot have."""
    needs = dict.fromkeys(() if has_image else INTENSITIES, "an image")
    if len(set(spacing)) > 1:
        needs["perimeter"] = f"square pixels, and the spacing is {tuple(spacing)}"
    if len(spacing) != 2:
        needs |= dict.fromkeys(("eccentricity", "orientation", "perimeter"), "labels with 2 axes")
    if len(spacing) == 1:
        needs |= dict.fromkeys(ELLIPSE[:2], "labels with 2 or 3 axes")
    if properties is None:
        return [name for name in (*_USUAL, *INTENSITIES) if name not in needs]
    if isinstance(properties, str) and properties == "all":
        return [name for name in _PROPERTIES if name not in needs and name != "num_pixels"]
    names = [
        one_of("properties", name, _PROPERTIES)
        for name in ([properties] if isinstance(properties, str) else properties)
    ]
    for name in needs.keys() & names:
        raise ValueError(f"properties has {name!r}, which needs {needs[name]}; leave it out")
    return list(dict.fromkeys(names))
