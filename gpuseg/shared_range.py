"""One data range for an image, or for many that are to be segmented alike."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from gpuseg.batch.sources import channel_axis_in_stack, is_array, is_on_gpu, works_of
from gpuseg.checks import flag
from gpuseg.inputs import open_picture
from gpuseg.inputs.arrays import is_instance
from gpuseg.inputs.default_range import range_of_samples, sample_of
from gpuseg.inputs.fitting import without_fills
from gpuseg.inputs.ranges import Range
from gpuseg.inputs.sampling import Sample
from gpuseg.io import Image, open_image
from gpuseg.io.xarrays import dimension_letters, is_data_array
from gpuseg.tiled.source import Source

MOST_POOLED = 1 << 20  # patches times channels; beyond this, every image's sample is thinned


def fit_range(
    images: Any,
    *,
    by_channel: bool = False,
    keep_standard: bool = False,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
) -> Range:
    """Fit black and white to an image, or to several, so that neighbouring scenes get the same segments.

    Hot pixels, fills and missing pixels play no part, and noise is not stretched into contrast. Only a sample of each
    image is read.

    Parameters
    ----------
    images : image or path, or an iterable of them, or a stack with four axes or a ``time`` dimension
        Several images must have the same channels.
    by_channel : bool
        Fit each channel by itself. By default, that is done only for channels in different units.
    keep_standard : bool
        Return (0, 255) or (0, 1) for values on those scales. For one image, that is the methods' default range.
    channel_axis, mask
        Options common to all methods; see :mod:`gpuseg`. For several images, they are as for :func:`segment_batch`.

    Returns
    -------
    low, high : float, or tuple of float
        To be given as ``data_range``. Tuples have a number for each channel.

    Examples
    --------
    >>> fit_range([np.array([[300, 500]]), np.array([[400, 900]])])
    (300.0, 900.0)
    """
    if flag("by_channel", by_channel) & flag("keep_standard", keep_standard):
        raise ValueError("keep_standard=True has no effect with by_channel=True; give only one")
    if is_data_array(images) and channel_axis == "auto" and "T" in (letters := dimension_letters(images)):
        images = images.transpose(images.dims[letters.index("T")], ...)
    elif is_array(images) and len(images.shape) == 4 and isinstance(channel_axis, str) and not _is_volume(images):
        channel_axis = channel_axis_in_stack(images.shape, channel_axis)
    elif _is_one(images):
        images, mask = [images], [mask]
    wish = None if keep_standard else "channels" if by_channel else "fit"
    return pooled_range(_samples(images, channel_axis, mask), wish)


def pooled_range(samples: Iterable[tuple[Sample, np.dtype]], wish: str | None = "fit") -> Range:
    """Return the range of images, given each one's sample and dtype. Its memory does not grow with their number."""
    kept: list[Sample] = []
    dtypes, step, held = set(), 1, 0
    for sample, dtype in samples:
        if kept and len(sample.least) != len(kept[0].least):
            raise ValueError(
                f"images have {len(kept[0].least)} and {len(sample.least)} channels; fit a range to each kind by itself"
            )
        dtypes.add(dtype.newbyteorder("="))
        kept.append(sample if step == 1 else _thinned(without_fills(sample), step))
        if (held := held + kept[-1].least.size) > max(MOST_POOLED, 4 * len(kept) * len(sample.least)):
            kept, step = [_thinned(without_fills(each), 2) for each in kept], 2 * step
            held = sum(each.least.size for each in kept)
    if not kept:
        raise ValueError("images is empty; give at least one image")
    return range_of_samples(kept, dtypes.pop() if len(dtypes) == 1 else np.dtype(float), wish)[0]


def sample_image(image: Any, channel_axis: Any, mask: Any) -> tuple[Sample, np.dtype]:
    """Sample an array where it is. Of a lazy one, only the patches are read."""
    pixels = image.pixels if isinstance(image, Image) else image
    if hasattr(pixels, "shape") and not hasattr(pixels, "__dlpack__"):
        source = Source(image, channel_axis, mask, None, None)
        return sample_of(source), source.dtype
    picture = open_picture(image, channel_axis, mask, (0, 1), "auto" if is_on_gpu(pixels) else "cpu")
    with picture.backend.active():
        return sample_of(picture), picture.dtype


def _samples(images: Any, channel_axis: Any, masks: Any) -> Iterator[tuple[Sample, np.dtype]]:
    for work in works_of(images, masks, remote=False):
        if work.error:
            raise work.error
        with ExitStack() as stack:
            is_path = isinstance(work.source, str | os.PathLike)
            image = stack.enter_context(open_image(work.source)) if is_path else work.source
            yield sample_image(image, channel_axis, work.mask)


def _thinned(sample: Sample, step: int) -> Sample:
    return Sample(*(values.copy() for values in sample.of_patches(slice(None, None, step))))


def _is_volume(images: Any) -> bool:
    return is_data_array(images) and {"Z", "Y", "X"} <= set(dimension_letters(images))


def _is_one(images: Any) -> bool:
    """A nested list is one image if it has no array, image or path in it."""
    if isinstance(images, list | tuple) and not isinstance(images, Image):
        first = images[0] if images else ""
        return isinstance(first, list | tuple) and not isinstance(first, Image)
    is_file = isinstance(images, str | os.PathLike | Image) or is_instance(images, "PIL.Image", "Image")
    return is_file or is_array(images) or not isinstance(images, Iterable)
