"""Felzenszwalb's method on many images of one shape at once."""

import math
from collections.abc import Sequence
from typing import Any

from gpuseg.backend import Array
from gpuseg.checks import whole_number
from gpuseg.inputs.axes import relative_spacing
from gpuseg.methods.forms import DEFAULT_SCALE, check_form, segmenter
from gpuseg.stages.filters.stack import Stack
from gpuseg.stages.merging.criterion import check_criterion


def felzenszwalb_stack(
    stack: Stack,
    scale: float,
    sigma: float,
    min_size: int,
    connectivity: int | None,
    start_label: int,
    *,
    form: str,
    n_neighbors: int,
    pixels_per_level: float,
    threshold: Any,
    cut_at: float | None,
    spacing: Sequence[float] | None = None,
) -> Array:
    """Return each image's ``int32`` labels, on the stack's device.

    Grids of one spacing are one graph, with no edges and no blur from one image to the next, so that they take the
    kernel launches of one image. Other stacks go image by image.
    """
    backend, shape = stack.backend, stack.shape[1:]
    chosen = check_form(form, connectivity, n_neighbors, pixels_per_level)
    start_label = whole_number("start_label", start_label)
    criterion = check_criterion(scale, min_size, threshold, cut_at, math.prod(shape), DEFAULT_SCALE)
    given = None if spacing is None else relative_spacing(spacing, shape)
    spacings = {given} if given else stack.spacings
    with backend.active():
        if form != "features" and len(spacings) == 1:
            return stack.number_apart(segmenter(stack, spacings.pop(), sigma, chosen)(criterion, 1), start_label)
        segmenters = (segmenter(picture, given or picture.spacing, sigma, chosen) for picture in stack.apart())
        return backend.xp.stack([segment(criterion, start_label) for segment in segmenters])
