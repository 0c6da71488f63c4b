"""The values of an image or a feature map, pooled over regions and painted back."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.sources import constant
from gpuseg.stages.tallies.runs import Runs, Stack, each_share, find_runs

WARP = constant("prelude.cuh", "WARP")
#: For each reduction, its number in ``kernels/pool_runs.cu``, its identity, and its divisor in ``finish_pool.cu``.
REDUCTIONS = {"mean": (0, 0.0, 2), "sum": (0, 0.0, 0), "min": (1, math.inf, 1), "max": (2, -math.inf, 1)}


class Values(NamedTuple):
    #: ``(outer, channels, inner)``, C-contiguous, in a type that the kernels read.
    array: Array
    #: The place of that type among theirs.
    type: int

    @classmethod
    def of(cls, backend: Backend, array: Array, channel_axis: int | None) -> "Values":
        """Take an array as it lies in memory, wherever its channels are. It is copied only if it must be."""
        from gpuseg.twins._run_values import VALUE_TYPES  # imports Numba

        array, axis = (array[..., None], array.ndim) if channel_axis is None else (array, channel_axis)
        for place in (axis, array.ndim - 1, 0, 1):
            if (moved := backend.xp.moveaxis(array, axis, place)).flags.c_contiguous:
                array, axis = moved, place
                break
        dtype = next((each for each in VALUE_TYPES if np.can_cast(array.dtype, each)), VALUE_TYPES[-1])
        shape = math.prod(array.shape[:axis]), array.shape[axis], -1
        return cls(array.astype(dtype, order="C", copy=False).reshape(shape), VALUE_TYPES.index(dtype))

    @property
    def channels(self) -> int:
        return self.array.shape[1]

    @property
    def arguments(self) -> tuple[Any, ...]:
        """As ``kernels/run_values.cuh`` takes them."""
        return self.array.reshape(-1).view(np.uint8), self.type, *self.array.shape[1:]

    def present(self, backend: Backend, mask: Array | None) -> Array | None:
        """Return False for each pixel that is masked or has a value which is not finite, or None if none is."""
        flat, xp = self.array.reshape(-1), backend.xp
        bands = backend.bands(len(flat), 1) if flat.dtype.kind == "f" else []
        if all(backend.map(lambda band: bool(xp.isfinite(flat[band]).all()), bands)):  # host sync: one flag
            return mask
        finite = xp.isfinite(self.array).all(axis=1).reshape(-1)
        return finite if mask is None else finite & mask.reshape(-1)


def pooled(
    stack: Stack, values: Values, mask: Array | None, reduce: str, dtype: Any, skips: bool = True
) -> tuple[Array, Array | None]:
    """Return the ``(regions, channels)`` reduction, and False for each pixel that was missing, if any was.

    If it ``skips`` NaN and infinity, it searches for them only once a result has shown that there are some.
    """
    result, is_finite = _pooled(stack, find_runs(stack, mask), values, reduce, dtype)
    if is_finite or not skips or (present := values.present(stack.backend, mask)) is mask:
        return result, mask
    return _pooled(stack, find_runs(stack, present), values, reduce, dtype)[0], present


def _pooled(stack: Stack, runs: Runs, values: Values, reduce: str, dtype: Any) -> tuple[Array, bool]:
    backend, xp, channels = stack.backend, stack.backend.xp, values.channels
    is_wide = dtype != np.float32
    result = xp.empty((stack.regions, channels), np.float64 if is_wide else np.float32)
    groups, areas = backend.grouped(runs.region, stack.regions), xp.zeros(stack.regions, np.int64)
    reduction, identity, divisor = REDUCTIONS[reduce]

    def pool(low: int, high: int) -> Array:
        totals, spoiled = xp.full((high - low, channels), identity), xp.zeros(1, np.int32)
        backend.launch("pool_runs", totals.size * WARP, *runs, low, high, *groups, *values.arguments, reduction, totals)
        if divisor:
            shape = stack.labels.shape[1:]
            backend.launch("locate_runs", len(runs.region), *runs, low, high, *shape, 0, 0, 0, 1, areas)
        out = result[low:high].reshape(-1).view(np.uint8)
        backend.launch(
            "finish_pool", totals.size, channels, totals, areas[low:high], divisor, int(is_wide), out, spoiled
        )
        return spoiled

    is_finite = not any(int(spoiled[0]) for spoiled in each_share(stack, channels, pool))  # host sync: one flag
    with np.errstate(over="ignore"):
        return result.astype(dtype, copy=False), is_finite


def painted(stack: Stack, values: Array, fill: Any) -> Array:
    """Give each pixel its region's row of values, as ``(lines, width, ...)``."""
    backend, xp, row = stack.backend, stack.backend.xp, values.shape[1:]
    table = xp.concatenate([values[: stack.regions], xp.full((1, *row), fill, values.dtype)])
    result = xp.empty((*stack.lines.shape, *row), values.dtype)

    def paint(band: slice) -> None:
        result[band] = table.take(stack.rows_in(band), axis=0)  # row -1 is the fill

    backend.map(paint, stack.bands(math.prod(row) + 2))
    return result
