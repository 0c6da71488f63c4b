"""An image that is read a box at a time, with the conventions of the whole."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.boxes import Box, Tiling, box_shape, grow, moved
from gpuseg.inputs import Picture, open_picture, ranges
from gpuseg.inputs.arrays import is_instance, take_array
from gpuseg.inputs.axes import check_spatial, find_channel_axis, relative_spacing, spatial_shape
from gpuseg.inputs.default_range import choose_range
from gpuseg.inputs.files import unwrap
from gpuseg.inputs.picture import channels_that_vary, combine_masks, vary_plainly
from gpuseg.inputs.sampling import PATCH_SIDE, Lattice, Sample, lattice_of, sample_patches
from gpuseg.inputs.survey import Survey, combine

SURVEY_PIXELS = 1 << 22  # read at once, on the rare pass over a whole image


class Block(NamedTuple):
    """The pixels of one box, on the host, with all that another machine needs to work on them."""

    box: Box
    pixels: np.ndarray
    mask: np.ndarray | None
    channel_axis: int | None
    spacing: tuple[float, ...]
    #: The whole image's.
    data_range: ranges.Range
    #: Those that the method compares, if not all.
    channels: Sequence[int] | None = None

    def open(self, device: str) -> Picture:
        picture = open_picture(self.pixels, self.channel_axis, self.mask, self.data_range, device, spacing=self.spacing)
        with picture.backend.active():
            return picture.only(self.channels) if self.channels else picture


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
        #: Some pixel that has been read is masked, NaN or infinite.
        self.has_missing = False
        self._wish = ranges.check_range(data_range)
        if isinstance(self._wish, tuple):
            ranges.check_channels(self._wish, self.channels)

    @cached_property
    def data_range(self) -> ranges.Range:
        """The whole image's. Unless the caller or the dtype settles it, the first use reads a sample."""
        return choose_range(self, self._wish)[0]

    def sample(self, lattice: Lattice) -> Sample:
        """Read only the lattice's patches. No chunk of the array is decoded twice."""
        places = [np.unique(axis) for axis in lattice]
        groups = [_by_chunk(*each) for each in zip(places, self._chunk_sides(), strict=True)]
        pixels = np.empty((self.channels, *map(len, places)), self.dtype)
        present = np.empty(pixels.shape[1:], bool)

        def read(part: Box) -> None:
            wanted = [axis[side] for axis, side in zip(places, part, strict=True)]
            picture = self._open(tuple(slice(int(axis[0]), int(axis[-1]) + 1) for axis in wanted))
            inner = np.ix_(*(axis - axis[0] for axis in wanted))
            pixels[:, *part], present[part] = picture.pixels[:, *inner], picture.present(picture.box)[inner]

        CPU.map(read, list(itertools.product(*groups)))
        compact = tuple(np.searchsorted(*each) for each in zip(places, lattice, strict=True))
        return sample_patches(CPU, pixels, present, False, compact)

    def survey(self) -> Survey | None:
        """Read every pixel. Returns None if none is present."""

        def look(box: Box) -> Survey | None:
            found = self._open(box).survey()
            return found and found._replace(box=moved(found.box, [side.start for side in box]))

        return combine(CPU.map(look, Tiling.even(self.shape, SURVEY_PIXELS).boxes))

    def varying_channels(self) -> list[int]:
        """Like :func:`gpuseg.inputs.picture.varying_channels`. The image is read whole only if one seems constant."""
        every = list(range(self.channels))
        if self.channels == 1:
            return every
        middle = self._open(grow(tuple(slice(length // 2, length // 2 + 1) for length in self.shape), 4, self.shape))
        if vary_plainly(middle) or self.sample(lattice_of(self.shape)).varying.all():
            return every
        return channels_that_vary(self.survey(), self.channels)

    def _chunk_sides(self) -> list[int]:
        """Return the sides of the blocks that the array stores or computes at once. By default, a few rows."""
        chunks = getattr(self.array, "chunksize", None) or getattr(self.array, "chunks", None)
        if isinstance(chunks, tuple) and all(isinstance(side, int) for side in chunks):
            return [max(side, PATCH_SIDE) for side in spatial_shape(chunks, self.channel_axis)]
        return [1, PATCH_SIDE, self.shape[-1]][-len(self.shape) :]

    def _open(self, box: Box) -> Picture:
        """Return a box as a picture on the host, for a look at its values as they are."""
        return self._block(box, (0, 1)).open("cpu")

    def outline(self, backend: Backend = CPU) -> Picture:
        """Return a picture of this shape that takes no memory, against which options are checked."""
        pixels = np.broadcast_to(np.uint8(0), (self.channels, *self.shape))
        return Picture(backend, pixels, 0, None, True, (0, 255), self.spacing, CPU.adopt, CPU.adopt)

    def read(self, box: Box) -> Block:
        block = self._block(box, self.data_range)
        if not self.has_missing:
            is_masked = np.ma.is_masked(block.pixels) or (block.mask is not None and not block.mask.all())
            if is_masked or (self.dtype.kind == "f" and not np.isfinite(block.pixels).all()):
                self.has_missing = True
        return block

    def _block(self, box: Box, data_range: ranges.Range) -> Block:
        pixels = self._slice(box)
        if not is_instance(pixels, "numpy.ma", "MaskedArray"):
            pixels = CPU.adopt(take_array("array", pixels).array)
        mask = combine_masks(CPU, [each[box] for each in self.masks], box_shape(box))
        return Block(box, pixels, mask, self.channel_axis, self.spacing, data_range)

    def _slice(self, box: Box) -> Any:
        axis = self.channel_axis
        part = self.array[box if axis is None else (*box[:axis], slice(None), *box[axis:])]
        return part.compute() if is_instance(part, "dask.array", "Array") else part  # which keeps its mask


def _by_chunk(places: np.ndarray, side: int) -> list[slice]:
    """Divide rising places into groups that are each read at once: those in one chunk."""
    apart = np.diff(places // side)
    return [slice(*ends) for ends in itertools.pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(places)])]


def _sliceable(name: str, value: Any) -> Any:
    is_sliceable = hasattr(value, "shape") and hasattr(value, "__getitem__") and all(value.shape)
    return value if is_sliceable else take_array(name, value).array
