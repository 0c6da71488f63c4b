"""An image that is read a box at a time, with the conventions of the whole."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.boxes import Box, box_shape
from gpuseg.inputs import Picture, open_picture, ranges
from gpuseg.inputs.arrays import is_instance, take_array
from gpuseg.inputs.axes import check_spatial, find_channel_axis, relative_spacing, spatial_shape
from gpuseg.inputs.files import unwrap
from gpuseg.inputs.picture import combine_masks, survey_pixels


class Block(NamedTuple):
    """The pixels of one box, on the host, with all that another machine needs to work on them."""

    box: Box
    pixels: np.ndarray
    mask: np.ndarray | None
    channel_axis: int | None
    spacing: tuple[float, ...]
    #: The whole image's, or None before that is known.
    data_range: tuple[float, float] | None

    def open(self, device: str) -> Picture:
        known = self.data_range
        stated = known if known and known[0] < known[1] else None  # a flat image's range cannot be stated
        picture = open_picture(self.pixels, self.channel_axis, self.mask, stated, device, spacing=self.spacing)
        return picture._replace(data_range=known) if known else picture


class Source:
    def __init__(self, array: Any, channel_axis: Any, mask: Any, data_range: Any, spacing: Any) -> None:
        array, channel_axis, masks, spacing = unwrap(array, channel_axis, mask, spacing)
        self.array, self.masks = _sliceable("array", array), [_sliceable("mask", each) for each in masks]
        self.channel_axis = find_channel_axis(tuple(self.array.shape), channel_axis)
        self.shape = spatial_shape(self.array.shape, self.channel_axis)
        self.channels = 1 if self.channel_axis is None else self.array.shape[self.channel_axis]
        for each in self.masks:
            check_spatial("mask", each, self.shape)
        self.spacing = relative_spacing(spacing, self.shape)
        corner = take_array("array", self._slice((slice(0, 1),) * len(self.shape)))
        self.dtype, self.gpu = corner.array.dtype, corner.gpu
        #: Turns a result into the caller's kind of array.
        self.give_back: Callable[[Array], Any] = corner.give_back
        self.data_range = None if data_range is None else ranges.check_range(data_range)
        #: The least and largest value, once they are known.
        self.survey: ranges.Survey | None = None
        if self.dtype in (np.uint8, np.bool_):
            self.learn(ranges.Survey(0, 1 if self.dtype == np.bool_ else 255))

    def learn(self, survey: ranges.Survey) -> None:
        """Take note of the values of the whole image."""
        self.survey, self.data_range = survey, self.data_range or ranges.default_range(self.dtype, survey)
        ranges.check_overflow(survey, *self.data_range)

    def outline(self, backend: Backend = CPU) -> Picture:
        """Return a picture of this shape that takes no memory, against which options are checked."""
        pixels = np.broadcast_to(np.uint8(0), (self.channels, *self.shape))
        return Picture(backend, pixels, 0, None, True, (0, 255), self.spacing, CPU.adopt, CPU.adopt)

    def read(self, box: Box) -> Block:
        pixels = self._slice(box)
        if not is_instance(pixels, "numpy.ma", "MaskedArray"):
            pixels = CPU.adopt(take_array("array", pixels).array)
        mask = combine_masks(CPU, [each[box] for each in self.masks], box_shape(box))
        return Block(box, pixels, mask, self.channel_axis, self.spacing, self.data_range)

    def _slice(self, box: Box) -> Any:
        axis = self.channel_axis
        part = self.array[box if axis is None else (*box[:axis], slice(None), *box[axis:])]
        return part.compute() if is_instance(part, "dask.array", "Array") else part  # which keeps its mask


def survey_block(block: Block, device: str) -> ranges.Survey:
    picture = block.open(device)
    with picture.backend.active():
        return survey_pixels(picture.backend, picture.pixels, picture.mask)


def _sliceable(name: str, value: Any) -> Any:
    is_sliceable = hasattr(value, "shape") and hasattr(value, "__getitem__") and all(value.shape)
    return value if is_sliceable else take_array(name, value).array
