"""Tells a listener when a kernel is compiled, as opposed to loaded from a cache."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_listeners: list[Callable[[], None]] = []


def _notify() -> None:
    while _listeners:
        _listeners.pop()()


class CompilerLog:
    """A stream for CuPy's compiler, which writes to it only when it has really compiled."""

    def write(self, text: str) -> None:
        _notify()


@contextmanager
def on_first_compile(listener: Callable[[], None]) -> Iterator[None]:
    """Call ``listener`` once if Numba or NVRTC compiles anything inside this context."""
    from numba.core import event

    class NumbaListener(event.Listener):
        def on_start(self, event: Any) -> None:
            _notify()

        def on_end(self, event: Any) -> None:
            pass

    _listeners.append(listener)
    try:
        with event.install_listener("numba:compile", NumbaListener()):
            yield
    finally:
        _listeners.clear()
