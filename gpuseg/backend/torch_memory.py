"""Device memory from PyTorch's caching allocator.

Two caches on one card each keep what the other needs. With one, a training loop can call gpuseg between its steps.
"""

import sys
from typing import Any


def torch_cuda() -> Any:
    """Return ``torch.cuda`` if the program has imported a PyTorch that can use a GPU, or else None."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda is not None and cuda.is_available() else None


class TorchPool:
    """What gpuseg needs of a ``cupy.cuda.MemoryPool``, for the current card."""

    def __init__(self, cupy: Any, cuda: Any) -> None:
        self._cupy, self._cuda = cupy, cuda
        self._allocator = cupy.cuda.PythonFunctionAllocator(self._take, self._put_back)

    def malloc(self, size: int) -> Any:
        return self._allocator.malloc(size)

    def _take(self, size: int, device: int) -> int:
        try:  # like CuPy's pool, PyTorch reuses a block only on the stream that it was taken for
            return self._cuda.caching_allocator_alloc(size, device, self._cupy.cuda.get_current_stream().ptr)
        except self._cuda.OutOfMemoryError as error:
            raise self._cupy.cuda.memory.OutOfMemoryError(size, self.used_bytes()) from error

    def _put_back(self, address: int, device: int) -> None:
        self._cuda.caching_allocator_delete(address)

    def used_bytes(self) -> int:
        return self._cuda.memory_allocated(self._cupy.cuda.runtime.getDevice())

    def free_bytes(self) -> int:
        return self._cuda.memory_reserved(self._cupy.cuda.runtime.getDevice()) - self.used_bytes()

    def get_limit(self) -> int:
        return 0
