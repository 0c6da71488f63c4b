"""The data range that a sample of an image's values calls for. All of this is on the host."""

from typing import NamedTuple

import numpy as np

from gpuseg.inputs.axes import MOST_COLOURS
from gpuseg.inputs.ranges import LARGEST_VALUE, Range, as_range
from gpuseg.inputs.sampling import Sample

#: So many patches are too few to tell what is an outlier, or noise.
FEW_PATCHES = 16
OUTLIERS = 0.001  # the share of the patches that is ignored at each end, besides the most extreme one
WIDENING = 0.25  # a value is no outlier if it lies within this share of the span beyond the rest
#: A value that repeats at either end is a fill, if it is this many of the other values' spans away from them.
FILL_GAP, FILL_GAP_IN_DRAWING = 0.25, 2.0
DRAWING_VALUES, DRAWING_FLATS = 32, 0.1  # a drawing has no more values, and at least this share of flat patches
MOST_FILLS = 3
#: Black to white is at least NOISE_SPANS standard deviations of the noise, which the methods' defaults then ignore.
#: The number falls as the values themselves span more deviations, since contrast is then worth keeping.
OWN_SPANS, NOISE_SPANS = (8, 13, 25), (80, 50, 32)
#: Noise is measured in this share of the patches, the smoothest. There, Gaussian noise has this interquartile range.
SMOOTHEST, SPREAD_OF_NOISE = 0.04, 0.58
#: Channels are in different units if one's span is this many times another's, or all together span that much more.
UNLIKE_SPANS, UNLIKE_OFFSETS = 4, 2
#: A picture is shown without this share of its patches at each end, and with this many deviations of noise or more.
SHOWN_OUTLIERS, SHOWN_NOISE_SPANS = 0.01, 15

UNIT, BYTES, WORDS = (0.0, 1.0), (0.0, 255.0), (0.0, 65535.0)
#: Values are on the scale of 0 to 1 if they lie within the first two of these, and one reaches the third.
UNIT_LEAST, UNIT_MOST, UNIT_PEAK = -0.5, 1.5, 0.02
FAINT_SPAN = 64  # noisy 16-bit counts that span less than this are no copy of an 8-bit picture


class Extent(NamedTuple):
    """For each channel, the values that are no outliers, and the standard deviation of the noise."""

    low: np.ndarray
    high: np.ndarray
    noise: np.ndarray


def standard_range(sample: Sample, cleaned: Sample, dtype: np.dtype) -> Range | None:
    """Return (0, 1) or (0, 255) for values that are plainly on that scale: all of them, or all but fills and outliers.

    ``cleaned`` is the sample without its fills.
    """
    sample, cleaned = sample.of_channels(_varying(sample)), cleaned.of_channels(_varying(cleaned))
    found = _standard_scale(sample, cleaned)
    return None if found == BYTES and _are_low_counts(cleaned, dtype) else found


def _are_low_counts(sample: Sample, dtype: np.dtype) -> bool:
    """Return whether values up to 255 are a detector's counts, too faint or too noisy for the 8-bit scale."""
    if dtype.kind not in "iu" or dtype.itemsize != 2:
        return False
    low, high, noise = _extent(sample, OUTLIERS)
    if (high - low).max() < FAINT_SPAN and noise.all():
        return True
    if len(noise) <= MOST_COLOURS and ((high - low).max() > BYTES[1] / 2 or (high - low > OWN_SPANS[0] * noise).any()):
        return False  # an 8-bit picture fills its scale, or holds more than noise
    return bool(NOISE_SPANS[-1] * np.sqrt(np.square(noise).sum()) > BYTES[1])


def _standard_scale(sample: Sample, cleaned: Sample) -> Range | None:
    if found := _scale_of(sample, sample.least.min(), sample.most.max()):
        return found
    largest = BYTES[1] if _are_whole(cleaned.of_patches(slice(FEW_PATCHES))) else UNIT_MOST
    if 2 * np.count_nonzero(cleaned.upper > largest) > cleaned.upper.size:
        return None  # which saves looking for the outliers
    low, high = _ends(cleaned, OUTLIERS)
    return _scale_of(cleaned, low.min(), high.max())


