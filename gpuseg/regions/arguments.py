"""The checks that the functions on regions share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.room import check_room
from gpuseg.checks import flag, whole_number
from gpuseg.inputs.arrays import Given, is_instance, take_array
from gpuseg.inputs.axes import spatial_shape
from gpuseg.inputs.files import unwrap
from gpuseg.inputs.labelled import Labelled
from gpuseg.inputs.picture import combine_masks
from gpuseg.io import Image
from gpuseg.io.xarrays import is_data_array
from gpuseg.stages.tallies.runs import Stack
from gpuseg.stages.tallies.values import Values

_MOST_REGIONS = 2**31 - 1
_RENUMBER = "number them without gaps, as np.unique(labels, return_inverse=True) does"


class Opened(NamedTuple):
    stack: Stack
    #: The caller's, with the batch's axis if there is one.
    shape: tuple[int, ...]
    #: Those of one image.
    axes: int
    #: Turns a result into the caller's kind of array.
    give_back: Callable[[Array], Any]

    def check_room(self, bytes_per_region: int) -> None:
        regions = self.stack.regions
        check_room(self.stack.backend, regions * bytes_per_region, f"a row for each of {regions:,} labels", _RENUMBER)


@contextmanager
def open_labels(labels: Any, start_label: Any, batch: Any, device: Any, other: Given | None = None) -> Iterator[Opened]:
    """Make the labels' device active. Results are of the kind of ``other``, unless that is NumPy's."""
    labels = labels.pixels if isinstance(labels, Image) else labels
    start_label = whole_number("start_label", start_label, least=-(2**62))
    given, batch = take_array("labels", labels), flag("batch", batch)
    if given.array.dtype.kind == "f":
        raise TypeError(f"labels have dtype {given.array.dtype}; give integers")
    shape, axes = tuple(given.array.shape), given.array.ndim - batch
    if not 1 <= axes <= 3:
        raise ValueError(f"labels have shape {shape}, with batch={batch}; give 1 to 3 axes, and one more for a batch")
    first = other if other and other.give_back != CPU.adopt else given
    backend = select_backend(device, given.gpu if first.gpu is None else first.gpu)
    with backend.active():
        array = backend.adopt(given.array)
        if is_instance(labels, "numpy.ma", "MaskedArray"):
            array = backend.adopt(labels.astype(np.int64).filled(start_label - 1))
        dtype = np.uint8 if array.dtype.kind == "b" else array.dtype.newbyteorder("=")
        array = array.astype(dtype, order="C", copy=False).reshape(four_axes(shape, batch))
        stack = Stack(backend, array, start_label, _first_rows(backend, array, start_label))
        yield Opened(stack, shape, axes, first.give_back)


def four_axes(shape: tuple[int, ...], batch: bool) -> tuple[int, ...]:
    """Return a shape as images, depth, height and width."""
    return shape[:batch] + (1,) * (4 - len(shape)) + shape[batch:]


def _first_rows(backend: Backend, labels: Array, start_label: int) -> np.ndarray:
    flat = labels.reshape(len(labels), -1)
    parts = backend.map(lambda band: flat[:, band].max(axis=1), backend.bands(flat.shape[1], 1))
    greatest = backend.xp.stack(parts).max(axis=0).tolist()  # host sync: a number for each image
    counts = [max(label - start_label + 1, 0) for label in greatest]
    if sum(counts) > _MOST_REGIONS:
        raise ValueError(f"labels reach {max(greatest):,}, past the limit of {_MOST_REGIONS:,} rows; {_RENUMBER}")
    return np.cumsum([0, *counts], dtype=np.int64)


class Pixels(NamedTuple):
    """An image or a feature map, with what its file or its mask says."""

    name: str
    given: Given
    channel_axis: Any
    masks: list[Any]
    #: A masked array's own mask, which has the channels.
    masked: Any

    @classmethod
    def of(cls, name: str, image: Any, channel_axis: Any, mask: Any, batch: bool) -> "Pixels":
        masks = [] if mask is None else [mask]
        if isinstance(image, Image) and image.channel_axis != "auto":  # the labels show what its other axes are
            image, channel_axis, masks = (
                image.pixels,
                image.channel_axis,
                masks + [image.mask] * (image.mask is not None),
            )
        elif not (batch and is_data_array(image)):
            image, channel_axis, masks, _ = unwrap(image, channel_axis, mask)
        if isinstance(image, Labelled):
            image, present = image.load()
            masks += [] if present is None else [present]
        masked = image.mask if is_instance(image, "numpy.ma", "MaskedArray") and image.mask.any() else None
        return cls(name, take_array(name, image), channel_axis, masks, masked)

    def axis_for(self, labels: Opened) -> int | None:
        """Return the axis of the channels, which is the one that the labels lack."""
        shape, wish = tuple(self.given.array.shape), self.channel_axis
        if shape == labels.shape:
            return None
        if isinstance(wish, str) and wish == "auto":
            axes = [len(shape) - 1, len(labels.shape) - labels.axes]
        else:
            most = len(shape) - 1
            axes = [] if wish is None else [whole_number("channel_axis", wish, least=-most - 1, most=most) % len(shape)]
        for axis in axes:
            if spatial_shape(shape, axis) == labels.shape:
                return axis
        fitting = [axis for axis in range(len(shape)) if spatial_shape(shape, axis) == labels.shape]
        fix = f"pass channel_axis={fitting[0]}" if fitting else "give one of the labels' shape, apart from its channels"
        raise ValueError(f"{self.name} has shape {shape}, with channel_axis={wish!r}, and labels {labels.shape}; {fix}")

    def on(self, labels: Opened) -> tuple[Values, Array | None]:
        """Return the values on the labels' device, and False for each pixel that a mask leaves out."""
        backend, axis, masks = labels.stack.backend, self.axis_for(labels), self.masks
        if self.masked is not None:
            masks = [*masks, ~self.masked if axis is None else ~self.masked.any(axis)]
        return Values.of(backend, backend.adopt(self.given.array), axis), combine_masks(backend, masks, labels.shape)
