"""Keeps the host's BLAS from starting threads of its own.

Work is spread over gpuseg's pool instead, which obeys ``set_threads`` and adds up in a fixed order.
"""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SharedLimit:
    """OpenBLAS's limit is the whole process's, so the first caller in sets it and the last one out lifts it.

    threadpoolctl lets only the thread that set such a limit lift it, so one thread does both for all callers.
    """

    def __init__(self) -> None:
        self.limit = ExitStack()
        self.forget_threads()

    def forget_threads(self) -> None:
        self.lock, self.callers, self.keeper = threading.Lock(), 0, ThreadPoolExecutor(1, "blas-limit")

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.keeper.submit(lambda: self.limit.enter_context(_libraries().limit(limits=1))).result()
            self.callers += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self.keeper.submit(self.limit.close).result()


_shared_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared_limit.forget_threads)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run each BLAS call on its caller's thread alone. This nests, and concurrent callers share it."""
    with _shared_limit, _libraries().limit(limits=1):  # the second is for a BLAS with a limit for each thread
        yield
