"""A picture that has been found in a file and not yet read. Every reader gives these, whole or in tiles."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuseg.backend.threads import map_on_threads
from gpuseg.boxes import Box

from .image import Image
from .units import spacing_of

#: Samples with their channels last, and False for each missing pixel (or None).
Samples: TypeAlias = tuple[np.ndarray, np.ndarray | None]

# For each EXIF orientation: whether rows and columns swap, then the step along the new rows and columns.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_BLOCK_SAMPLES = 1 << 20  # the flags of this many stay in the cache
#: The tags that put a picture on a map.
PLACE = ("geotiff", "crs", "transform", "gcps", "rpcs")


class Raster(NamedTuple):
    #: A letter for each axis. They end in "YXS" or "YXC", even where there is one channel.
    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype
    #: Reads a box of all axes but the last, in the listed channels.
    read: Callable[[Box, list[int]], Samples]
    tags: dict[str, Any]
    #: The sides of the blocks that are decoded at once, along all axes but the last.
    chunks: tuple[int, ...]
    #: A part costs less to read than the whole.
    in_parts: bool = True
    #: False for an array whose axes may be anything. Its last two stand for the rows and columns.
    is_named: bool = True

    def read_all(self) -> Samples:
        return self.read(tuple(slice(0, length) for length in self.shape[:-1]), list(range(self.shape[-1])))


def to_image(raster: Raster, samples: np.ndarray, valid: np.ndarray | None) -> Image:
    """Make an image of what was read from a raster."""
    mask = None if valid is None or valid.all() else np.ascontiguousarray(valid)
    spacing, grey = spacing_of(raster.axes[:-1], raster.tags), samples.shape[-1] == 1
    pixels, axes = np.ascontiguousarray(samples[..., 0] if grey else samples), raster.axes[: -1 if grey else None]
    if not raster.is_named:
        return Image(pixels, "auto", None, None, {"axes": "Q" * len(axes) if "Q" in axes else axes})
    return Image(pixels, None if grey else -1, mask, spacing, raster.tags | {"axes": axes})


def is_placed(tags: dict[str, Any]) -> bool:
    return any(name in tags for name in PLACE)


def both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Return where two masks keep a pixel."""
    return second if first is None else first if second is None else first & second


def pick(samples: np.ndarray, channels: list[int]) -> np.ndarray:
    """Return some channels, without a copy if they are all of them."""
    return samples if channels == list(range(samples.shape[-1])) else samples[..., channels]


def decoded(samples: np.ndarray, tags: dict[str, Any], has_alpha: bool, valid: np.ndarray | None = None) -> Raster:
    """Return the raster of ``(rows, columns, channels)`` or ``(slices, rows, columns, channels)`` in memory."""
    if has_alpha:
        samples, valid = samples[..., :-1], both(valid, samples[..., -1] != 0)

    def read(box: Box, channels: list[int]) -> Samples:
        return pick(samples[box], channels), None if valid is None else valid[box]

    return Raster("ZYXS"[-samples.ndim :], samples.shape, samples.dtype, read, tags, samples.shape[:-1], False)


def named(axes: str, shape: Sequence[int], dtype: np.dtype, get: Callable[[Any], Any], chunks: Sequence[int]) -> Raster:
    """Return the raster of a stored array whose axes have letters, in any order. ``get`` indexes the array."""
    leading = sorted((index for index, letter in enumerate(axes) if letter not in "YXCS"), key=lambda i: axes[i] != "T")
    spatial = [*leading, axes.index("Y"), axes.index("X")]
    colours = [axes.index(letter) for letter in "CS" if letter in axes]
    count, dtype = math.prod(shape[index] for index in colours), dtype.newbyteorder("=")

    def read(box: Box, channels: list[int]) -> Samples:
        key: dict[int, Any] = dict(zip(spatial, box, strict=True))
        if len(colours) == 1 and channels != list(range(count)):  # the other channels need not be decoded
            key[colours[0]], channels = channels, list(range(len(channels)))
        stored = get(tuple(key.get(index, slice(0, length)) for index, length in enumerate(shape)))
        stored = np.asarray(stored, dtype).transpose(spatial + colours)
        return pick(stored.reshape(*stored.shape[: len(spatial)], -1), channels), None

    letters = "".join(axes[index] for index in spatial) + ("C" if "C" in axes else "S")
    lengths, sides = (tuple(each[index] for index in spatial) for each in (shape, chunks))
    return Raster(letters, (*lengths, count), dtype, read, {}, sides)


def at(raster: Raster, axis: int, index: int) -> Raster:
    """Return one step along an axis that comes before the rows."""

    def read(box: Box, channels: list[int]) -> Samples:
        samples, valid = raster.read((*box[:axis], slice(index, index + 1), *box[axis:]), channels)
        return samples.squeeze(axis), None if valid is None else valid.squeeze(axis)

    def without(values: Any) -> Any:
        return values[:axis] + values[axis + 1 :]

    return raster._replace(
        axes=without(raster.axes), shape=without(raster.shape), chunks=without(raster.chunks), read=read
    )


