"""Copies between pinned host memory and a GPU that run beside its kernels.

Kernels run on the caller's current stream. CuPy hands freed device memory to the next allocation on the stream
that first allocated it, so every device array here is allocated on the current stream, and a copy keeps both of
its arrays alive until it has ended.
"""

import math
from typing import Any
from weakref import finalize

import numpy as np

from gpuseg.backend.base import Array, Backend


class Copy:
    """A copy that is under way."""

    def __init__(self, source: Array, target: Array, ended: Any) -> None:
        self._target, self._ended = target, ended
        # Unlike __del__, this keeps the event whole when the collector frees a cycle that holds the copy.
        self._release = finalize(self, lambda *_: ended.synchronize(), source, target)
        self._release.atexit = False

    def for_stream(self, stream: Any) -> Array:
        """Return the target, for work on this stream. The host does not wait."""
        stream.wait_event(self._ended)
        return self._target

    def wait(self) -> Array:
        """Return the target once it is filled. Any thread may call this."""
        self._ended.synchronize()
        self._release()
        return self._target


class Transfers:
    """One stream to a GPU and one from it. Use them with that GPU active."""

    def __init__(self, backend: Backend) -> None:
        self._xp = backend.xp
        with backend.active():
            self._up, self._down = (self._xp.cuda.Stream(non_blocking=True) for _ in range(2))

    def pinned(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Return an empty host array that the GPU can copy without the host's help."""
        return np.ndarray(shape, dtype, self._xp.cuda.alloc_pinned_memory(math.prod(shape) * dtype.itemsize))

    def upload(self, pinned: np.ndarray) -> Copy:
        target = self._xp.empty(pinned.shape, pinned.dtype)
        self._up.wait_event(self._mark(self._xp.cuda.get_current_stream()))  # earlier kernels may still use its memory
        target.set(pinned, stream=self._up)
        return Copy(pinned, target, self._mark(self._up))

    def arrived(self, upload: Copy) -> Array:
        """Return an upload's device array, for the kernels that are launched from now on."""
        return upload.for_stream(self._xp.cuda.get_current_stream())

    def download(self, array: Array) -> Copy:
        """Start to fetch a C-contiguous array, once the kernels launched so far have ended."""
        target = self.pinned(array.shape, array.dtype)
        self._down.wait_event(self._mark(self._xp.cuda.get_current_stream()))
        array.get(stream=self._down, out=target, blocking=False)
        return Copy(array, target, self._mark(self._down))

    def _mark(self, stream: Any) -> Any:
        return stream.record(self._xp.cuda.Event(block=True, disable_timing=True))
