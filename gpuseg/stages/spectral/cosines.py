"""The cosine above which two features count as alike, fitted to a sample of them.

Networks differ widely in their cosines: some centre on 0, and others are all near 1. So the threshold is placed within
the sample's own span, and in a gap between groups if there is one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU

SAMPLE = 256
ROUNDING = 1e-5  # cosines that differ by less are equal
BINS, NARROWEST_GAP = 64, 2
SMALLEST_GROUP = 3
FEW_STRAYS, MANY_STRAYS = 0.05, 0.25  # as shares of the sample
#: How far the threshold lies from a typical patch's nearest towards its furthest: for two segments, and for any number.
#: Both were chosen on DINOv2's features of BSDS500's training images.
REACH, OPEN_ENDED_REACH = 0.33, 0.3


class Gap(NamedTuple):
    """A threshold that no cosine is near, and that links all patches of a group and none of different groups."""

    tau: float
    groups: int
    #: The share of the patches that is in no group.
    strays: float

    @property
    def segments(self) -> int:
        """Many patches that are like no other, as a background is once features are centred, are a segment too."""
        return self.groups + (self.strays > MANY_STRAYS)


class Cosines(NamedTuple):
    #: The medians, over the patches, of the cosine to the nearest and to the furthest other.
    nearest: float
    furthest: float
    #: Over all pairs.
    mean: float
    deviation: float
    #: From low to high.
    gaps: list[Gap]

    def tau(self, n_segments: int | None) -> float:
        """Return a threshold at which the graph has about this many parts."""
        if n_segments is None:
            in_gaps = [gap.tau for gap in reversed(self.gaps) if gap.strays < FEW_STRAYS]
            tau = self.nearest - OPEN_ENDED_REACH * (self.nearest - self.furthest)
        else:
            in_gaps = [gap.tau for gap in self.gaps if gap.segments >= n_segments]
            tau = self.nearest - REACH * (2 / n_segments) ** 0.5 * (self.nearest - self.furthest)
            # Within two equal segments, cosines lie one deviation above the mean, and most of those must be links.
            # More segments each hold fewer of the pairs, and allow a higher threshold.
            tau = min(tau, self.mean + self.deviation * (n_segments - 1) / 2)
        return in_gaps[0] if in_gaps else tau - ROUNDING

    def fewest_segments(self) -> int:
        """Return the least number of segments, above 1, that a gap shows, or else 1."""
        return min((gap.segments for gap in self.gaps if gap.segments > 1), default=1)


def sample_cosines(backend: Backend, directions: Array) -> Cosines:
    """Sum up the cosines among the same few unit rows on every device. Rows of zeros are left out."""
    xp, count = backend.xp, len(directions)
    chosen = np.random.default_rng(0).choice(count, min(4 * SAMPLE, count), replace=False)
    sample = directions.take(backend.adopt(chosen), axis=0)
    sample = sample.take(xp.flatnonzero(sample.any(axis=1))[:SAMPLE], axis=0)  # host sync: one count
    if (size := len(sample)) < 2:
        return Cosines(0.5, 0.5, 0.5, 0.0, [])
    cosines = (sample @ sample.T).astype(np.float64)
    others = cosines.ravel()[1:].reshape(size - 1, size + 1)[:, :-1].reshape(size, size - 1)  # without the diagonal
    by_row = xp.stack([others.max(axis=1), others.min(axis=1), others.mean(axis=1), (others * others).mean(axis=1)])
    nearest, furthest, means, squares = CPU.adopt(by_row)  # host sync: four numbers a row
    low, high, mean = float(furthest.min()), float(nearest.max()), float(means.mean())
    xp.fill_diagonal(cosines, high)
    gaps = list(_gaps(backend, cosines, low, high)) if high - low > ROUNDING else []
    deviation = max(float(squares.mean()) - mean**2, 0) ** 0.5
    return Cosines(float(np.median(nearest)), float(np.median(furthest)), mean, deviation, gaps)


def _gaps(backend: Backend, cosines: Array, low: float, high: float) -> Iterator[Gap]:
    xp, step = backend.xp, max((high - low) / BINS, ROUNDING / NARROWEST_GAP)
    counts = xp.bincount(((cosines.ravel() - low) / step).astype(np.int32))
    filled = np.flatnonzero(CPU.adopt(counts))  # host sync: a number a bin
    for place in np.flatnonzero(np.diff(filled) > NARROWEST_GAP):
        tau = low + step * float(filled[place] + 1 + filled[place + 1]) / 2
        links = cosines > tau
        group = links.argmax(axis=1)
        if bool(xp.array_equal(links, group[:, None] == group)):  # host sync: one flag
            sizes = CPU.adopt(xp.bincount(group))  # host sync: a number a row
            is_group = sizes >= SMALLEST_GROUP
            yield Gap(tau, int(is_group.sum()), float(sizes[~is_group].sum() / len(group)))
