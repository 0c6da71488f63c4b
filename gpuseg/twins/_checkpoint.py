"""Where work on the CPU stops, once its caller has gone. This imports no Numba."""

import threading


class Abandoned(BaseException):
    """Unwinds a task whose result nobody waits for."""


class Scope:
    """Work that is abandoned together, with all the scopes that it makes in turn."""

    def __init__(self) -> None:
        self.outer, self.abandoned = _this_thread.scope, False

    def join(self) -> None:
        """Make the caller's thread work for this scope."""
        _this_thread.scope = self


class _ThreadState(threading.local):
    scope: Scope | None = None


_this_thread = _ThreadState()


def checkpoint() -> None:
    """End this thread's task if it is abandoned, as after Ctrl-C. The main thread handles signals here anyway."""
    scope = _this_thread.scope
    while scope:
        if scope.abandoned:
            raise Abandoned
        scope = scope.outer
