"""The mean of the points within a radius of each of many centres.

Coordinates are added up in fixed point, so a window's mean depends only on which points it holds. The unit is a tiny
part of the radius, however far apart the points lie: sums wrap, but their offsets from the centre are small and exact.
"""

import math

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.sources import constant
from gpuseg.stages.points.grid import PointGrid

RUN, WARP = constant("sum_windows.cu", "RUN"), constant("prelude.cuh", "WARP")
WALKS = 1 << 17  # with fewer centres, a GPU shares out the boxes too


class Windows:
    def __init__(self, backend: Backend, grid: PointGrid, radius: float, extent: float) -> None:
        """The grid has runs of ``RUN``. ``extent`` bounds the magnitude of every coordinate, the centres' too."""
        xp, (count, width), leaves = backend.xp, grid.points.shape, grid.leaves
        self.backend, self.grid, self.squared_radius = backend, grid, min(radius, 1e150) ** 2
        reach = max(min(radius, 2 * extent), extent * 2.0**-200, 1e-150)
        self.unit = 2.0 ** (math.frexp(reach)[1] - min(60 - count.bit_length(), 52))
        used = -(-count // RUN)

        def in_runs(values: Array, filler: float) -> Array:
            padded = xp.full((used * RUN, width), filler, values.dtype)
            padded[:count] = values
            return xp.ascontiguousarray(padded.reshape(used, RUN, width).transpose(0, 2, 1))

        self.runs = in_runs(grid.points, np.nan)
        self.whole = in_runs(self._wrapped(xp.rint(grid.points / self.unit)).view(np.uint64), 0)
        self.totals = totals = xp.zeros((2 * leaves, width + 1), np.uint64)
        totals[leaves : leaves + used, :width] = self.whole.sum(axis=2)
        totals[leaves : leaves + used, width] = xp.minimum(count - RUN * xp.arange(used), RUN)
        for first in (leaves >> level for level in range(1, leaves.bit_length())):
            totals[first : 2 * first] = totals[2 * first : 4 * first : 2] + totals[2 * first + 1 : 4 * first : 2]

    def _wrapped(self, whole: Array) -> Array:
        """Return whole ``float64`` numbers of any size as ``int64``, modulo 2**64."""
        xp = self.backend.xp
        rest = whole - xp.rint(whole / 2.0**64) * 2.0**64
        return xp.where(rest < 2.0**63, rest, -rest).astype(np.int64)

    def means(self, centres: Array) -> tuple[Array, Array]:
        """Return each window's mean and its ``int64`` count of points. An empty window stays where it is."""
        backend, xp, grid, (count, width) = self.backend, self.backend.xp, self.grid, centres.shape
        sums, parts = xp.zeros((count, width + 1), np.uint64), min(max(WALKS >> count.bit_length(), 1), grid.leaves)
        shared = width, self.squared_radius, self.runs, self.whole, grid.boxes, self.totals, grid.leaves, parts

        def add_up(band: slice) -> None:
            backend.launch("sum_windows", WARP * parts * len(sums[band]), centres[band], *shared, sums[band])

        backend.map(add_up, backend.bands(count, min(len(grid.points) * width // 16 + 16, 4096)))
        origins = xp.rint(centres / self.unit)
        offsets = (sums[:, :width] - sums[:, width:] * self._wrapped(origins).view(np.uint64)).view(np.int64)
        counts = sums.view(np.int64)[:, width:]
        return (origins + (offsets + counts // 2) // xp.maximum(counts, 1)) * self.unit, counts[:, 0]
