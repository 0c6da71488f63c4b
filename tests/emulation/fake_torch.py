"""A stand-in for PyTorch on a card, whose current stream is not CuPy's.

Work on its stream happens as late as it may: when the host or, through DLPack, CuPy's stream waits for it. A tensor
that borrows CuPy's memory is overwritten as soon as it is dropped, as CuPy's next allocation may do.
"""

import weakref
from collections import deque
from types import SimpleNamespace

import numpy as np

from . import fake_cupy, fake_memory


class OutOfMemoryError(RuntimeError):
    pass


def make_torch():
    """Return a fresh module, with an empty stream and an empty cache."""
    queue, pool = deque(), fake_memory.Pool(OutOfMemoryError)

    def synchronize():
        while queue:
            queue.popleft()()

    class Tensor:
        is_cuda, layout = True, "torch.strided"

        def __init__(self, host, index=0):
            self._host, self.device = host, SimpleNamespace(type="cuda", index=index)
            self.dtype, self.shape = host.dtype, host.shape

        def detach(self):
            return self

        def is_floating_point(self):
            return False

        def clone(self):
            source, target = self._host, np.full_like(self._host, 99)
            queue.append(lambda: np.copyto(target, source))
            return Tensor(target, self.device.index)

        def numpy(self, *, force):
            synchronize()
            return self._host.copy()

        def __dlpack_device__(self):
            return 2, self.device.index

        def __dlpack__(self, *, stream=None):
            if self.device.index != fake_cupy.cuda.runtime.getDevice():
                raise BufferError("Can't export tensors on a different CUDA device index")
            synchronize()
            return fake_cupy._Capsule(fake_cupy._wrap(self._host, self.device.index))

    def from_dlpack(array):
        tensor = Tensor(array._host, array.device.id)
        weakref.finalize(tensor, array._host.fill, 77)
        return tensor

    def caching_allocator_alloc(size, device, stream):
        assert stream == fake_cupy.cuda.get_current_stream().ptr, "the block would be reused in another stream's order"
        return pool.take(size)

    cuda = SimpleNamespace(
        OutOfMemoryError=OutOfMemoryError,
        caching_allocator_alloc=caching_allocator_alloc,
        caching_allocator_delete=pool.put_back,
        is_available=lambda: True,
        memory_allocated=lambda device: pool.used_bytes(),
        memory_reserved=lambda device: pool.total_bytes(),
    )
    return SimpleNamespace(
        Tensor=Tensor,
        cuda=cuda,
        from_dlpack=from_dlpack,
        from_numpy=lambda host: SimpleNamespace(to=lambda device: Tensor(host, device.index)),
    )
