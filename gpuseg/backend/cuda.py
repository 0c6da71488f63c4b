"""The backend for CuPy and the CUDA kernels."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from gpuseg.backend import notices
from gpuseg.backend.base import Array, Backend, Item, Result
from gpuseg.backend.sources import OPTIONS, Parameter, constant, kernel_source
from gpuseg.backend.torch_memory import TorchPool, torch_cuda

BLOCK, MOST_RESIDENT = constant("prelude.cuh", "BLOCK"), constant("grid_barrier.cuh", "MAX_BLOCKS")
# More windows shorten the merge's serial path and keep its nodes in the cache, and each costs three grid barriers.
WINDOWS, SMALLEST_WINDOW, LARGEST_WINDOW = 32, 1 << 16, 1 << 18
LARGEST_TILE = 1 << 28
SMALLEST_TILE = 1 << 16
BAND_WORK = 1 << 27  # numbers touched; it only bounds the size of temporary arrays


class CudaBackend(Backend):
    def __init__(self, index: int) -> None:
        import cupy

        self.name, self.xp, self.index = f"cuda:{index}", cupy, index
        self._kernels: dict[tuple[Any, ...], tuple[Any, float]] = {}
        self._torch_pool: TorchPool | None = None

    @property
    def sparse(self) -> Any:
        return import_module("cupyx.scipy.sparse")

    def active(self) -> AbstractContextManager[Any]:
        cuda = torch_cuda()
        return self.xp.cuda.Device(self.index) if cuda is None else self._beside_torch(cuda)

    @contextmanager
    def _beside_torch(self, cuda: Any) -> Iterator[None]:
        """Allocate from PyTorch's cache, unless the user has chosen an allocator or a limit."""
        with self.xp.cuda.Device(self.index):
            pool = self._pool()
            if pool is not self.xp.get_default_memory_pool() or pool.get_limit():
                yield
                return
            if self._torch_pool is None:
                self._torch_pool = TorchPool(self.xp, cuda)
                pool.free_all_blocks()  # those of calls before PyTorch was imported
            with self.xp.cuda.using_allocator(self._torch_pool.malloc):
                yield

    def _pool(self) -> Any:
        """Return the pool that this thread allocates from, or None if its allocator is of another kind."""
        pool = getattr(self.xp.cuda.get_allocator(), "__self__", None)
        return pool if hasattr(pool, "get_limit") else None

    def adopt(self, array: Array) -> Array:
        if isinstance(array, np.ndarray):  # CuPy has neither big-endian numbers nor long doubles
            array = array.astype(np.float64 if array.itemsize > 8 else array.dtype.newbyteorder("="), copy=False)
        elif isinstance(array, self.xp.ndarray) and array.device.id != self.index:
            return self._from_other_card(array)
        return self.xp.asarray(array)

    def _from_other_card(self, array: Array) -> Array:
        """CuPy copies on the target's stream, and orders that with nothing on the source's card."""
        with array.device:
            source = array if array.flags.c_contiguous else array.copy()
            self.xp.cuda.get_current_stream().synchronize()  # host sync: the source is written
        copy = self.xp.asarray(source)
        self.xp.cuda.get_current_stream().synchronize()  # host sync: the source may now be freed or changed
        return copy

    def launch(self, kernel: str, count: int, *arguments: Any) -> None:
        source = kernel_source(kernel)
        values = tuple(
            [self._checked(kernel, *given) for given in zip(source.parameters, (count, *arguments), strict=True)]
        )
        if not count:
            return
        version: tuple[Any, ...] = kernel, *[int(values[place]) for place in source.fixed]
        if version not in self._kernels:
            self._kernels[version] = self._compiled(*version)
        function, most_blocks = self._kernels[version]
        function((min(-(-count // BLOCK), most_blocks),), (BLOCK,), values)

    def _compiled(self, kernel: str, *fixed: int) -> tuple[Any, float]:
        """Return a kernel for these values of its fixed arguments, and the most blocks that it may be given."""
        cuda, source = self.xp.cuda, kernel_source(kernel)
        names = (source.parameters[place].name for place in source.fixed)
        options = OPTIONS + tuple(f"-DFIXED_{name}={value}" for name, value in zip(names, fixed, strict=True))
        function = self.xp.RawKernel(source.text, kernel, options, enable_cooperative_groups=source.cooperative)
        function.compile(log_stream=notices.CompilerLog())
        if not source.cooperative:
            return function, math.inf
        each = cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(function.kernel.ptr, BLOCK, 0)
        return function, min(each * cuda.Device(self.index).attributes["MultiProcessorCount"], MOST_RESIDENT)

    def _checked(self, kernel: str, parameter: Parameter, value: Any) -> Any:
        """CuPy passes any array as a bare pointer, and any Python number as 64 bits."""
        if not parameter.is_array:
            if isinstance(value, int | np.integer) or (isinstance(value, float) and parameter.dtype.kind == "f"):
                return parameter.dtype.type(value)
        elif isinstance(value, self.xp.ndarray) and value.dtype == parameter.dtype and value.flags.c_contiguous:
            return value
        kind = "C-contiguous device array" if parameter.is_array else "number"
        raise TypeError(f"{kernel}: {parameter.name} must be a {kind} of {parameter.dtype}")

    def argsort(self, keys: Array, ties: Array | None = None) -> Array:
        if ties is not None:
            by_ties = self.argsort(ties)
            return by_ties.take(self.argsort(keys.take(by_ties)))
        # Doubles that are not negative sort as their bits do, and integer keys get a radix sort.
        return self.xp.argsort(keys.view(np.int64) if keys.dtype == np.float64 else keys, kind="stable")

    def grouped(self, keys: Array, count: int) -> tuple[Array, Array]:
        order = self.argsort(keys + 1)
        return order, self.xp.searchsorted(keys.take(order), self.xp.arange(count + 1, dtype=np.int32))

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: list[Result] = []
        for item in items:
            if results:  # host sync: a wait for a long queue of launches could not be interrupted
                self.xp.cuda.get_current_stream().synchronize()
            results.append(function(item))
        return results

    def bands(self, rows: int, work_per_row: int) -> list[slice]:
        step = max(BAND_WORK // max(work_per_row, 1), 1)
        return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]

    def sparse_product(self, left: Any, right: Any) -> Any:
        return left @ right

    def search_tree(self, points: Array, indices: Array, distances: Array) -> bool:
        return False

    def tile_pixels(self, pixels: int, bytes_per_pixel: int) -> int:
        if pixels <= SMALLEST_TILE:
            return pixels
        return min(max(self.free_memory() // (2 * bytes_per_pixel), SMALLEST_TILE), LARGEST_TILE)

    def window_span(self, edges: int) -> int:
        return min(max(edges // WINDOWS, SMALLEST_WINDOW), LARGEST_WINDOW, edges + 1)

    def free_memory(self) -> int:
        with self.active():
            free, pool = self.xp.cuda.Device(self.index).mem_info[0], self._pool()
            if pool is None:
                return free
            free, limit = free + pool.free_bytes(), pool.get_limit()
            return max(min(free, limit - pool.used_bytes()), 0) if limit else free
