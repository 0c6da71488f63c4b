"""Read TIFF through tifffile: find the pages, their axes and their tags."""

from __future__ import annotations

import logging
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np

from gpuseg.backend.threads import threads_at_hand

from .assemble import assemble, stack_pages
from .errors import captured_logs, check_memory, check_page
from .image import Image
from .photometric import PALETTE, to_viewed

# Pixel scale, tie points, transformation, the three tags of geographic keys, and RPC coefficients.
_GEOTIFF = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_QUIET = (5, 8, 32773, 32946, 50000)  # LZW, Deflate, PackBits, Deflate again and Zstandard
_THREAD_BYTES = 1 << 21  # fewer do not repay starting a thread
_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "um": 1e-6, "nm": 1e-9, "Å": 1e-10, "pm": 1e-12}


def read_tiff(file: BinaryIO, page: int | None) -> Image:
    """Read one page of an open TIFF file, or all of them."""
    import tifffile

    with captured_logs() as logs, tifffile.TiffFile(file) as tiff:
        parts, mask_page = find_parts(tiff, page, logs)
        n_bytes = sum(part.nbytes * (3 if part.keyframe.photometric == PALETTE else 1) for part in parts)
        check_memory(n_bytes * min(len(parts), 2))  # stacking makes a copy
        images = [_read_part(tiff, part, mask_page) for part in parts]
        _check_whole([], 0, logs)
    return stack_pages(images)


def find_parts(tiff: Any, page: int | None, logs: list[logging.LogRecord]) -> tuple[list[Any], Any]:
    """Return the pages, or series of like pages, that make the picture; and the page of its mask, if any."""
    stored: list[Any] = [each for each in tiff.pages if each.shape]
    pages = [each for each in stored if not each.keyframe.is_mask]
    masks = [each for each in stored if each.keyframe.is_mask and not each.keyframe.is_reduced]
    pages = [each for each in pages if not each.keyframe.is_reduced] or pages[:1]
    _check_whole(stored, tiff.filehandle.size, logs)
    check_page(page or 0, len(pages))
    parts = (_stated_series(tiff, pages) or pages) if page is None else [pages[page]]
    return parts, masks[0] if len(masks) == len(pages) == 1 else None


def _check_whole(pages: list[Any], file_size: int, logs: list[logging.LogRecord]) -> None:
    """Raise for damage that tifffile reads past, dropping pages or filling in zeros."""
    for record in logs:
        message = record.getMessage()
        # The standard tells readers to skip a tag of unknown type.
        if (record.levelno >= logging.ERROR and "invalid data type" not in message) or "zeroed" in message:
            raise ValueError(f"the file is cut off or damaged ({message})")
    for page in pages:
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0) > file_size:
            check_memory(page.nbytes)
            raise ValueError("the file is cut off (its pixels run past its end)")


def _stated_series(tiff: Any, pages: list[Any]) -> list[Any]:
    """The arrays that the file's metadata make of its pages; none if it has none, or they leave pages out."""
    series = [
        each
        for each in tiff.series
        if each.kind not in ("generic", "uniform")
        and not each.keyframe.is_reduced
        and (each.kind in ("ome", "shaped") or each.name not in ("Thumbnail", "Label", "Macro"))
    ]
    is_slide = any(each.is_pyramidal for each in series) or tiff.is_svs
    complete = is_slide or sum(each.size for each in series) >= sum(page.size for page in pages)
    return series if complete else []


