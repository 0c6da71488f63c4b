"""What an algorithm may ask of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    from gpuseg.backend.symmetric import Symmetric

#: A NumPy or CuPy array, whichever the backend works with.
Array: TypeAlias = Any

Item = TypeVar("Item")
Result = TypeVar("Result")


class Backend(ABC):
    """One device. Algorithms are written against this, and never ask which kind they have."""

    #: ``"cpu"`` or ``"cuda:N"``.
    name: str
    #: NumPy or CuPy.
    xp: Any

    @property
    @abstractmethod
    def sparse(self) -> Any:
        """``scipy.sparse`` or ``cupyx.scipy.sparse``, imported on first use."""

    @abstractmethod
    def active(self) -> AbstractContextManager[Any]:
        """Return the context in which this device's arrays are used."""

    @abstractmethod
    def adopt(self, array: Array) -> Array:
        """Return a NumPy or CuPy array on this device. It is copied only if it is elsewhere."""

    @abstractmethod
    def launch(self, kernel: str, count: int, *arguments: Any) -> None:
        """Run ``kernels/<kernel>.cu``, or its twin, on ``count`` work items. Arrays must be C-contiguous."""

    @abstractmethod
    def argsort(self, keys: Array, ties: Array | None = None) -> Array:
        """Return the stable ``int64`` order of a 1-D array of integers or ``float64``, none negative or -0.0.

        Equal keys are ordered by ``ties``, which are ``int64`` and not negative, if given.
        """

    def flatnonzero(self, flags: Array) -> Array:
        """Return the ``int64`` places in raster order at which a ``bool`` array is True. The count is a host sync."""
        return self.xp.flatnonzero(flags)

    @abstractmethod
    def grouped(self, keys: Array, count: int) -> tuple[Array, Array]:
        """Return what a kernel needs to take each key's items in turn: their stable order, and each key's start in it.

        Keys are ``int32``, from -1 to ``count - 1``, and key 0 has the first start. A twin takes all items in turn
        anyway, so the CPU's two ``int64`` arrays are empty.
        """

    def useful_tasks(self) -> int:
        """Return how many items keep :meth:`map` busy, for work whose result is the same however it is divided."""
        return 1

    @abstractmethod
    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply a function to independent items, side by side where that is faster."""

    def map_joined(self, function: Callable[[slice], Sequence[Array]], bands: Sequence[slice]) -> list[Array]:
        """Return the arrays that a function makes from each band, laid end to end. No band counts as an empty one."""
        parts = self.map(function, bands or [slice(0, 0)])
        return [each[0] if len(each) == 1 else self.xp.concatenate(each) for each in zip(*parts, strict=True)]

    @abstractmethod
    def bands(self, rows: int, work_per_row: int) -> list[slice]:
        """Divide a matrix's rows for :meth:`map`, given the numbers that each touches. Threads play no part."""

    @abstractmethod
    def sparse_product(self, left: Any, right: Any) -> Any:
        """Return the product of two CSR arrays, the same on every run. Its rows need not be sorted."""

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        """Return a symmetric matrix's values, rising, and its vectors."""
        return self.xp.linalg.eigh(matrix)

    def as_symmetric(self, values: Array, columns: Array, starts: Array) -> "Symmetric | None":
        """Return a square CSR matrix's arrays, if this device can tell in one pass that it equals its transpose."""
        return None

    @abstractmethod
    def search_tree(self, points: Array, indices: Array, distances: Array) -> bool:
        """Fill in each point's nearest others with the library's k-d tree, or return False if it has no good one.

        The arrays are those of :func:`gpuseg.stages.points.neighbours.nearest_neighbours`.
        """

    @abstractmethod
    def tile_pixels(self, pixels: int, bytes_per_pixel: int) -> int:
        """Return how many of an image's pixels to work on at once, given the working memory of each."""

    @abstractmethod
    def window_span(self, edges: int) -> int:
        """Return how many of a merge's edges to filter at once."""

    @abstractmethod
    def free_memory(self) -> int:
        """Return the bytes that a job may still allocate."""
