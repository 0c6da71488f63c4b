"""Runs a job on this machine."""

from collections.abc import Generator, Iterable

from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.threads import get_threads, stream_on_threads
from gpuseg.batch.gpu import GpuPipeline
from gpuseg.batch.job import Job, Work
from gpuseg.batch.sources import is_on_gpu

AHEAD = 4  # images under way for each thread, so that a slow one does not leave the other threads idle
BYTES_PER_PIXEL = 400  # twice what a method works with, which leaves half of the free memory to others


def run_here(job: Job, works: Iterable[Work]) -> Generator[Work, None, None]:
    """Yield each piece of work settled, in order. Only a bounded number is taken from ``works`` in advance."""
    backend, threads = select_backend(job.device), get_threads()

    def open_if_on_gpu(work: Work) -> Work:  # in the caller's thread, whose current stream the array is ordered on
        if is_on_gpu(work.source) or is_on_gpu(work.mask):
            work.attempt(job.load, lambda work: job.open(work, job.device))
            if backend is CPU:
                work.attempt(job.segment, job.finish)
        return work

    def open_on_host(work: Work) -> Work:
        return work if work.picture else work.attempt(job.load, lambda work: job.open(work, "cpu"))

    if backend is not CPU:
        return GpuPipeline(job, backend).run(open_on_host, map(open_if_on_gpu, works))
    room = max(CPU.free_memory(), 1) / BYTES_PER_PIXEL
    return stream_on_threads(
        lambda work: work.attempt(job.segment, job.finish),
        stream_on_threads(open_on_host, map(open_if_on_gpu, works), ahead=threads + 1),
        ahead=AHEAD * threads,
        share=lambda work: work.pixels / room,
    )
