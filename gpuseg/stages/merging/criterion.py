"""What counts as evidence for a boundary in Felzenszwalb's method, from the caller's options."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.room import check_room
from gpuseg.checks import number, whole_number
from gpuseg.inputs.arrays import take_array
from gpuseg.stages.merging.forest import Forest, singletons
from gpuseg.stages.merging.merge import Edges, Rule, by_evidence, by_size

SIZES_AT_ONCE = 1 << 16


class Criterion(NamedTuple):
    """A region accepts edges up to its last merge's weight plus a threshold: ``scale / size``, or a table's."""

    scale: float
    min_size: int
    #: On the host: the thresholds of sizes 1, 2, ... The last is that of all larger sizes too.
    table: np.ndarray | None = None
    #: Lighter edges count as this heavy. With a scale of 0, that merges them all, and no others.
    floor: float = 0.0

    def rules(self, backend: Backend) -> tuple[Rule, Rule]:
        table = None if self.table is None else backend.adopt(self.table)
        return by_evidence(self.scale, table), by_size(self.min_size)

    def floored(self, backend: Backend, edges: Edges) -> Edges:
        return Edges(edges.ends, backend.xp.maximum(edges.weights, self.floor)) if self.floor else edges

    def forest(self, backend: Backend, size: Array) -> Forest:
        """Return the forest that the rules start from, given each node's size: 1, or 0 if it is left out."""
        threshold = self.scale if self.table is None else float(self.table[0])
        return singletons(backend, size, limit=self.floor + threshold)

    def finer(self, fineness: float) -> "Criterion":
        """Return the criterion for smaller regions, given a factor of at most 1."""
        table = None if self.table is None else self.table * fineness
        return Criterion(self.scale * fineness, int(self.min_size * fineness), table, self.floor * fineness)


def check_criterion(scale: Any, min_size: Any, threshold: Any, cut_at: Any, nodes: int, unset: Any) -> Criterion:
    """Return the criterion for regions of at most ``nodes``. A ``scale`` equal to ``unset`` gives way to the others."""
    min_size = whole_number("min_size", min_size)
    if threshold is None and cut_at is None:
        if scale is None:
            raise TypeError("scale=None needs threshold or cut_at; give one of the three")
        return Criterion(number("scale", scale), min_size)
    if threshold is not None and cut_at is not None:
        raise ValueError(f"cut_at={cut_at!r} and threshold are both given; give only one")
    if scale is not None and number("scale", scale) != unset:
        raise ValueError(f"scale={scale!r} has no effect with {'threshold' if cut_at is None else 'cut_at'}; give one")
    if cut_at is not None:
        return Criterion(0.0, min_size, floor=number("cut_at", cut_at))
    return Criterion(0.0, min_size, _table(threshold, nodes))


def _table(threshold: Any, nodes: int) -> np.ndarray:
    table = _tabulated(threshold, nodes) if callable(threshold) else _numbers(threshold)
    if table.ndim != 1:
        raise ValueError(
            f"threshold has shape {table.shape}; give a function of size, or a list of values for sizes 1, 2, ..."
        )
    if not table.min() >= 0:
        size = int(np.argmin(table >= 0)) + 1
        raise ValueError(f"threshold is {table[size - 1]:g} at size {size}; give values from 0 up")
    return table


def _numbers(values: Any) -> np.ndarray:
    return CPU.adopt(take_array("threshold", values).array).astype(np.float64)


def _tabulated(function: Callable[[Any], Any], nodes: int) -> np.ndarray:
    check_room(CPU, 8 * nodes, f"threshold, as a function of {nodes:,} sizes,", "give a shorter table of its values")
    table = np.empty(nodes)
    for start in range(0, nodes, SIZES_AT_ONCE):
        sizes = np.arange(start + 1.0, min(start + SIZES_AT_ONCE, nodes) + 1)
        try:
            found = function(sizes.copy())
        except (TypeError, ValueError):  # it takes one size at a time
            found = [function(int(size)) for size in sizes.tolist()]
        if (values := _numbers(found)).shape not in ((), sizes.shape):
            raise ValueError(f"threshold turns {len(sizes)} sizes into shape {values.shape}; give one value for each")
        table[start : start + len(sizes)] = values
    return table