def upright(raster: Raster, orientation: int) -> Raster:
    """Turn a raster as an EXIF orientation asks, unless it has a place on a map, which locates the rows as stored."""
    if orientation not in _UPRIGHT or is_placed(raster.tags):
        return raster
    swap, *steps = _UPRIGHT[orientation]
    *leading, rows, columns, count = raster.shape
    lengths = (columns, rows) if swap else (rows, columns)

    def read(box: Box, channels: list[int]) -> Samples:
        sides = [
            side if step > 0 else slice(length - side.stop, length - side.start)
            for side, step, length in zip(box[-2:], steps, lengths, strict=True)
        ]
        samples, valid = raster.read((*box[:-2], *(sides[::-1] if swap else sides)), channels)
        return turn(samples), None if valid is None else turn(valid[..., None])[..., 0]

    def turn(samples: np.ndarray) -> np.ndarray:
        return (samples.swapaxes(-3, -2) if swap else samples)[..., :: steps[0], :: steps[1], :]

    tags = dict(raster.tags)
    if swap and "resolution" in tags:
        tags["resolution"] = tags["resolution"][::-1]
    if swap and "scale" in tags:
        tags["scale"] = {{"X": "Y", "Y": "X"}.get(axis, axis): step for axis, step in tags["scale"].items()}
    chunks = (*raster.chunks[:-2], *raster.chunks[-2:][:: -1 if swap else 1])
    return raster._replace(shape=(*leading, *lengths, count), read=read, tags=tags, chunks=chunks)


def stack_pages(pages: list[Raster]) -> Raster:
    """Stack rasters of one shape on a leading axis, "I"."""

    def read(box: Box, channels: list[int]) -> Samples:
        samples, masks = zip(*(page.read(box[1:], channels) for page in pages[box[0]]), strict=True)
        if all(mask is None for mask in masks):
            return np.stack(samples), None
        full = np.ones(samples[0].shape[:-1], bool)
        return np.stack(samples), np.stack([full if mask is None else mask for mask in masks])

    first = pages[0]
    return first._replace(axes="I" + first.axes, shape=(len(pages), *first.shape), chunks=(1, *first.chunks), read=read)


def stack_bands(parts: list[Raster]) -> Raster:
    """Join the channels of rasters on one grid."""
    bands = [(part, band) for part in parts for band in range(part.shape[-1])]
    dtype = np.result_type(*(part.dtype for part in parts))
    by_value = all("nodata" in part.tags for part in parts)

    def read(box: Box, channels: list[int]) -> Samples:
        planes, masks = zip(*(bands[index][0].read(box, [bands[index][1]]) for index in channels), strict=True)
        samples = np.concatenate(planes, axis=-1, dtype=dtype)
        if all(mask is None for mask in masks):
            return samples, None
        present = [np.ones(samples.shape[:-1], bool) if mask is None else mask for mask in masks]
        return samples, has_data(present, dtype) if by_value else np.logical_and.reduce(present)

    first, in_parts = parts[0], any(part.in_parts for part in parts)
    return first._replace(shape=(*first.shape[:-1], len(bands)), dtype=dtype, read=read, in_parts=in_parts)


def has_data(present: Iterable[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Join the bands' masks, which are False where a band has its no-data value.

    One such band leaves a pixel out, as NaN does. Only 8-bit colour has no value to spare: there it takes all bands.
    """
    return reduce(np.logical_or if dtype == np.uint8 else np.logical_and, present)


def without_nodata(samples: np.ndarray, nodata: str | None) -> np.ndarray | None:
    """Return False for each pixel that a declared no-data value leaves out."""
    try:
        value = float((nodata or "").replace(",", "."))
    except ValueError:
        return None
    if samples.size <= _BLOCK_SAMPLES or not isinstance(samples, np.ndarray):  # a DataArray may hold a CuPy array
        return has_data(np.moveaxis(~_is_nodata(samples, value), -1, 0), samples.dtype)
    valid = np.empty(samples.shape[:-1], bool)

    def mark(rows: tuple[Any, ...]) -> None:
        missing = _is_nodata(samples[rows], value)
        valid[rows] = has_data(np.moveaxis(~missing, -1, 0), samples.dtype) if missing.any() else True

    axis = next((axis for axis in range(valid.ndim) if math.prod(samples.shape[axis + 1 :]) <= _BLOCK_SAMPLES), 0)
    step = max(_BLOCK_SAMPLES // math.prod(samples.shape[axis + 1 :]), 1)
    starts = range(0, samples.shape[axis], step)
    map_on_threads(
        mark, [(*plane, slice(row, row + step)) for plane in np.ndindex(valid.shape[:axis]) for row in starts]
    )
    return valid


def _is_nodata(samples: np.ndarray, value: float) -> np.ndarray:
    if np.isnan(value):
        return np.isnan(samples)
    if samples.dtype.kind == "f" and np.isfinite(value):
        # GDAL allows for a few roundings, and for the largest float being printed too short.
        slack = abs(value) * (1e-5 if abs(value) > 1e38 else 4 * 2.0**-23)
        with np.errstate(over="ignore"):
            return (samples >= value - slack) & (samples <= value + slack)
    # Beside a float, every sample would be converted. That is needed only where the value may have been rounded.
    return samples == (int(value) if abs(value) < 2**53 and value.is_integer() else value)
