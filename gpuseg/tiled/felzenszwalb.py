"""Felzenszwalb's merge out of core.

Each tile is merged as in :mod:`gpuseg.stages.merging.tiled_merge`. The remainders are then joined in pairs, depth
first, so that only a few are held at once. A region that no later edge can reach is left behind in scratch space.
A region goes by its first pixel, whose rank among all of them is its label.
"""

import inspect
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.room import check_room
from gpuseg.backend.threads import on_this_thread_only
from gpuseg.boxes import Box, Tiling, box_shape, grow, outer_places, within
from gpuseg.inputs import Picture
from gpuseg.methods.forms import DEFAULT_SCALE, Form, check_blur, check_connectivity
from gpuseg.stages.merging.criterion import check_criterion
from gpuseg.stages.merging.grid_merge import GridJob, describe_grid, working_bytes
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.merging.merge import Rule, select
from gpuseg.stages.merging.tiled_merge import Remainder, merge_part, merge_remainders
from gpuseg.stages.regions.borders import distinct_pairs
from gpuseg.tiled.labels import Labels
from gpuseg.tiled.scratch import Scratch, Stored
from gpuseg.tiled.source import Block, Source
from gpuseg.tiled.workers import Workers

LARGEST_REGION = np.iinfo(np.int32).max  # the merge counts a region's pixels in 32 bits
JOIN_BYTES = 50  # for each deferred edge, besides the edge itself


class _Outcome(NamedTuple):
    #: Of the regions that are still open.
    remainder: Remainder
    #: For every region, open or not, its first pixel. Region 0 has -1.
    first: Array
    #: The numbers that the open regions have there.
    open: Array


class _Record(NamedTuple):
    """What scratch space holds of a tile, or of a box of them."""

    box: Box
    first: Stored
    open: Stored
    #: For a tile, each pixel's region. Else for each half, the region of each of its open ones.
    numbers: list[Stored]
    halves: list["_Record"]


def grid_job(
    picture: Picture,
    scale: Any,
    sigma: Any,
    min_size: Any,
    connectivity: Any,
    threshold: Any = None,
    cut_at: Any = None,
) -> GridJob:
    """Check the options, and return the graph that they describe. The picture is only read box by box."""
    criterion = check_criterion(scale, min_size, threshold, cut_at, math.prod(picture.shape), DEFAULT_SCALE)
    smoothed = check_blur(picture, picture.spacing, sigma)
    return describe_grid(smoothed, check_connectivity(connectivity, len(picture.shape)), criterion)


class Felzenszwalb:
    #: The method's own options that can be tiled.
    OPTIONS = tuple(inspect.signature(grid_job).parameters)[1:]
    #: The memory that each pixel needs without tiles.
    whole_bytes = staticmethod(Form().kept_bytes)
    #: Ends the advice for a full disk.
    LESS_SCRATCH = ""

    def __init__(self, source: Source, options: dict[str, Any]) -> None:
        self.source, self.options = source, options
        if callable(threshold := options["threshold"]):
            raise ValueError(f"threshold={threshold!r} cannot be tiled; give a list of its values for sizes 1, 2, ...")
        self.margin = grid_job(source.outline(), **options).margin + 1  # the halo is blurred too
        self.bytes_per_pixel = working_bytes(len(source.shape), source.channels)

    def segment(self, tiling: Tiling, workers: Workers, scratch: Scratch, start_label: int) -> Labels:
        source, backend = self.source, workers.backend
        rules = grid_job(source.outline(backend), **self.options).rules
        finished: list[np.ndarray] = []

        def task_for(tile: Box) -> Any:
            block = source.read(grow(tile, self.margin, source.shape))
            return partial(_merge_tile, block, tile, source.shape, self.options)

        def merge(cuts: Sequence[Sequence[int]]) -> tuple[Remainder, _Record]:
            box, halves = _box(cuts), []
            if not (halved := _halves(cuts)):
                outcome, *numbers = next(tiles)
                remainder = Remainder(*map(backend.adopt, outcome.remainder))
            else:
                parts, halves = map(list, zip(*map(merge, halved), strict=True))
                with on_this_thread_only():  # the pool is busy with later tiles
                    outcome, numbers = self._join(backend, parts, box, rules)
                remainder = outcome.remainder
            first, still_open = CPU.adopt(outcome.first), CPU.adopt(outcome.open)
            finished.append(np.delete(first, still_open))
            kept = [scratch.keep(array) for array in (first, still_open, *numbers)]
            return remainder, _Record(box, kept[0], kept[1], kept[2:], halves)

        with workers.run("Merging", task_for, list(_depth_first(tiling.cuts))) as tiles:
            _, whole = merge(tiling.cuts)
        firsts = np.concatenate(finished)
        finished.clear()
        firsts.sort()
        labels = Labels(scratch, tiling, len(firsts), start_label)

        def name(record: _Record, label_of_open: Array) -> None:
            label_of = np.searchsorted(firsts, scratch.load(record.first)) + start_label
            label_of[scratch.load(record.open)] = label_of_open
            if not record.halves:
                labels.add(record.box, record.numbers[0], label_of)
            for half, numbers in zip(record.halves, record.numbers, strict=False):
                name(half, label_of.take(scratch.load(numbers)))

        name(whole, start_label - 1)  # only region 0 is open at the end
        return labels

    def _join(
        self, backend: Backend, parts: list[Remainder], box: Box, rules: tuple[Rule, Rule]
    ) -> tuple[_Outcome, list[Array]]:
        xp, sizes = backend.xp, [part.size for part in parts]
        need, job = JOIN_BYTES * sum(len(part.ends) for part in parts), f"joining tiles into {box_shape(box)} pixels"
        check_room(backend, need, job, "use connectivity=1, which has fewer edges, or a device with more memory")
        remainder, numbers = merge_remainders(backend, parts, box, self.source.shape, rules)
        if math.prod(self.source.shape) > LARGEST_REGION:
            total = xp.zeros(len(remainder.size), np.int64)
            xp.add.at(total, xp.concatenate(numbers), xp.concatenate(sizes).astype(np.int64))
            if int(total.max()) > LARGEST_REGION:  # host sync: one number
                raise ValueError(
                    f"one region of the image passes {LARGEST_REGION:,} pixels, the most that felzenszwalb can count; "
                    "if it is background, leave it out with mask"
                )
        return _leave_finished(backend, remainder), numbers