def may_be_unit(sample: Sample) -> bool:
    """Return whether one brighter pixel, which the sample missed, would put an image on the scale of 0 to 1."""
    return bool(sample.least.min() >= UNIT_LEAST and sample.most.max() < UNIT_PEAK)


def _scale_of(sample: Sample, least: float, most: float) -> Range | None:
    if least >= UNIT_LEAST and UNIT_PEAK <= most <= UNIT_MOST:
        return UNIT
    return BYTES if least >= 0 and most <= 255 and _are_whole(sample) else None


def fitted_range(sample: Sample, dtype: np.dtype, by_channel: bool = False) -> Range:
    """Return one range for all channels, or one for each if they are in different units or ``by_channel`` is set.

    The sample's fills are already set aside.
    """
    varying = _varying(sample)
    low, high, noise = _extent(sample, OUTLIERS)
    if not -LARGEST_VALUE <= low[varying].min() <= high[varying].max() <= LARGEST_VALUE:
        raise ValueError(
            f"image holds values from {low.min():g} to {high.max():g}, too far apart to compare; "
            "if one marks missing data, leave it out with mask"
        )
    count, bottom, top = int(varying.sum()), low[varying].min(), high[varying].max()
    floors = noise * np.interp(((high - low) / np.where(noise > 0, noise, 1))[varying].max(), OWN_SPANS, NOISE_SPANS)
    spans = np.maximum(high - low, floors)[varying]
    if not by_channel:
        # A 16-bit photograph fills much of its type, and then gets the regions of its 8-bit copy.
        is_photograph = (dtype.kind, dtype.itemsize) == ("u", 2) and count <= MOST_COLOURS
        if is_photograph and top - bottom >= WORDS[1] / 2 and spans.min() >= WORDS[1] / 8:
            return WORDS
        if spans.max() <= UNLIKE_SPANS * spans.min() and top - bottom <= UNLIKE_OFFSETS * spans.max():
            return as_range(bottom, max(top, bottom + np.sqrt(np.square(floors[varying]).sum())))
    # Distances add up the channels' squares, so each is allowed its share of the noise.
    return as_range(low, np.maximum(high, low + np.sqrt(count) * floors))


def shown_range(sample: Sample) -> Range:
    """Return the range of each channel in which a person sees a picture best, as a viewer stretches it."""
    low, high, noise = _extent(without_fills(sample), SHOWN_OUTLIERS, widening=0)
    return as_range(low, np.maximum(high, low + SHOWN_NOISE_SPANS * noise))


def without_fills(sample: Sample) -> Sample:
    """Drop the patches that hold a fill: a value that repeats at one end of a channel, far from all the others."""
    for _ in range(MOST_FILLS if sample.patches >= FEW_PATCHES else 0):
        ends = sample.lower.min(axis=1, keepdims=True), sample.upper.max(axis=1, keepdims=True)
        # A fill is in many pixels of a patch. One that is in only one patch is ignored anyway.
        repeats = [
            ((quartile == end) & (extreme == end)).sum(axis=1) > 1
            for quartile, extreme, end in zip(sample[1:3], sample[::3], ends, strict=True)
        ]
        filled = np.zeros(sample.patches, bool)
        for channel in np.flatnonzero(repeats[0] | repeats[1]):
            filled |= _fill_in(Sample(*(values[channel] for values in sample)))
        if not filled.any() or filled.all():
            break
        sample = sample.of_patches(~filled)
    return sample


