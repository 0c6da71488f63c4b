"""Read TIFF through tifffile: find its series or pages, and see that they are whole."""

import logging
import math
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpuseg.backend.threads import threads_at_hand
from gpuseg.boxes import Box

from . import gdal
from .choice import Choice
from .errors import as_damage, captured_logs, check_index, check_memory, damaged
from .limits import check_declared
from .photometric import is_plain, to_viewed
from .raster import Raster, Samples, both, is_placed, named, pick, upright, without_nodata
from .sidecars import sidecars
from .stores import import_zarr
from .tiff_metadata import check_planes, open_with_companion, page_tags, scale_of

_QUIET = (5, 8, 32773, 32946, 50000)  # LZW, Deflate, PackBits, Deflate again and Zstandard
_BESIDE_SLIDES = ("thumbnail", "label image", "macro image")  # as tifffile and Bio-Formats name them in OME
_LERC = 34887
_THREAD_BYTES = 1 << 21  # fewer do not repay starting a thread


def open_tiff(path: Path, file: BinaryIO, choice: Choice, stack: ExitStack) -> list[Raster]:
    """Return the series that a file's metadata make of its pages, or else the pages."""
    import tifffile

    with captured_logs() as logs:
        with as_damage():
            tiff = open_with_companion(path, file, stack)[0]
        stored: list[Any] = [each for each in tiff.pages if each.shape]
        _check_pages(stored, tiff.filehandle.size, logs)
        check_planes(tiff)
        pages = [each for each in stored if not each.keyframe.is_mask]
        pages = [each for each in pages if not each.keyframe.is_reduced] or pages[:1]
        parts = _stated_series(tiff, pages) or pages
        _check_logs(logs)
    if (compression := pages[0].keyframe.compression) not in tifffile.TIFF.DECOMPRESSORS:
        raise ValueError(f"its compression, {compression!r}, is not supported; save it with Deflate")
    tiff.filehandle.set_lock(True)
    first, level = pages[0].keyframe, choice.level or 0
    tags, beside = page_tags(first), sidecars(path)
    has_mask = any(each.keyframe.is_mask for each in stored)
    if not ("geotiff" in tags or "nodata" in tags or has_mask or first.compression == _LERC or beside):
        return [_raster(tiff, part, n, choice.level_of(n), page_tags(part.keyframe)) for n, part in enumerate(parts)]
    is_scene = len(pages) == 1 and parts[0].shape == first.shape and first.imagedepth == 1
    scene = gdal.Scene(path, file, "GTiff", level if is_scene else 0, stack)
    if level or beside:  # the file's own tags may no longer say where it lies
        tags.pop("geotiff", None)
    if is_scene:
        return [_scene_raster(tiff, parts[0], level, tags | scene.tags, scene)]
    if level and is_placed(scene.tags):
        raise ValueError("the levels of a georeferenced file of several pages are not supported; use level=0")
    return [_raster(tiff, part, n, choice.level_of(n), tags | scene.tags) for n, part in enumerate(parts)]


def _scene_raster(tiff: Any, part: Any, level: int, tags: dict[str, Any], scene: gdal.Scene) -> Raster:
    """Return a page that GDAL has a say in."""
    page = part.keyframe
    if not is_plain(page):
        return _raster(tiff, part, 0, level, tags, scene)
    raster = scene.raster()
    raster = raster._replace(tags=tags | scale_of(tiff, part, 0, raster.shape[:2]))
    raster = upright(raster, page.tags.valueof("Orientation", 1))
    if level or not scene.is_as_stored or page.compression not in (1, *_QUIET) or not all(page.databytecounts):
        return raster
    stored, everything = _raster(tiff, part, 0, 0, tags, scene), tuple(slice(0, length) for length in raster.shape[:2])

    def read(box: Box, channels: list[int]) -> Samples:
        """tifffile gives the same samples, without two copies through GDAL's cache."""
        is_whole = box == everything and len(channels) == raster.shape[-1]
        return (stored if is_whole else raster).read(box, channels)

    return raster._replace(read=read)


