"""A tally's sums as the columns of scikit-image's ``regionprops_table``."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gpuseg.backend import Array
from gpuseg.stages.tallies.tally import INTENSITIES, Tally

_FAR = 1 << 40  # as in kernels/locate_runs.cu
_STEP_LENGTHS = 1, math.sqrt(2), (1 + math.sqrt(2)) / 2


def columns_of(
    tally: Tally, labels: Array, properties: Sequence[str], spacing: Sequence[float], endings: Sequence[str]
) -> dict[str, Array]:
    """Return a table. ``labels`` is its column of that name, and ``endings`` has what each channel adds to a name."""
    backend, regions = tally.backend, len(labels)
    is_full = bool(tally.places[:, 0].all())  # host sync: one flag

    def made(band: slice) -> Iterator[tuple[str, Array]]:
        rows = _Rows(tally, band, spacing, endings, is_full)
        for name in properties:
            yield from [(name, labels[band])] if name == "label" else rows.columns(name)

    def fill(band: slice) -> None:
        with np.errstate(all="ignore"):  # an empty region divides 0 by 0
            for name, column in made(band):
                table[name][band] = column

    table = {name: backend.xp.empty(regions, column.dtype) for name, column in made(slice(0, 0))}
    backend.map(fill, backend.bands(regions, 2 * len(table)))
    return table


class _Rows:
    """Some regions, few enough for their sums to stay in the cache. Axes count from the last, as in the tally."""

    def __init__(
        self, tally: Tally, band: slice, spacing: Sequence[float], endings: Sequence[str], is_full: bool
    ) -> None:
        self.xp, self.axes, self.endings, self.is_full = tally.backend.xp, tally.axes, endings, is_full
        self.backend, self.statistics, self.steps = tally.backend, tally.statistics[band], tally.steps[band].T
        self.places = self.xp.ascontiguousarray(tally.places[band].T)
        self.spacing, self.pixels = spacing[::-1], self.places[0].astype(np.float64)

    def columns(self, name: str) -> list[tuple[str, Array]]:
        if name in INTENSITIES:
            made = self.intensities[INTENSITIES.index(name)]
            return [(name + ending, made[channel]) for channel, ending in enumerate(self.endings)]
        made = getattr(self, name)()
        return [(f"{name}-{at}", each) for at, each in enumerate(made)] if isinstance(made, list) else [(name, made)]

    def or_nan(self, column: Array) -> Array:
        return column if self.is_full else self.xp.where(self.pixels > 0, column, np.nan)

    def num_pixels(self) -> Array:
        return self.places[0]

    def area(self) -> Array:
        return self.pixels * math.prod(self.spacing)

    def bbox(self) -> list[Array]:
        axes = range(len(self.spacing))[::-1]
        ends = [_FAR - self.places[2 + 3 * axis] for axis in axes] + [self.places[3 + 3 * axis] for axis in axes]
        return list(map(self.or_nan, ends))

    def centroid(self) -> list[Array]:
        return [self.places[1 + 3 * axis] / self.pixels * step for axis, step in enumerate(self.spacing)][::-1]

    @cached_property
    def intensities(self) -> Array:
        regions, channels, _ = self.statistics.shape
        columns = self.xp.empty((len(INTENSITIES), channels, regions))
        self.backend.launch("finish_statistics", regions * channels, channels, self.statistics, columns)
        return columns

    def perimeter(self) -> Array:
        length = sum(count * step for count, step in zip(self.steps, _STEP_LENGTHS, strict=True))
        return self.or_nan(length * self.spacing[0])

    @cached_property
    def covariance(self) -> dict[tuple[int, int], Array]:
        """Moments are first moved to a pixel near the centroid, in integers, which undoes any wrapping around."""
        xp, area, sums = self.xp, self.places[0], self.places[1 : 1 + 3 * self.axes : 3]
        near = sums // xp.maximum(area, 1)
        rest, products, result = sums - near * area, iter(self.places[1 + 3 * self.axes :]), {}
        side = (self.places[2 : 1 + 3 * self.axes : 3] + self.places[3 : 1 + 3 * self.axes : 3] - _FAR).max(axis=0)
        pixels = xp.where(self.pixels * side * side < 2.0**65, self.pixels, np.nan)  # beyond that, they may not fit
        for a in range(self.axes):
            for b in range(a + 1):
                moment = next(products) - near[a] * sums[b] - near[b] * rest[a]
                central = (moment * pixels - rest[a].astype(np.float64) * rest[b]) / (pixels * pixels)
                result[a, b] = result[b, a] = central * (self.spacing[a] * self.spacing[b])
        return result

    @cached_property
    def variances(self) -> Any:
        """Along the shortest and the longest axis."""
        xp, c = self.xp, self.covariance
        if self.axes == 2:
            middle, gap = (c[0, 0] + c[1, 1]) / 2, (c[0, 0] - c[1, 1]) / 2
            radius = xp.sqrt(gap * gap + c[0, 1] * c[0, 1])
            return xp.maximum(middle - radius, 0), middle + radius
        matrices = xp.stack([c[a, b] for a in range(3) for b in range(3)], axis=1).reshape(-1, 3, 3)
        values = xp.linalg.eigvalsh(xp.nan_to_num(matrices)) if len(matrices) else matrices[:, 0]
        return xp.where(xp.isnan(c[0, 0]), np.nan, xp.maximum(values.T[::2], 0))

    def axis_minor_length(self) -> Array:
        return self.xp.sqrt(4 * (self.axes + 2) * self.variances[0])

    def axis_major_length(self) -> Array:
        return self.xp.sqrt(4 * (self.axes + 2) * self.variances[1])

    def eccentricity(self) -> Array:
        least, most = self.variances
        return self.xp.where(most == 0, 0.0, self.xp.sqrt(1 - least / most))

    def orientation(self) -> Array:
        xp, c = self.xp, self.covariance
        diagonal = xp.where(c[0, 1] > 0, math.pi / 4, -math.pi / 4)
        return xp.where(c[0, 0] == c[1, 1], diagonal, xp.arctan2(2 * c[0, 1], c[1, 1] - c[0, 0]) / 2)
