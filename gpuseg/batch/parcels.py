"""Small images on the CPU. One alone takes mostly Python's time, which threads cannot share, so they go in stacks."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from gpuseg.backend.devices import CPU
from gpuseg.batch.job import Job, Work
from gpuseg.batch.stack import can_stack, segment_stack
from gpuseg.stages.filters.stack import Stack

PARCEL_SAMPLES, PARCEL_IMAGES = 3 << 15, 16


def parcels_of(job: Job, works: Iterable[Work]) -> Iterator[list[Work]]:
    """Yield runs of small arrays that have one shape and dtype, and all other work alone."""
    parcel: list[Work] = []
    for work in works:
        source = work.source
        kind = (source.shape, source.dtype) if isinstance(source, np.ndarray) and can_stack(job, source.size) else None
        if parcel and kind != (parcel[0].source.shape, parcel[0].source.dtype):
            yield parcel
            parcel = []
        parcel.append(work)
        if not kind or len(parcel) == PARCEL_IMAGES or (len(parcel) + 1) * source.size > PARCEL_SAMPLES:
            yield parcel
            parcel = []
    if parcel:
        yield parcel


def segment_parcel(job: Job, parcel: list[Work]) -> list[Work]:
    """Settle a parcel whose images are open."""
    pictures = [work.picture for work in parcel if work.picture]
    if len(pictures) == len(parcel) > 1:
        pixels, mask = np.stack([picture.pixels for picture in pictures], axis=1), None
        if any(picture.mask is not None for picture in pictures):
            mask = np.stack([picture.present(picture.box) for picture in pictures])
        with suppress(Exception):  # the image at fault raises it again below, at its own turn
            for work, labels in zip(parcel, segment_stack(job, Stack(CPU, pixels, mask, pictures)), strict=True):
                work.result = labels.copy()
            return [work.attempt(job.finish) for work in parcel]
    return [work.attempt(job.segment, job.finish) for work in parcel]
