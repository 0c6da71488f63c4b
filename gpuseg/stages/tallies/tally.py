"""The running sums from which a table of regions is made. An image may be added whole or a block of lines at a time."""

from collections.abc import Collection

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.tallies.runs import Stack, each_share, find_runs
from gpuseg.stages.tallies.values import WARP, Values

INTENSITIES = ("intensity_mean", "intensity_std", "intensity_min", "intensity_max")
ELLIPSE = ("axis_major_length", "axis_minor_length", "eccentricity", "orientation")
#: Lines on either side of a block that decide its outlines.
MARGIN = 2


class Tally:
    """The layouts of its arrays are those of ``locate_runs.cu``, ``describe_runs.cu`` and ``trace_runs.cu``."""

    def __init__(self, backend: Backend, regions: int, axes: int, channels: int, properties: Collection[str]) -> None:
        xp, self.backend, self.axes = backend.xp, backend, max(axes, 2)
        products = self.axes * (self.axes + 1) // 2 if set(ELLIPSE) & set(properties) else 0
        self.places = xp.zeros((regions, 1 + 3 * self.axes + products), np.int64)
        self.statistics = xp.zeros((regions, channels if set(INTENSITIES) & set(properties) else 0, 6))
        self.steps = xp.zeros((regions, 3 * ("perimeter" in properties)), np.int64)

    def add(
        self,
        stack: Stack,
        values: Values | None,
        mask: Array | None,
        corner: tuple[int, int] = (0, 0),
        around: Stack | None = None,
    ) -> None:
        """Add a block of whole lines, whose first has this depth and row. Blocks must come in raster order.

        ``around`` is the block with :data:`MARGIN` more lines on either side, as far as the image goes.
        """
        backend, runs, shape = self.backend, find_runs(stack), stack.labels.shape[1:]
        count, channels, outline = len(runs.region), self.statistics.shape[1], None
        if values and channels:
            present = values.present(backend, mask)
            counted = runs if present is None else find_runs(stack, present)
            groups = backend.grouped(counted.region, stack.regions)
        if self.steps.size:
            top = min(corner[1], MARGIN)
            outline = _outlines(around or stack)[:, top : top + shape[1] + 2]

        def add_share(low: int, high: int) -> None:
            columns = self.places.shape[1]
            backend.launch("locate_runs", count, *runs, low, high, *shape, *corner, self.axes, columns, self.places)
            if values and channels:
                items = (high - low) * channels * WARP
                backend.launch("describe_runs", items, *counted, low, high, *groups, *values.arguments, self.statistics)
            if outline is not None:
                backend.launch("trace_runs", count, *runs, low, high, *shape[1:], outline, self.steps)

        each_share(stack, 1 + channels, add_share)


def _outlines(stack: Stack) -> Array:
    """Return the rows of the pixels that have another region or the edge at a side, and -1 elsewhere and all round."""
    backend, xp, (images, _, height, width) = stack.backend, stack.backend.xp, stack.labels.shape
    outline = xp.full((images * (height + 2), width + 2), -1, np.int32)

    def mark(band: slice) -> None:
        start = max(band.start - 1, 0)
        rows, line = stack.rows_in(slice(start, min(band.stop + 1, images * height))), xp.arange(band.start, band.stop)
        inner, is_inside = rows[1:-1, 1:-1], xp.zeros(rows.shape, bool)  # no two images share a row of the table
        is_inside[1:-1, 1:-1] = (
            (inner == rows[:-2, 1:-1])
            & (inner == rows[2:, 1:-1])
            & (inner == rows[1:-1, :-2])
            & (inner == rows[1:-1, 2:])
        )
        rows |= -is_inside.view(np.int8)
        outline[line + 2 * (line // height) + 1, 1:-1] = rows[band.start - start : band.stop - start]

    backend.map(mark, stack.bands(2))
    return outline.reshape(images, height + 2, width + 2)
