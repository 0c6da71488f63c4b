"""Keeps the host's BLAS from starting threads of its own.

Work is spread over gpuseg's pool instead, which obeys ``set_threads`` and adds up in a fixed order.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


class _Hold:
    """The limit is the whole process's, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock, self.callers = threading.Lock(), 0
        self.limit: Any = None

    def forget_callers(self) -> None:
        """A forked child has none of its parent's other threads."""
        self.lock, self.callers = threading.Lock(), 0


_hold = _Hold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hold.forget_callers)


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run each BLAS call on its caller's thread alone. This nests, and concurrent callers share it."""
    with _hold.lock:
        if _hold.limit is None:
            _hold.limit = _libraries().limit(limits=1)
        _hold.callers += 1
    try:
        yield
    finally:
        with _hold.lock:
            _hold.callers = max(_hold.callers - 1, 0)
            if not _hold.callers and _hold.limit is not None:
                _hold.limit.restore_original_limits()
                _hold.limit = None