def _check_logs(logs: list[logging.LogRecord]) -> None:
    """Raise for damage that tifffile reads past, dropping pages or filling in zeros."""
    for record in logs:
        message = record.getMessage()
        # The standard tells readers to skip a tag of unknown type.
        if (record.levelno >= logging.ERROR and "invalid data type" not in message) or "zeroed" in message:
            raise damaged(message)


def _check_pages(pages: list[Any], file_size: int, logs: list[logging.LogRecord]) -> None:
    for page in pages:
        layout = page.keyframe
        check_declared(pixels=layout.imagedepth * layout.imagelength * layout.imagewidth)
        with as_damage():
            needed, listed = math.prod(layout.chunked), min(len(page.dataoffsets), len(page.databytecounts))
        check_declared(tiles=needed)
        if layout.compression != 1 and layout.dtype:
            check_memory(math.prod(layout.chunks) * layout.dtype.itemsize)  # even tiles need one of them whole
        if listed < needed and not layout.is_contiguous:
            raise damaged(f"a page lists {listed:,} of its {needed:,} strips or tiles")
        end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)
        if max(end, page.dataoffsets[0] + layout.nbytes if layout.is_final else 0) > file_size:
            raise damaged("its pixels run past its end")
    _check_logs(logs)
    if not pages:
        raise damaged("it has no pages")


def _stated_series(tiff: Any, pages: list[Any]) -> list[Any]:
    """The arrays that the file's metadata make of its pages; none if it has none, or they leave pages out."""
    series = [
        each
        for each in tiff.series
        if each.kind not in ("generic", "uniform")
        and not each.keyframe.is_reduced
        and (each.kind in ("ome", "shaped") or each.name not in ("Thumbnail", "Label", "Macro"))
    ]
    for each in series:
        if each.kind == "ome" and (missing := sum(page is None for page in each)):
            raise damaged(f"{missing:,} of its {len(each):,} planes are missing")
        if each.dataoffset is not None and each.dataoffset + each.nbytes > each.parent.filehandle.size:
            raise damaged("its pixels run past its end")
    is_slide = any(each.is_pyramidal for each in series) or tiff.is_svs
    while is_slide and len(series) > 1 and series[-1].name.lower() in _BESIDE_SLIDES:
        series.pop()
    complete = is_slide or sum(each.size for each in series) >= sum(page.size for page in pages)
    return series if complete else []


