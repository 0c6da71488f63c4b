"""Where tiles are worked on: this machine's threads, its GPU, or a Dask cluster.

The caller's process does all reading and writing, and joins the tiles' results.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from gpuseg.backend import Backend, select_backend
from gpuseg.backend.base import Result
from gpuseg.backend.devices import CPU
from gpuseg.backend.threads import get_threads, stream_on_threads
from gpuseg.batch.cluster import as_worker, check_client, submit_task, task_result
from gpuseg.boxes import Box

#: Works on one tile, on the device that it is given. It has no effects, and its result is on the host.
Task = Callable[[str], Result]

AHEAD = 2  # tasks under way for each thread of a cluster
SMALLEST_TILE = 1 << 16  # pixels; smaller tiles leave more seams to keep than they save


class Workers:
    def __init__(self, device: Any, home: int | None, client: Any, progress: bool) -> None:
        check_client(client)
        #: The device of the work that is not divided into tiles.
        self.backend: Backend = select_backend(device, home) if client is None else CPU
        self._device = self.backend.name if client is None else device
        self._client, self._progress = client, progress

    def most_pixels(self, bytes_per_pixel: int) -> int:
        """Return the largest tile with which all those under way take half of the free memory."""
        at_once = get_threads() + 1 if self.backend is CPU else 1
        with self.backend.active():
            return max(self.backend.free_memory() // (2 * at_once * bytes_per_pixel), SMALLEST_TILE)

    def bar(self, title: str, total: int | None, unit: str = "tile") -> Any:
        from tqdm import tqdm

        return tqdm(
            desc=title, total=total, unit=unit, unit_scale=unit == "px", leave=False, disable=not self._progress
        )

    def run(self, title: str, task_for: Callable[[Box], Task[Result]], boxes: Sequence[Box]) -> "closing[Any]":
        """Return a context that gives each box's result, in order. ``task_for`` reads the pixels, on any thread."""
        return closing(self._results(title, task_for, boxes))

    def _results(
        self, title: str, task_for: Callable[[Box], Task[Result]], boxes: Sequence[Box]
    ) -> Generator[Result, None, None]:
        tasks = stream_on_threads(task_for, boxes, ahead=2 if self._client is None else get_threads() + 1)
        if self._client is not None:
            results = self._on_cluster(tasks)
        elif self.backend is CPU:
            results = stream_on_threads(lambda box: task_for(box)("cpu"), boxes, ahead=get_threads() + 1)
        else:
            results = (task(self._device) for task in tasks)
        with closing(tasks), closing(results), self.bar(title, len(boxes)) as bar:
            for result in results:
                bar.update()
                yield result

    def _on_cluster(self, tasks: Iterable[Task[Result]]) -> Generator[Result, None, None]:
        """A task holds its pixels, so Dask can run it again if its worker dies."""
        from distributed import KilledWorker

        started: deque[Any] = deque()
        try:
            for task in tasks:
                started.append(submit_task(self._client, partial(_on_worker, task), self._device))
                while len(started) >= AHEAD * (sum(self._client.nthreads().values()) or 1):
                    yield task_result(self._client, started.popleft())
            while started:
                yield task_result(self._client, started.popleft())
        except KilledWorker as error:
            raise RuntimeError("every worker that tried a tile died; give them more memory, or lower tile") from error
        finally:
            started.clear()  # Dask drops a task once nothing refers to its future


def _on_worker(task: Task[Result], device: str) -> Result:
    with as_worker(device):
        return task(device)
