"""Runs a job on a GPU, with every stage busy at once.

Images are taken a *round* at a time, and those of a round that are alike make a *group*. While the caller's thread
computes one round, the next is on its way up, the last is on its way down, and the pool's threads decode, fill
pinned memory and finish. So that the pool is not left empty, it is handed about a round's work of each kind.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.threads import get_threads, stream_on_threads
from gpuseg.backend.transfers import Copy, Transfers
from gpuseg.batch.job import Job, Work
from gpuseg.batch.parcels import PARCEL_IMAGES, cut_parcels
from gpuseg.batch.stack import can_stack, segment_stack
from gpuseg.inputs import Picture
from gpuseg.stages.filters.stack import Stack
from gpuseg.stages.merging.grid_merge import working_bytes

ROUND_PIXELS = 1 << 26  # enough to make the launches' own cost small; more would only hold more host memory
ROUND_IMAGES = 512
DECODED_AHEAD = 128
PARCEL_BYTES = 1 << 23  # handing over small images one by one would take longer than the GPU does


@dataclass
class Group:
    """Images of one shape, type and layout, in one place."""

    works: list[Work] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    #: For images on the host: their pixels in the caller's layout, and their masks if any has one.
    pinned: list[np.ndarray] = field(default_factory=list)
    uploads: list[Copy] = field(default_factory=list)

    @property
    def on_host(self) -> bool:
        return self.pictures[0].backend is CPU

    @property
    def channel_axis(self) -> int:
        return self.pictures[0].channel_axis or 0

    def arrays(self) -> list[list[Array]]:
        """Return every image's pixels, as the caller laid them out; and then every mask, if there are any."""
        xp, shape = self.pictures[0].backend.xp, self.pictures[0].shape
        pixels = [xp.moveaxis(picture.pixels, 0, self.channel_axis) for picture in self.pictures]
        if all(picture.mask is None for picture in self.pictures):
            return [pixels]
        everything = xp.ones(shape, bool)
        return [pixels, [everything if picture.mask is None else picture.mask for picture in self.pictures]]

    def fail(self, error: Exception) -> None:
        for work in self.works:
            work.settle(error=error)

    def part(self, rows: slice) -> "Group":
        return Group(self.works[rows], self.pictures[rows], [array[rows] for array in self.pinned])


@dataclass
class Round:
    works: list[Work]
    groups: list[Group]


@dataclass
class _Downloading:
    """A result that is one row of a download."""

    copy: Copy
    row: int


