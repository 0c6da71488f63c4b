"""Runs a job on a Dask cluster, a chunk of images to a task."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from itertools import islice
from typing import Any

from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.threads import on_this_thread_only
from gpuseg.batch.job import Job, Work
from gpuseg.batch.local import run_here
from gpuseg.inputs.arrays import is_instance

CHUNK_SECONDS = 0.5  # long beside the cost of a task, and short beside a run
LARGEST_CHUNK = 512
PATIENCE = 1.0  # seconds between two looks at whether the cluster has any worker
AHEAD = 3  # tasks under way for each thread of the cluster


def check_client(client: Any) -> None:
    if client is not None and not is_instance(client, "distributed", "Client"):
        raise TypeError(f"client={client!r} is not a Dask client; give distributed.Client(address), or None")


def as_worker(device: str) -> AbstractContextManager[Any]:
    """A CPU worker has a thread for each of its cores already. A GPU worker needs the pool, to decode."""
    return on_this_thread_only() if select_backend(device) is CPU else nullcontext()


def submit_task(client: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """A task holds its own pixels on purpose, so Dask's warning of a large graph is turned off."""
    import dask

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        return client.submit(function, *arguments, pure=False)


def task_result(client: Any, future: Any) -> Any:
    """Wait for a task, and say so if there is no worker to run it."""
    if not future.done():
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not (done.wait(PATIENCE) or future.done()):
            if not client.nthreads():
                from tqdm import tqdm

                tqdm.write(f"Waiting for a Dask worker to join {client.scheduler.address}.", sys.stderr)
                break
    return future.result()


def run_on_cluster(job: Job, works: Iterable[Work], client: Any) -> Generator[Work, None, None]:
    """Like :func:`run_here`. A task holds all that it needs, so Dask can run it again if its worker dies."""
    from distributed import KilledWorker

    def submit(chunk: list[Work]) -> tuple[list[Work], Any]:
        return chunk, submit_task(client, _segment_chunk, job, _Opaque(chunk))

    works, size, slots, counted = iter(works), 1, 1, 0.0
    started: deque[tuple[list[Work], Any]] = deque()
    try:
        while True:
            if time.monotonic() > counted + CHUNK_SECONDS:  # workers come and go
                slots, counted = sum(client.nthreads().values()) or 1, time.monotonic()
            while len(started) < AHEAD * slots and (chunk := list(islice(works, size))):
                started.append(submit(chunk))
            if not started:
                return
            chunk, future = started.popleft()
            try:
                chunk, seconds = task_result(client, future)
                size = min(int(len(chunk) * CHUNK_SECONDS / seconds) + 1, 2 * len(chunk), LARGEST_CHUNK)
            except KilledWorker:
                if len(chunk) > 1:  # find the image that kills them
                    started.extendleft(submit([work]) for work in reversed(chunk))
                    continue
                chunk[0].settle(error=RuntimeError("every worker that tried it died; it may need more memory"))
            yield from chunk
    finally:
        started.clear()  # Dask drops a task once nothing refers to its future


class _Opaque:
    """Keeps Dask from taking lists and dataclasses apart in search of other tasks."""

    def __init__(self, works: list[Work]) -> None:
        self.works = works


def _segment_chunk(job: Job, chunk: _Opaque) -> tuple[list[Work], float]:
    start = time.perf_counter()
    with as_worker(job.device):
        done = list(run_here(job, map(copy, chunk.works)))  # the task stays as it was, in case it is run again
    return done, time.perf_counter() - start
