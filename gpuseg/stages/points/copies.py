"""Equal points, taken as one point with a weight."""

from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.points.neighbours import stand_ins


class Distinct(NamedTuple):
    """The distinct points, in order of their first copies. The other fields are None if no point is repeated."""

    rows: Array
    #: The place of each one's first copy among all the points.
    first: Array = None
    #: ``int32``, how many copies each one has, counting itself.
    counts: Array = None
    #: For each of all the points, its place among the distinct ones.
    of_point: Array = None

    def for_each_point(self, values: Array) -> Array:
        """Return the distinct points' values, with a row for each of all the points."""
        return values if self.of_point is None else values.take(self.of_point, axis=0)


def distinct_points(backend: Backend, points: Array) -> Distinct:
    xp = backend.xp
    if (stand_in := stand_ins(backend, points, 1)) is None:
        return Distinct(points)
    is_first = stand_in == xp.arange(len(points))
    first, of_point = xp.flatnonzero(is_first), (xp.cumsum(is_first) - 1).take(stand_in)  # host sync: one count
    return Distinct(points.take(first, axis=0), first, xp.bincount(of_point).astype(np.int32), of_point)
