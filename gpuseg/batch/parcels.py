"""Small images go to threads in parcels, as one alone takes mostly Python's time. The CPU takes each as a stack."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from gpuseg.backend.devices import CPU
from gpuseg.batch.job import Job, Work
from gpuseg.batch.stack import can_stack, segment_stack
from gpuseg.stages.filters.stack import Stack

PARCEL_SAMPLES, PARCEL_IMAGES = 3 << 15, 16


def cut_parcels(
    works: Iterable[Work], room: int, size: Callable[[Work], int], kind: Callable[[Work], object] = lambda work: None
) -> Iterator[list[Work]]:
    """Yield runs of work of one kind. A run ends once its ``room`` would not hold another piece like its last."""
    parcel: list[Work] = []
    used, last_kind = 0, None
    for work in works:
        if (own_kind := kind(work)) != last_kind and parcel:
            yield parcel
            parcel, used = [], 0
        parcel.append(work)
        own_size = size(work)
        used, last_kind = used + own_size, own_kind
        if used + own_size > room or len(parcel) == PARCEL_IMAGES:
            yield parcel
            parcel, used = [], 0
    if parcel:
        yield parcel


def parcels_of(job: Job, works: Iterable[Work]) -> Iterator[list[Work]]:
    """Yield runs of small arrays that have one shape and dtype, and all other work alone."""

    def kind(work: Work) -> object:
        source = work.source
        return (source.shape, source.dtype) if isinstance(source, np.ndarray) and can_stack(job, source.size) else None

    return cut_parcels(works, PARCEL_SAMPLES, lambda work: work.source.size if kind(work) else PARCEL_SAMPLES, kind)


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