def _box(cuts: Sequence[Sequence[int]]) -> Box:
    return tuple(slice(axis[0], axis[-1]) for axis in cuts)


def _halves(cuts: Sequence[Sequence[int]]) -> list[list[Sequence[int]]]:
    """Divide a box of tiles across its longest side. One tile has no halves."""
    axis = max(range(len(cuts)), key=lambda axis: (len(cuts[axis]) > 2, cuts[axis][-1] - cuts[axis][0]))
    along, middle = cuts[axis], len(cuts[axis]) // 2
    halves = (along[: middle + 1], along[middle:]) if len(along) > 2 else ()
    return [[*cuts[:axis], half, *cuts[axis + 1 :]] for half in halves]


def _depth_first(cuts: Sequence[Sequence[int]]) -> Iterator[Box]:
    if not (halves := _halves(cuts)):
        yield _box(cuts)
    for half in halves:
        yield from _depth_first(half)


def _merge_tile(
    block: Block, tile: Box, shape: tuple[int, ...], options: dict[str, Any], device: str
) -> tuple[_Outcome, np.ndarray]:
    """Merge a tile as a box of its block, in 32-bit places. Also returns each pixel's region."""
    picture, box = block.open(device), within(tile, block.box)
    backend, axes = picture.backend, len(shape)
    with backend.active():
        job = grid_job(picture, **options)
        pixels = backend.tile_pixels(math.prod(box_shape(box)), working_bytes(axes, picture.channels))
        tiling = Tiling.of_box(box, max(pixels, job.least_tile))

        def own_numbers(remainder: Remainder) -> Array:
            return backend.xp.arange(len(remainder.size), dtype=np.int32)

        remainder, numbers = merge_part(backend, tiling, picture.shape, job.graph_of, job.rules, own_numbers)
        remainder, first, still_open = _leave_finished(backend, _in_image(remainder, block.box, shape))
        outcome = _Outcome(Remainder(*map(CPU.adopt, remainder)), CPU.adopt(first), CPU.adopt(still_open))
        return outcome, CPU.adopt(numbers[box])


def _in_image(remainder: Remainder, block: Box, shape: tuple[int, ...]) -> Remainder:
    """Count a remainder's places and edge ids in the whole image, and not in a block of it."""
    pixels = math.prod(box_shape(block))
    start, end = remainder.ids // pixels, remainder.ids % pixels
    ids = outer_places(start, block, shape)
    # Two whole places would overflow. The step between them, as digits in base 3, sorts as the second does.
    for length in box_shape(block):
        pixels //= length
        ids = 3 * ids + (end // pixels % length - start // pixels % length + 1)
    first, rim_places = (outer_places(places, block, shape) for places in (remainder.first, remainder.rim_places))
    return remainder._replace(first=first, rim_places=rim_places, ids=ids)


def _leave_finished(backend: Backend, remainder: Remainder) -> _Outcome:
    """Drop the edges that repeat an earlier one's regions, and the regions that nothing refers to."""
    xp, remainder = backend.xp, _without_repeats(backend, remainder)
    is_open = xp.zeros(len(remainder.size), bool)
    is_open[0] = True
    for nodes in (remainder.halo, remainder.rim, remainder.ends):
        is_open[nodes.ravel()] = True
    kept, number = xp.flatnonzero(is_open), xp.cumsum(is_open, dtype=np.int32) - 1  # host sync: one count
    remainder.first[0] = -1
    smaller = remainder._replace(
        **{field: getattr(remainder, field).take(kept) for field in ("size", "limit", "first")},
        **{field: lookup(backend, number, getattr(remainder, field)) for field in ("halo", "rim", "ends")},
    )
    return _Outcome(smaller, remainder.first, kept)


def _without_repeats(backend: Backend, remainder: Remainder) -> Remainder:
    """Only the first edge between two regions can merge them. Each rule's edges are listed in their order."""
    xp, count = backend.xp, len(remainder.ends)
    pairs, pair_of = distinct_pairs(backend, remainder.ends, len(remainder.size))
    earliest, index = xp.full(2 * len(pairs), count, np.int32), xp.arange(count, dtype=np.int32)
    slot = 2 * pair_of.astype(np.int64) + remainder.untried
    xp.minimum.at(earliest, slot, index)
    kept = select(backend, index, earliest.take(slot) == index)
    fields = ("ends", "weights", "ids", "untried")
    return remainder._replace(**{field: getattr(remainder, field).take(kept, axis=0) for field in fields})