def _fill_in(channel: Sample) -> np.ndarray:
    """Return which patches of one channel hold a fill at its lower end, at its upper end, or at both."""
    bottom, top = float(channel.lower.min()), float(channel.upper.max())
    below, above = channel.least <= bottom, channel.most >= top
    for at_bottom, at_top in ((True, False), (False, True), (True, True)):
        filled = (below & at_bottom) | (above & at_top)
        if np.count_nonzero(~filled) < 2:
            continue
        lower, upper = np.sort(channel.lower[~filled]), np.sort(channel.upper[~filled])
        skipped = len(lower) // 100  # resampling leaves values between a margin's and the picture's
        low, high = float(lower[skipped]), float(upper[-1 - skipped])
        gap = min([low - bottom] * at_bottom + [top - high] * at_top)
        if not gap > FILL_GAP * (high - low) > 0 or gap <= 2 * np.median((channel.most - channel.least)[~filled]):
            continue
        # An area that only happens to be the darkest has noise, and so values just beside its least.
        beside = [channel.most[below] - bottom] * at_bottom + [top - channel.least[above]] * at_top
        if any(((steps > 0) & (steps < gap / 8)).mean() > 0.25 for steps in beside):
            continue
        if gap > FILL_GAP_IN_DRAWING * (high - low) or not _is_drawing(channel.lower, channel.upper):
            return filled
    return np.zeros_like(below)


def _is_drawing(lower: np.ndarray, upper: np.ndarray) -> bool:
    return bool((lower == upper).mean() >= DRAWING_FLATS) and len(np.unique([lower, upper])) <= DRAWING_VALUES


def _varying(sample: Sample) -> np.ndarray:
    """Return which channels are not constant, or all of them if every one is."""
    varying = sample.varying
    return varying if varying.any() else ~varying


def _are_whole(sample: Sample) -> bool:
    return all((np.rint(values) == values).all() for values in sample)


def _extent(sample: Sample, outliers: float, widening: float = WIDENING) -> Extent:
    return Extent(*_ends(sample, outliers, widening), _noise(sample))


def _ends(sample: Sample, outliers: float, widening: float = WIDENING) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's least and greatest value that is no outlier."""
    least, most = sample.least.min(axis=1), sample.most.max(axis=1)
    if sample.patches < FEW_PATCHES:
        return least, most
    skipped = 1 + int(outliers * sample.patches)
    low, high = np.sort(sample.lower)[:, skipped], np.sort(sample.upper)[:, -1 - skipped]
    with np.errstate(over="ignore", invalid="ignore"):
        margin = widening * (high - low)
        floor, ceiling = (low - margin)[:, None], (high + margin)[:, None]
    below, above = np.concatenate(sample[:2], axis=1), np.concatenate(sample[2:], axis=1)
    inner = np.where(below >= floor, below, np.inf).min(axis=1), np.where(above <= ceiling, above, -np.inf).max(axis=1)
    # Where nearly all patches are of one value, the outliers are the picture.
    return np.where(low < high, inner[0], least), np.where(low < high, inner[1], most)


def _noise(sample: Sample) -> np.ndarray:
    """Estimate each channel's noise from its smoothest patches, as texture and edges are seldom everywhere."""
    if sample.patches < FEW_PATCHES:
        return np.zeros(len(sample.least))
    with np.errstate(over="ignore"):
        spreads = np.sort(sample.upper - sample.lower)
    smoothest = 1 + int(SMOOTHEST * sample.patches)
    noise = spreads[:, :smoothest].mean(axis=1) / SPREAD_OF_NOISE
    for channel in np.flatnonzero(spreads[:, 0] == 0):  # a flat or saturated part says nothing of the rest
        rough, own = spreads[channel][spreads[channel] > 0], sample.of_channels(np.array([channel]))
        steps = (own.most - own.least)[own.most > own.least]
        if len(rough) >= sample.patches / 4 and not _is_drawing(own.lower, own.upper):
            noise[channel] = rough[:smoothest].mean() / SPREAD_OF_NOISE
        elif len(steps) >= sample.patches / 3 and np.median(steps) <= 4 and _are_whole(own):
            noise[channel] = np.median(steps) / 2  # noise of about one count has as few values as a drawing
        else:
            noise[channel] = 0
    return noise
