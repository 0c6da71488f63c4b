"""The backend for NumPy and the Numba twins."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from gpuseg.backend import limits
from gpuseg.backend.base import Array, Backend, Item, Result
from gpuseg.backend.blas import serial_blas
from gpuseg.backend.threads import even_shares, map_on_threads, run_aside, threads_at_hand
from gpuseg.twins._checkpoint import checkpoint

TILE = 1 << 16  # pixels; a tile's forest then stays in a core's own cache
LARGEST_SHARE = 100_000  # up to this many pixels a thread, seams cost more than the cache saves
LARGEST_WHOLE = 1 << 18  # the same, where one thread has the whole image and so needs no seam at all
SMALLEST_TILE = 1 << 13  # below this, handing a tile to another thread costs more than it saves
BAND_WORK = 1 << 19  # numbers touched; about a third of a millisecond
QUICK_EIGH = 1000  # rows; LAPACK takes a fraction of a second for these, which Ctrl-C can wait


@cache
def _twin(name: str) -> Callable[..., None]:
    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it hands each tile's
    # arrays back to the system, and faulting them in again takes a quarter of the time.
    np.empty(30 << 20, np.uint8)
    return getattr(import_module(f"gpuseg.twins.{name}"), name)


def _flat(array: np.ndarray) -> np.ndarray:
    if not array.flags.c_contiguous:
        raise TypeError("a kernel's arrays must be C-contiguous")
    return array.ravel()


class CpuBackend(Backend):
    name = "cpu"
    xp = np

    @property
    def sparse(self) -> Any:
        return import_module("scipy.sparse")

    def active(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def adopt(self, array: Array) -> Array:
        return array if isinstance(array, np.ndarray) else array.get()

    def launch(self, kernel: str, count: int, *arguments: Any) -> None:
        checkpoint()
        if count:
            _twin(kernel)(count, *[_flat(value) if isinstance(value, np.ndarray) else value for value in arguments])

    def argsort(self, keys: Array, ties: Array | None = None) -> Array:
        from gpuseg.backend.packed_sort import argsort  # imports Numba

        keys = keys.view(np.uint64) if keys.itemsize == 8 else keys.astype(np.uint64)
        return argsort(keys, None if ties is None else ties.view(np.uint64))

    def flatnonzero(self, flags: Array) -> Array:
        from gpuseg.backend.flags import flatnonzero  # imports Numba

        return flatnonzero(flags)

    def grouped(self, keys: Array, count: int) -> tuple[Array, Array]:
        return np.empty(0, np.int64), np.empty(0, np.int64)

    def useful_tasks(self) -> int:
        threads = threads_at_hand()
        return 2 * threads if threads > 1 else 1

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return map_on_threads(function, items)

    def bands(self, rows: int, work_per_row: int) -> list[slice]:
        return even_shares(rows, max(min(rows * work_per_row // BAND_WORK, rows), 1))

    def sparse_product(self, left: Any, right: Any) -> Any:
        from gpuseg.backend.csr_product import product  # imports Numba

        return self.sparse.csr_array(product(left, right), shape=(left.shape[0], right.shape[1]))

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        if len(matrix) <= QUICK_EIGH:
            return np.linalg.eigh(matrix)
        return run_aside(serial_blas()(np.linalg.eigh), matrix)

    def as_symmetric(self, values: Array, columns: Array, starts: Array) -> Any:
        from gpuseg.backend.symmetric import as_symmetric  # imports Numba

        return as_symmetric(values, columns, starts)

    def search_tree(self, points: Array, indices: Array, distances: Array) -> bool:
        from gpuseg.backend.kd_tree import fill_neighbours  # imports SciPy and Numba

        fill_neighbours(points, indices, distances)
        return True

    def tile_pixels(self, pixels: int, bytes_per_pixel: int) -> int:
        share = max(-(-pixels // threads_at_hand()), SMALLEST_TILE)
        return share if share <= (LARGEST_SHARE if share < pixels else LARGEST_WHOLE) else TILE

    def window_span(self, edges: int) -> int:
        return 1024

    def free_memory(self) -> int:
        return limits.free_memory()