def codec_threads(n_bytes: int) -> int:
    """Return how many threads should compress or expand this many bytes of pixels."""
    return min(threads_at_hand(), n_bytes // _THREAD_BYTES + 1)


def _read_part(tiff: Any, part: Any, mask_page: Any) -> Image:
    """Read a page, or a series of like pages."""
    page = part.keyframe
    # What other threads log is not captured, and picture codecs and series of pages log their damage.
    threads = codec_threads(part.nbytes) if part.size == page.size and page.compression in _QUIET else 1
    samples, axes = channels_last(part.asarray(maxworkers=threads).reshape(part.shape), part.axes, page)
    has_mask = mask_page is not None and mask_page.shape == samples.shape[:-1]
    return viewed_image(tiff, page, samples, axes, mask_page.asarray(maxworkers=1) != 0 if has_mask else None)


def viewed_image(tiff: Any, page: Any, samples: np.ndarray, axes: str, valid: np.ndarray | None) -> Image:
    """Make an image of channels-last samples, and of the same part of the file's mask."""
    mask = has_data(samples, page.tags.valueof("GDAL_NODATA"))
    if valid is not None:
        mask = valid if mask is None else mask & valid
    samples, visible = to_viewed(samples, page)
    if visible is not None:
        mask = visible if mask is None else mask & visible
    tags = _tags(page) | {"axes": axes}
    orientation = page.tags.valueof("Orientation", 1)
    return assemble(samples, tags, mask=mask, orientation=orientation, spacing=_spacing(tiff, tags))


def channels_last(samples: np.ndarray, axes: str, page: Any) -> tuple[np.ndarray, str]:
    """Gather the channel pages (C) and each pixel's samples (S) on one last axis."""
    if "Y" not in axes or "X" not in axes:  # an array's own shape, stored with no names for its axes
        axes = "Q" * (samples.ndim - len(page.axes)) + page.axes
        samples = samples.reshape(*samples.shape[: len(axes) - len(page.axes)], *page.shape)
    axes = axes.replace("XQ", "XS") if axes.endswith("XQ") else axes  # an array saved with a last axis of 1
    leading = [index for index, letter in enumerate(axes) if letter not in "YXCS"]
    spatial = [*leading, axes.index("Y"), axes.index("X")]
    channels = [axes.index(letter) for letter in "CS" if letter in axes]
    samples = samples.transpose(spatial + channels).reshape(*(samples.shape[index] for index in spatial), -1)
    letters = "".join(axes[index] for index in spatial).replace("Q", "I")
    return samples, letters + ("C" if "C" in axes else "S")


def has_data(samples: np.ndarray, nodata: str | None) -> np.ndarray | None:
    """False where every band holds the no-data value; in one band alone, it may be a real colour."""
    try:
        value = float((nodata or "").replace(",", "."))
    except ValueError:
        return None
    with np.errstate(over="ignore"):
        return np.asarray((~np.isnan(samples) if np.isnan(value) else samples != value).any(axis=-1))


def _tags(page: Any) -> dict[str, Any]:
    tags: dict[str, Any] = {}
    x, y = page.tags.valueof("XResolution"), page.tags.valueof("YResolution")
    if isinstance(x, tuple) and isinstance(y, tuple) and all(x + y):
        tags |= {"resolution": (x[0] / x[1], y[0] / y[1]), "resolution_unit": int(page.resolutionunit)}
    if (nodata := page.tags.valueof("GDAL_NODATA")) is not None:
        tags["nodata"] = nodata
    geotiff = [(tag.code, int(tag.dtype), tag.count, tag.value) for tag in page.tags if tag.code in _GEOTIFF]
    return tags | {"geotiff": geotiff} if geotiff else tags


def _spacing(tiff: Any, tags: dict[str, Any]) -> tuple[float, ...] | None:
    """The sample spacing that OME, ImageJ or our own metadata state. Dots per inch are for printers."""
    axes = tags["axes"][:-1]
    steps: dict[str, float] = {}
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        stated = {} if pixels is None else pixels.attrib
        for axis in "ZYX":
            unit = _METRES.get(stated.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            steps[axis] = float(stated.get(f"PhysicalSize{axis}", 0)) * (unit / _METRES["µm"])
    elif tiff.is_imagej and {"spacing", "unit"} & tiff.imagej_metadata.keys():
        x, y = tags.get("resolution", (1, 1))
        steps = {"Z": abs(float(tiff.imagej_metadata.get("spacing", 1))), "Y": 1 / y, "X": 1 / x}
    elif tiff.is_shaped and tiff.shaped_metadata:
        steps = tiff.shaped_metadata[0].get("gpuseg_spacing", {})
    return tuple(steps[axis] for axis in axes) if all(steps.get(axis, 0) > 0 for axis in axes) else None
