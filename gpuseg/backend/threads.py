"""The process's pool of CPU threads."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from gpuseg.backend.base import Item, Result
from gpuseg.checks import whole_number

_chosen: int | None = None
_this_thread = threading.local()


def set_threads(threads: int | None) -> None:
    """Limit the CPU threads that gpuseg uses in this process.

    Parameters
    ----------
    threads : int or None
        The limit, which all concurrent calls share. None restores the default: the environment variable
        ``GPUSEG_THREADS``, or else one thread for each core that the process may run on.
    """
    global _chosen
    _chosen = None if threads is None else whole_number("threads", threads, least=1)


def get_threads() -> int:
    """Return the number of CPU threads that gpuseg uses. See :func:`set_threads`."""
    if _chosen:
        return _chosen
    if text := os.environ.get("GPUSEG_THREADS"):
        return whole_number("GPUSEG_THREADS", int(text) if text.isdecimal() else text, least=1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_at_hand() -> int:
    """Return the threads that the caller can spread work over: only its own, if it is in the pool."""
    return 1 if hasattr(_this_thread, "pooled") else get_threads()


@lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Threads do not survive ``fork``, so each process has its own pool."""
    return ThreadPoolExecutor(threads, "gpuseg", lambda: setattr(_this_thread, "pooled", True))


def map_on_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    threads = threads_at_hand()
    if threads == 1 or len(items) == 1:
        return [function(item) for item in items]
    return list(_pool(threads, os.getpid()).map(function, items))
