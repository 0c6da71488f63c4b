"""Whatever a caller gives as a batch, as one piece of work for each image."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.batch.job import Work
from gpuseg.inputs.arrays import is_instance
from gpuseg.inputs.axes import MOST_COLOURS
from gpuseg.io import Image, from_pil

_DLPACK_CPU = (1, 3)  # ordinary and pinned host memory


def is_array(value: Any) -> bool:
    """An array with one axis does not count: it is a list, of paths or of images."""
    return hasattr(value, "dtype") and len(getattr(value, "shape", [0])) != 1


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] not in _DLPACK_CPU


def channel_axis_in_stack(shape: Sequence[int], channel_axis: Any) -> Any:
    """Refuse an array that is one image, and return the ``channel_axis`` of each image of a stack."""
    shape, axes = tuple(shape), len(shape)
    if axes < 3 or (axes == 3 and shape[-1] <= MOST_COLOURS and channel_axis is not None):
        narrow = ", or pass channel_axis=None for a stack of narrow grey images" if axes == 3 else ""
        raise ValueError(f"images has shape {shape}, which is one image; call the method, or give [image]{narrow}")
    # No image has its channels there, so these count the stack's own axis: 1 is NCHW, and 3 is NHWC.
    return channel_axis - 1 if axes > 3 and channel_axis in (1, axes - 1) else channel_axis


def check_is_batch(images: Any) -> None:
    is_one = isinstance(images, str | bytes | os.PathLike | Image) or is_instance(images, "PIL.Image", "Image")
    if is_one or not (isinstance(images, Iterable) or hasattr(images, "__getitem__")):
        fix = "its .pixels, if its pages are the batch, or " if isinstance(images, Image) else ""
        raise TypeError(f"images is one {type(images).__name__}; give {fix}a stack, or a list of images or paths")


def works_of(images: Any, masks: Any, remote: bool) -> Iterator[Work]:
    """Pair images with their masks. A fault of the iteration itself becomes the last piece of work."""
    if masks is None or (is_array(masks) and len(masks.shape) == 2):
        masks = itertools.repeat(masks)
    elif not isinstance(masks, Iterable):
        raise TypeError(f"mask={masks!r} is not a mask; give a 2-D array for all images, or a mask for each")
    elif isinstance(images, Sized) and isinstance(masks, Sized) and len(images) != len(masks):
        raise ValueError(f"mask holds {len(masks)} masks; give one, or None, for each of the {len(images)} images")
    return _paired(_steady(images, remote), _steady(masks, remote))


def _paired(images: Iterator[Any], masks: Iterator[Any]) -> Iterator[Work]:
    try:
        for count, image in enumerate(images):
            if (mask := next(masks, ...)) is ...:
                raise ValueError(f"mask ended after {count} masks; give one, or None, for each image")
            yield Work(image, mask)
    except Exception as error:  # so that the results before it are not lost
        yield Work(None, error=error, settled=True)


def _steady(values: Any, remote: bool) -> Iterator[Any]:
    """Yield values that stay as they are while later ones are read: a video reader refills one buffer."""
    is_stored = is_array(values) or isinstance(values, list | tuple | itertools.repeat)
    for value in values:
        if isinstance(value, str | os.PathLike):
            yield Path(value).absolute() if remote else value
        elif is_instance(value, "PIL.Image", "Image"):  # it loads lazily, which two threads cannot do at once
            yield from_pil(value)
        elif is_instance(value, "torch", "Tensor") and (remote or not is_stored):  # a view pickles all of its base
            yield value.detach().clone()
        elif not is_stored and (isinstance(value, np.ndarray) or is_instance(value, "cupy", "ndarray")):
            yield value.copy()
        else:
            yield value
