"""The methods that take many images of one shape at once."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from gpuseg.backend import Array
from gpuseg.batch.job import Job
from gpuseg.checks import whole_number
from gpuseg.inputs import Picture
from gpuseg.inputs.axes import relative_spacing
from gpuseg.inputs.picture import reopen
from gpuseg.methods.forms import DEFAULT_SCALE, check_form, segmenter
from gpuseg.methods.mean_shift import mean_shift
from gpuseg.methods.mode_search import kept_bytes, plan_search
from gpuseg.stages.filters.stack import LARGEST_LABEL, Stack
from gpuseg.stages.merging.criterion import check_criterion
from gpuseg.stages.shifting.modes import has_wide_colours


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


def mean_shift_stack(stack: Stack, *, min_size: int, start_label: int, spacing: Any, **searching: Any) -> Array:
    """Return each image's ``int32`` labels, on the stack's device.

    The images are laid end to end, further apart than a window reaches. They go one by one if their ranges or spacings
    differ, if their constant channels do, or if a colour is so far out of range that it would coarsen the other
    images' fixed point.
    """
    backend, (images, rows, *rest) = stack.backend, stack.shape
    start_label = whole_number("start_label", start_label)

    def segment(picture: Picture, start_label: int) -> Array:
        on_device = picture._replace(give_back=backend.adopt)
        return mean_shift(on_device, min_size=min_size, start_label=start_label, spacing=spacing, **searching)

    with backend.active():
        if images > 1:
            first = reopen(stack.apart(1)[0], kept_bytes, spacing)
            channels, search = plan_search(first, **searching)
            gap = math.ceil(search.window.spatial_radius / first.spacing[0]) + 1
            joined = stack.end_to_end(gap) if gap <= rows else None
            alike = joined and all(each == channels for each in stack.varying_channels())
            if joined and alike and not has_wide_colours(joined := joined.only(channels), search.in_lab):
                return stack.number_apart(segment(joined, 1).reshape(images, -1, *rest)[:, :rows], start_label)
        return backend.xp.stack([segment(picture, start_label) for picture in stack.apart()])


#: Each takes a stack, and its method's options but for ``n_segments``.
STACK_METHODS: dict[str, Callable[..., Array]] = {"felzenszwalb": felzenszwalb_stack, "mean_shift": mean_shift_stack}


def can_stack(job: Job, pixels: int) -> bool:
    """Return whether a job can take images of this size in stacks. Labels that may pass 32 bits differ in type."""
    start_label = job.options.get("start_label")
    fits = isinstance(start_label, int) and start_label + pixels <= LARGEST_LABEL
    return fits and job.method in STACK_METHODS and job.options["n_segments"] is None and job.needs_only_labels


def segment_stack(job: Job, stack: Stack) -> Array:
    """Return the labels of a job that :func:`can_stack`."""
    options = {name: value for name, value in job.options.items() if name != "n_segments"}
    return STACK_METHODS[job.method](stack, **options)