def codec_threads(n_bytes: int) -> int:
    """Return how many threads should compress or expand this many bytes of pixels."""
    return min(threads_at_hand(), n_bytes // _THREAD_BYTES + 1)


def _raster(
    tiff: Any, part: Any, index: int, level: int, tags: dict[str, Any], scene: gdal.Scene | None = None
) -> Raster:
    """Return a page or a series as a viewer shows it. A ``scene`` has its mask."""
    finest = part
    if level:
        levels = _levels(tiff, part)
        part = levels[check_index("level", level, len(levels))]
    page, stored = part.keyframe, _Stored(part)
    if page.dtype is None or page.dtype.kind not in "biuf":
        raise ValueError("its samples are not real numbers of a known size; of complex ones, save the amplitude")
    sides = {"Z": page.tiledepth, "Y": page.tilelength or page.rowsperstrip, "X": page.tilewidth or page.imagewidth}
    sides["Y"] = 1 if page.is_final else sides["Y"]  # it is mapped, whatever its strips
    raw = named(stored.axes, stored.shape, part.dtype, stored.get, [sides.get(axis, 1) for axis in stored.axes])
    tags = tags | scale_of(tiff, finest, index, raw.shape[-3:-1])
    viewed = to_viewed(np.zeros((1, raw.shape[-1]), raw.dtype), page)[0]
    is_direct = viewed.shape[-1] == raw.shape[-1] and (page.samplesperpixel == 1 or page.photometric < 3)

    def read(box: Box, channels: list[int]) -> Samples:
        samples = raw.read(box, channels if is_direct else list(range(raw.shape[-1])))[0]
        valid = both(without_nodata(samples, tags.get("nodata")), scene.read_mask(box) if scene else None)
        samples, visible = to_viewed(samples, page)
        return samples if is_direct else pick(samples, channels), both(valid, visible)

    raster = raw._replace(shape=(*raw.shape[:-1], viewed.shape[-1]), dtype=viewed.dtype, read=read, tags=tags)
    return upright(raster, page.tags.valueof("Orientation", 1))


def _levels(tiff: Any, part: Any) -> list[Any]:
    if len(getattr(part, "levels", ())) > 1:
        return part.levels
    holder = [each for each in tiff.series if each.keyframe.offset == part.keyframe.offset and each.size == part.size]
    copies = [each for each in tiff.pages if each.keyframe.is_reduced and not each.keyframe.is_mask]
    return (
        holder[0].levels if holder and holder[0].is_pyramidal else [part, *copies * (part.size == part.keyframe.size)]
    )


class _Stored:
    """The samples of a page or a series, each part of which is read in the cheapest way."""

    def __init__(self, part: Any) -> None:
        self._part, self._page, self._chunks, self._lock = part, part.keyframe, None, threading.Lock()
        axes, self.shape = part.axes, part.shape
        if "Y" not in axes or "X" not in axes:  # an array's own shape, stored with no names for its axes
            leading = max(len(self.shape) - len(self._page.shape), 0)
            axes, self.shape = "Q" * leading + self._page.axes, (*self.shape[:leading], *self._page.shape)
        axes = axes[:-1] + "S" if axes.endswith("XQ") else axes  # an array saved with a last axis of 1
        self.axes = axes.replace("Q", "I")

    def get(self, key: tuple[Any, ...]) -> np.ndarray:
        part, page = self._part, self._page
        is_series = hasattr(part, "levels")
        whole = [side == slice(0, length) for side, length in zip(key, self.shape, strict=True)]
        offset = part.dataoffset if is_series else part.dataoffsets[0] if page.is_final else None
        in_parts = not all(side for side, axis in zip(whole, self.axes, strict=True) if axis in "YX")
        if in_parts and offset is None:
            with self._lock:
                if self._chunks is None:
                    self._chunks = import_zarr().open(part.aszarr(level=0) if is_series else part.aszarr(), mode="r")
        with as_damage(), captured_logs() as logs:
            if offset is not None and not all(whole):  # mapped, as the samples may all be in one strip
                dtype = part.dtype.newbyteorder(page.parent.byteorder)
                samples = np.array(np.memmap(page.parent.filehandle.path, dtype, "r", offset, self.shape)[key])
            elif in_parts:
                samples = self._from_chunks(key)
            elif all(whole) or not is_series:
                samples = part.asarray(maxworkers=self._threads(part)).reshape(self.shape)[key]
            else:
                samples = self._from_pages(key)
        _check_logs(logs)
        return samples

    def _threads(self, part: Any) -> int:
        # What other threads log is not captured, and picture codecs and series of pages log their damage.
        return codec_threads(part.nbytes) if part.size == self._page.size and self._page.compression in _QUIET else 1

    def _from_chunks(self, key: tuple[Any, ...]) -> np.ndarray:
        chunks: Any = self._chunks
        if chunks.shape != self.shape:  # they differ only in axes of length 1
            return chunks[...].reshape(self.shape)[key]
        return chunks.oindex[key]

    def _from_pages(self, key: tuple[Any, ...]) -> np.ndarray:
        leading = next(count for count in range(len(key)) if math.prod(self.shape[count:]) == self._page.size)
        numbers = np.arange(len(self._part)).reshape(self.shape[:leading])[key[:leading]]
        samples = np.empty((*numbers.shape, *self.shape[leading:]), self._part.dtype)
        for place, number in np.ndenumerate(numbers):
            with self._lock, ExitStack() as stack:
                page = self._part[int(number)]
                if (file := page.parent.filehandle).closed:  # another file of an OME set
                    file.open()
                    stack.callback(file.close)
                samples[place] = page.asarray(maxworkers=self._threads(page)).reshape(self.shape[leading:])
        return samples[..., *key[leading:]]
