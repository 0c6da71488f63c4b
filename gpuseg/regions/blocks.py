"""The table of an image that is read a block of lines at a time, in memory that follows its regions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpuseg.backend.devices import CPU
from gpuseg.boxes import Box, grow
from gpuseg.regions.arguments import four_axes
from gpuseg.regions.table import take_properties, take_spacing
from gpuseg.stages.tallies.columns import columns_of
from gpuseg.stages.tallies.runs import Stack
from gpuseg.stages.tallies.tally import MARGIN, Tally
from gpuseg.stages.tallies.values import Values

BLOCK_VALUES = 1 << 26


def measure_in_blocks(
    labels: Any,
    rows: range,
    read: Callable[[Box], tuple[np.ndarray, np.ndarray | None]],
    channels: int | None,
    spacing: Any,
) -> dict[str, np.ndarray]:
    """Return what :func:`gpuseg.regions.measure` gives for "all" properties, to the last bit.

    ``labels`` is only sliced, and ``rows`` has its regions' labels. ``read`` gives a box's pixels, with the channels
    first, and its mask. ``channels`` is None for a grey image.
    """
    shape, steps = tuple(labels.shape), take_spacing(spacing, len(labels.shape))
    names = take_properties("all", steps, True)
    tally = Tally(CPU, len(rows), len(shape), channels or 1, names)

    def stack_of(block: np.ndarray) -> Stack:
        block = np.ascontiguousarray(block).reshape(four_axes(block.shape, False))
        return Stack(CPU, block, rows.start, np.array([0, len(rows)]))

    for box in _blocks(shape, max(BLOCK_VALUES // (4 + (channels or 1)) // shape[-1], 1)):
        wider = grow(box, MARGIN * ("perimeter" in names), shape)
        around, (pixels, mask) = labels[wider], read(box)
        own = around[box[0].start - wider[0].start : box[0].stop - wider[0].start]
        front, top = (0, 0, *(side.start for side in box))[-3:-1]
        tally.add(stack_of(own), Values.of(CPU, pixels, 0), mask, (front, top), stack_of(around))
    endings = [f"-{channel}" for channel in range(channels)] if channels else [""]
    return columns_of(tally, np.arange(rows.start, rows.stop), names, steps, endings)


def _blocks(shape: tuple[int, ...], lines: int) -> Iterator[Box]:
    """Yield boxes of at most so many whole lines, in raster order."""
    _, depth, height, width = four_axes(shape, False)
    planes = max(lines // height, 1)
    for front in range(0, depth, planes):
        for top in range(0, height, lines):
            box = slice(front, min(front + planes, depth)), slice(top, min(top + lines, height)), slice(0, width)
            yield box[-len(shape) :]
