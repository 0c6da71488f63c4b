"""The data range of an image, from the caller's wish and the image's values, whether it is in memory or in tiles."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gpuseg.boxes import box_shape
from gpuseg.inputs import fitting
from gpuseg.inputs.ranges import Range, check_channels
from gpuseg.inputs.sampling import FEWEST_PATCHES, Lattice, Sample, lattice_of, pooled
from gpuseg.inputs.survey import Survey


class Sampled(Protocol):
    """An image whose values can be looked at."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def channels(self) -> int: ...
    @property
    def dtype(self) -> np.dtype: ...
    def sample(self, lattice: Lattice) -> Sample: ...
    def survey(self) -> Survey | None: ...


def choose_range(image: Sampled, wish: Range | str | None) -> tuple[Range, bool]:
    """Return an image's range, given what :func:`check_range` made of ``data_range``, and whether it was fitted."""
    if isinstance(wish, tuple):
        return check_channels(wish, image.channels), False
    if wish is None and image.dtype in (np.uint8, np.bool_):
        return fitting.BYTES if image.dtype == np.uint8 else fitting.UNIT, False
    return range_of_samples([sample_of(image)], image.dtype, wish)


def range_of_samples(samples: Sequence[Sample], dtype: np.dtype, wish: str | None) -> tuple[Range, bool]:
    """Like :func:`choose_range`, for the images that these samples come from."""
    if not (samples := [sample for sample in samples if sample.patches]):
        return fitting.BYTES, False
    cleaned = pooled([fitting.without_fills(sample) for sample in samples])
    if wish is None and (standard := fitting.standard_range(pooled(samples), cleaned, dtype)):
        return standard, False
    found = fitting.fitted_range(cleaned, dtype, by_channel=wish == "channels")
    return found, found != fitting.WORDS


def sample_of(image: Sampled) -> Sample:
    """Sample an image. Only if that shows next to nothing is every pixel looked at."""
    lattice = lattice_of(image.shape)
    sample = image.sample(lattice)
    is_scarce = sample.patches < min(FEWEST_PATCHES, math.prod(map(len, lattice))) // 4
    if not (is_scarce or not sample.varying.any() or fitting.may_be_unit(sample)) or not (survey := image.survey()):
        return sample
    if is_scarce:  # as where a mask keeps one small part
        inner = zip(lattice_of(box_shape(survey.box)), survey.box, strict=True)
        sample = image.sample(tuple(places + side.start for places, side in inner))
    # The extremes count as one more patch.
    return pooled([sample, Sample(*np.stack([survey.least, survey.least, survey.most, survey.most])[..., None])])
