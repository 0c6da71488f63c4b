"""The backend for CuPy and the CUDA kernels."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

import numpy as np

from gpuseg.backend import notices
from gpuseg.backend.base import Array, Backend, Item, Result
from gpuseg.backend.sources import OPTIONS, Parameter, constant, kernel_source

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

    @property
    def sparse(self) -> Any:
        return import_module("cupyx.scipy.sparse")

    def active(self) -> AbstractContextManager[Any]:
        return self.xp.cuda.Device(self.index)

    def adopt(self, array: Array) -> Array:
        if isinstance(array, np.ndarray):  # CuPy has neither big-endian numbers nor long doubles
            array = array.astype(np.float64 if array.itemsize > 8 else array.dtype.newbyteorder("="), copy=False)
        return self.xp.asarray(array)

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
        return self.xp.cuda.Device(self.index).mem_info[0] + self.xp.get_default_memory_pool().free_bytes()
