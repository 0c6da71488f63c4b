"""The process's pool of CPU threads."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import lru_cache

from gpuseg.backend.base import Item, Result
from gpuseg.backend.limits import usable_cores
from gpuseg.checks import whole_number
from gpuseg.twins._checkpoint import Scope, checkpoint


class _Errand(Scope):
    """The tasks that one call hands to the pool."""

    def __init__(self) -> None:
        super().__init__()
        # Ctrl-C can lose the future of a task that has begun, so each task counts itself.
        self._running, self._change = 0, threading.Condition()

    def submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        return _pool(get_threads(), os.getpid()).submit(self._run, function, *arguments)

    def _run(self, function: Callable[..., Result], *arguments: object) -> Result:
        self.join()
        self._count(1)
        try:
            checkpoint()
            return function(*arguments)
        finally:
            self._count(-1)

    def _count(self, step: int) -> None:
        with self._change:
            self._running += step
            self._change.notify()

    def abandon(self, tasks: Iterable[Future[Result]]) -> None:
        """Drop the tasks that have not begun. The others end at their next checkpoint."""
        self.abandoned = True
        for task in tasks:
            task.cancel()

    def wait(self) -> None:
        with self._change:
            self._change.wait_for(lambda: not self._running)


class _ThreadState(threading.local):
    pooled = False
    alone = False


_chosen: int | None = None
_this_thread = _ThreadState()


def set_threads(threads: int | None) -> None:
    """Limit the CPU threads that gpuseg uses in this process.

    Parameters
    ----------
    threads : int or None
        The limit, which all concurrent calls share. None restores the default: the environment variable
        ``GPUSEG_THREADS``, or else one thread for each core that the process may run on, within a
        container's CPU limit. The workers of a PyTorch ``DataLoader`` divide those cores between them.
    """
    global _chosen
    _chosen = None if threads is None else whole_number("threads", threads, least=1)


def get_threads() -> int:
    """Return the number of CPU threads that gpuseg uses. See :func:`set_threads`."""
    if _chosen:
        return _chosen
    if text := os.environ.get("GPUSEG_THREADS"):
        return whole_number("GPUSEG_THREADS", int(text) if text.isdecimal() else text, least=1)
    cores = usable_cores()
    loader = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", lambda: None)()
    return max(cores // loader.num_workers, 1) if loader else cores


def threads_at_hand() -> int:
    """Return the threads that the caller can count on: only its own, if it is in the pool."""
    return 1 if _this_thread.pooled or _this_thread.alone else get_threads()


@contextmanager
def on_this_thread_only() -> Iterator[None]:
    """Keep the caller's work off the pool, for a caller that is itself one of a thread for each core."""
    before, _this_thread.alone = _this_thread.alone, True
    try:
        yield
    finally:
        _this_thread.alone = before


@lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Threads do not survive ``fork``, so each process has its own pool."""
    pool = ThreadPoolExecutor(threads, "gpuseg", lambda: setattr(_this_thread, "pooled", True))
    # All start now: a pool loses count of a thread whose start Ctrl-C interrupts, and would then have one too many.
    started = threading.Event()
    try:
        for _ in range(threads):
            pool.submit(started.wait)
    finally:
        started.set()
    return pool


def even_shares(length: int, count: int) -> list[slice]:
    """Divide a length into so many slices, as evenly as can be."""
    return [slice(length * share // count, length * (share + 1) // count) for share in range(count)]


def map_on_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return the results in order. After an error or Ctrl-C too, no item is still being worked on."""
    threads = 1 if _this_thread.alone or len(items) <= 1 else get_threads()
    if threads == 1:
        return [_after_checkpoint(function, item) for item in items]
    if _this_thread.pooled:
        return _map_with_help(min(threads, len(items)) - 1, function, items)
    errand, tasks = _Errand(), []
    try:
        for item in items:
            tasks.append(errand.submit(function, item))
        return [_result(task) for task in tasks]
    except BaseException:
        errand.abandon(tasks)
        errand.wait()
        raise


def _result(task: Future[Result]) -> Result:
    """Wait in short naps: a signal that comes just before a wait, or to another thread, does not end it."""
    while not task.done():
        checkpoint()
        wait([task], timeout=0.1)  # it raises no TimeoutError, which could not be told from a signal handler's
    return task.result()


def run_aside(function: Callable[[Item], Result], item: Item) -> Result:
    """Make a library's long call on a thread of its own. It cannot be stopped, so Ctrl-C leaves it to end there."""
    aside = ThreadPoolExecutor(1, "gpuseg-aside")
    task = aside.submit(function, item)
    aside.shutdown(wait=False)
    return _result(task)


def run_to_end(function: Callable[..., Result], *arguments: object) -> Result:
    """Make a library's short call that must not be left half done. Ctrl-C is raised once it has ended."""
    if _this_thread.pooled or _this_thread.alone:
        return function(*arguments)
    errand = _Errand()
    try:
        return _result(errand.submit(function, *arguments))
    finally:
        errand.abandon(())
        errand.wait()


def _after_checkpoint(function: Callable[[Item], Result], item: Item) -> Result:
    checkpoint()
    return function(item)


def _map_with_help(helpers: int, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Work through items in a thread of the pool. Threads that run out of other work join in."""
    results: dict[int, Result] = {}
    # A cancelled helper stays in the pool's queue for a while, so all that it refers to is emptied at the end.
    left = deque((function, index, item) for index, item in enumerate(items))

    def work() -> None:
        while True:
            try:
                call, index, item = left.popleft()
            except IndexError:
                return
            results[index] = _after_checkpoint(call, item)

    errand = _Errand()
    offers = [errand.submit(work) for _ in range(helpers)]
    try:
        work()
    finally:
        left.clear()
        begun = [offer for offer in offers if not offer.cancel()]
        errand.wait()
    for helper in begun:
        helper.result()
    return [results.pop(index) for index in range(len(items))]


def stream_on_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int,
    share: Callable[[Item], float] = lambda item: 0,
) -> Generator[Result, None, None]:
    """Yield results in order, with up to ``ahead`` items under way.

    ``share`` is the part of some limited resource that an item takes. Those under way take no more than all of it,
    unless there is only one. Closing the stream abandons them, and waits until they have stopped.
    """
    if _this_thread.pooled or _this_thread.alone or (isinstance(items, Sized) and len(items) == 1):
        yield from map(function, items)
        return
    started: deque[tuple[Future[Result], float]] = deque()
    errand, taken, caller = _Errand(), 0.0, (os.getpid(), threading.get_ident())

    def oldest() -> Result:
        nonlocal taken
        result = _result(started[0][0])
        taken -= started.popleft()[1]
        return result

    try:
        for item in items:
            part = share(item)
            while started and taken + part > 1:
                yield oldest()
            started.append((errand.submit(function, item), part))
            taken += part
            if len(started) >= ahead or started[0][0].done():
                yield oldest()
        while started:
            yield oldest()
    finally:
        errand.abandon(future for future, _ in started)
        if caller == (os.getpid(), threading.get_ident()):  # not the garbage collector, in the pool or after a fork
            errand.wait()