class GpuPipeline:
    def __init__(self, job: Job, backend: Backend) -> None:
        self.job, self.backend, self.transfers = job, backend, Transfers(backend)
        #: Falls when memory runs out.
        self.most_pixels = ROUND_PIXELS
        self._largest = 0

    def run(
        self, open_on_host: Callable[[list[Work]], list[Work]], works: Iterable[Work]
    ) -> Generator[Work, None, None]:
        with closing(self.transfers):  # once the stages have let go of their pinned memory
            yield from self._run(open_on_host, works)

    def _run(
        self, open_on_host: Callable[[list[Work]], list[Work]], works: Iterable[Work]
    ) -> Generator[Work, None, None]:
        threads = get_threads()

        def share_before_decoding(parcel: list[Work]) -> float:  # each image is guessed to be as large as any so far
            return min(len(parcel) * self._largest / ROUND_PIXELS or 1, 1 / (threads + 1))

        opened = stream_on_threads(
            open_on_host,
            cut_parcels(works, PARCEL_BYTES, lambda work: getattr(work.source, "nbytes", PARCEL_BYTES)),
            max(DECODED_AHEAD, threads + 1),
            share_before_decoding,
        )
        staged = stream_on_threads(self._stage, self._rounds(chain.from_iterable(opened)), ahead=2)
        computed = map(self._compute_round, _one_ahead(map(self._start_uploads, staged)))
        finished = stream_on_threads(
            lambda parcel: [work.attempt(_receive, self.job.finish) for work in parcel],
            (parcel for works in computed for parcel in cut_parcels(works, PARCEL_BYTES, lambda work: 4 * work.pixels)),
            ahead=2 * ROUND_IMAGES // PARCEL_IMAGES,
            share=lambda parcel: sum(work.pixels for work in parcel) / (2 * ROUND_PIXELS),
        )
        with closing(finished):
            for parcel in finished:
                yield from parcel

    def _rounds(self, opened: Iterable[Work]) -> Iterator[Round]:
        works: list[Work] = []
        room = 0
        for work in opened:
            if works and (work.pixels > room or len(works) == ROUND_IMAGES):
                yield _grouped(works)
                works = []
            if not works:
                room = self._room(work.picture)
            works.append(work)
            room -= work.pixels
            self._largest = max(self._largest, work.pixels)
        if works:
            yield _grouped(works)

    def _room(self, first: Picture | None) -> int:
        """Return how many pixels a round may have: as many as free memory lets the device work on at once."""
        axes, channels = (len(first.shape), first.channels) if first else (2, 3)
        with self.backend.active():
            return min(self.backend.tile_pixels(self.most_pixels, working_bytes(axes, channels)), self.most_pixels)

    def _stage(self, round: Round) -> Round:
        """Gather host images in pinned memory, in a type that the GPU has."""
        for group in (group for group in round.groups if group.on_host):
            try:
                group.pinned = [self._pin(arrays) for arrays in group.arrays()]
            except Exception as error:
                group.fail(error)
        return Round(round.works, [group for group in round.groups if not group.works[0].settled])

    def _pin(self, arrays: list[np.ndarray]) -> np.ndarray:
        dtype = np.dtype(np.float64) if arrays[0].itemsize > 8 else arrays[0].dtype.newbyteorder("=")
        with self.backend.active():
            pinned = self.transfers.pinned((len(arrays), *arrays[0].shape), dtype)
        CPU.map(lambda band: np.stack(arrays[band], out=pinned[band]), CPU.bands(len(arrays), arrays[0].size // 32))
        return pinned

    def _start_uploads(self, round: Round) -> Round:
        with self.backend.active():
            for group in round.groups:
                try:
                    group.uploads = [self.transfers.upload(array) for array in group.pinned]
                except MemoryError:  # they start again when their turn comes, in smaller groups if need be
                    break
        return round

    def _compute_round(self, round: Round) -> list[Work]:
        while round.groups:
            round.groups += self._compute_or_split(round.groups.pop())
        return round.works

    def _compute_or_split(self, group: Group) -> list[Group]:
        """Compute a group. If it does not fit in memory, return its halves."""
        try:
            self._compute(group)
        except Exception as error:
            if isinstance(error, MemoryError) and (half := len(group.works) // 2):
                self.most_pixels = min(self.most_pixels, half * group.works[0].pixels)
                return [group.part(slice(half)), group.part(slice(half, None))]
            group.fail(error)
        return []

    def _compute(self, group: Group) -> None:
        backend = self.backend if group.on_host else group.pictures[0].backend
        size = group.works[0].pixels
        shares_launches = size <= ROUND_PIXELS and can_stack(self.job, size)  # a round's worth gains nothing by it
        if not (group.on_host or shares_launches):
            for work in group.works:
                work.attempt(self.job.segment)
            return
        with backend.active():
            if group.on_host:
                group.uploads = group.uploads or [self.transfers.upload(array) for array in group.pinned]
                pixels, *masks = map(self.transfers.arrived, group.uploads)
            else:
                pixels, *masks = map(backend.xp.stack, group.arrays())
            pixels, mask = backend.xp.moveaxis(pixels, group.channel_axis + 1, 0), masks[0] if masks else None
            if shares_launches:
                self._hand_over(group, segment_stack(self.job, Stack(backend, pixels, mask, group.pictures)))
                return
            for row, (work, picture) in enumerate(zip(group.works, group.pictures, strict=True)):
                own_mask = None if mask is None or picture.mask is None else mask[row]
                work.picture = picture._replace(backend=backend, pixels=pixels[:, row], mask=own_mask)
                work.attempt(self.job.segment)

    def _hand_over(self, group: Group, labels: Array) -> None:
        download = self.transfers.download(labels) if group.on_host else None
        for row, (work, picture) in enumerate(zip(group.works, group.pictures, strict=True)):
            work.result = _Downloading(download, row) if download else picture.give_back(labels[row])


def _grouped(works: list[Work]) -> Round:
    groups: dict[Any, Group] = defaultdict(Group)
    for work in works:
        if picture := work.picture:
            group = groups[picture.backend, picture.pixels.shape, picture.pixels.dtype, picture.channel_axis]
            group.works.append(work)
            group.pictures.append(picture)
    return Round(works, list(groups.values()))


def _one_ahead(rounds: Iterator[Round]) -> Iterator[Round]:
    """Yield each round only once the next has been made."""
    return (round for round, _ in pairwise(chain(rounds, [None])) if round)


def _receive(work: Work) -> None:
    """Wait for a download, and move the labels out of pinned memory, which is scarce."""
    if isinstance(work.result, _Downloading) and work.picture:
        work.result = work.picture.give_back(work.result.copy.wait()[work.result.row].copy())
