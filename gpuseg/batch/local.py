"""Runs a job on this machine."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice

from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.threads import get_threads, stream_on_threads
from gpuseg.batch.gpu import GpuPipeline
from gpuseg.batch.job import Job, Work
from gpuseg.batch.parcels import parcels_of, segment_parcel
from gpuseg.batch.sources import is_on_gpu

AHEAD = 4  # images under way for each thread, so that a slow one does not leave the other threads idle
BYTES_PER_PIXEL = 400  # twice what a method works with, which leaves half of the free memory to others


def run_here(job: Job, works: Iterable[Work], at_hand: bool = False) -> Generator[Work, None, None]:
    """Yield each piece of work settled, in order. Only a bounded number is taken from ``works`` in advance.

    ``at_hand`` says that they all exist already, so that none is kept waiting while a parcel fills.
    """
    backend = select_backend(job.device)

    def open_if_on_gpu(work: Work) -> Work:  # in the caller's thread, whose current stream the array is ordered on
        if is_on_gpu(work.source) or is_on_gpu(work.mask):
            work.attempt(job.load, lambda work: job.open(work, job.device))
            if backend is CPU:
                work.attempt(job.segment, job.finish)
        return work

    def open_on_host(parcel: list[Work]) -> list[Work]:
        return [work if work.picture else work.attempt(job.load, lambda work: job.open(work, "cpu")) for work in parcel]

    if backend is not CPU:
        return GpuPipeline(job, backend).run(open_on_host, map(open_if_on_gpu, works))
    works = map(open_if_on_gpu, works)
    return _on_cpu(job, open_on_host, parcels_of(job, works) if at_hand else map(lambda work: [work], works))


def _on_cpu(
    job: Job, open_on_host: Callable[[list[Work]], list[Work]], parcels: Iterator[list[Work]]
) -> Generator[Work, None, None]:
    first, segment = list(islice(parcels, 2)), partial(segment_parcel, job)
    if len(first) < 2:  # a lone image is divided for all threads from the start
        yield from chain.from_iterable(map(segment, map(open_on_host, first)))
        return
    threads, room = get_threads(), max(CPU.free_memory(), 1) / BYTES_PER_PIXEL
    opened = stream_on_threads(open_on_host, chain(iter(first), parcels), ahead=threads + 1)
    del first
    done = stream_on_threads(
        segment, opened, AHEAD * threads, lambda parcel: sum(work.pixels for work in parcel) / room
    )
    with closing(done):
        yield from chain.from_iterable(done)
