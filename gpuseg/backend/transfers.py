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
from gpuseg.backend.torch_memory import torch_cuda

KEPT_PINNED_BYTES = 1 << 26  # beside PyTorch, a batch that pinned a larger block gives them all back


class _Pageable(np.ndarray):
    """Ordinary memory, in place of pinned memory that the system refused."""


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
        self._xp, self._largest = backend.xp, 0
        with backend.active():
            self._up, self._down = (self._xp.cuda.Stream(non_blocking=True) for _ in range(2))

    def pinned(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Return an empty host array that the GPU can copy without the host's help, or else an ordinary one."""
        size = math.prod(shape) * dtype.itemsize
        try:
            memory = self._xp.cuda.alloc_pinned_memory(size)
        except (self._xp.cuda.runtime.CUDARuntimeError, MemoryError):
            return _Pageable(shape, dtype)
        self._largest = max(self._largest, size)
        return np.ndarray(shape, dtype, memory)

    def close(self) -> None:
        """Pinning is slow, so the blocks are kept for the next batch unless PyTorch may need the room."""
        if self._largest > KEPT_PINNED_BYTES and torch_cuda():
            self._xp.get_default_pinned_memory_pool().free_all_blocks()

    def upload(self, pinned: np.ndarray) -> Copy:
        target = self._xp.empty(pinned.shape, pinned.dtype)
        if isinstance(pinned, _Pageable):
            target.set(np.asarray(pinned))
            return Copy(pinned, target, self._mark(self._xp.cuda.get_current_stream()))
        self._up.wait_event(self._mark(self._xp.cuda.get_current_stream()))  # earlier kernels may still use its memory
        target.set(pinned, stream=self._up)
        return Copy(pinned, target, self._mark(self._up))

    def arrived(self, upload: Copy) -> Array:
        """Return an upload's device array, for the kernels that are launched from now on."""
        return upload.for_stream(self._xp.cuda.get_current_stream())

    def download(self, array: Array) -> Copy:
        """Start to fetch a C-contiguous array, once the kernels launched so far have ended."""
        target = self.pinned(array.shape, array.dtype)
        if isinstance(target, _Pageable):
            return Copy(array, array.get(), self._mark(self._xp.cuda.get_current_stream()))  # host sync: the array
        self._down.wait_event(self._mark(self._xp.cuda.get_current_stream()))
        array.get(stream=self._down, out=target, blocking=False)
        return Copy(array, target, self._mark(self._down))

    def _mark(self, stream: Any) -> Any:
        return stream.record(self._xp.cuda.Event(block=True, disable_timing=True))
