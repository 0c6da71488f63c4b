"""Read JPEG, and every format that has no reader of its own here, through OpenImageIO."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

import numpy as np

from . import jpeg
from .errors import check_memory, damaged
from .limits import check_declared
from .raster import Raster, decoded, upright

# A resolution's unit, as each format spells it: TIFF's code for it, and the factor that leads there.
_UNITS = {"in": (2, 1), "inch": (2, 1), 2: (2, 1), "cm": (3, 1), 3: (3, 1), "m": (3, 0.01)}


@cache
def _library() -> Any:
    import OpenImageIO

    # Callers run files side by side, and a forked child would wait forever on a pool's missing threads.
    OpenImageIO.attribute("threads", 1)
    OpenImageIO.attribute("exr_threads", -1)
    return OpenImageIO


def unicode_name(file: BinaryIO) -> str:
    """Return a name for an open file that a library which takes only UTF-8 can use."""
    return f"/dev/fd/{file.fileno()}" if re.search("[\ud800-\udfff]", file.name) else file.name


@contextmanager
def _opened(file: Any, other_kind: Callable[[], str | None] = lambda: None) -> Iterator[Any]:
    oiio = _library()
    config = oiio.ImageSpec()
    config["oiio:UnassociatedAlpha"] = 1
    reader = oiio.ImageInput.open(unicode_name(file), config)
    if reader is None or reader.format_name() == "null":  # a made-up picture, which any name that ends in .null gives
        cause = oiio.geterror()
        file.seek(0)
        if file.read(2) in (b"\xff\xd8", b"BM"):
            raise damaged(cause)
        raise ValueError(f"it is {other_kind() or f'not an image in a format that gpuseg reads ({cause})'}")
    try:
        yield reader
    finally:
        reader.geterror()  # a message left unread is printed
        reader.close()


def open_oiio(file: BinaryIO, other_kind: Callable[[], str | None]) -> list[Raster]:
    """Decode each frame of an open file. ``other_kind`` says what it is, if it is in none of the library's formats."""
    frames: list[Raster] = []
    with _opened(file, other_kind) as reader:
        while not frames or reader.seek_subimage(len(frames), 0):
            spec = reader.spec()
            check_declared(pixels=spec.image_pixels(), channels=spec.nchannels)
            check_memory(spec.image_bytes() * (len(frames) + 1))
            samples = reader.read_image(len(frames), 0, 0, spec.nchannels, spec.format)
            complaint = reader.geterror()  # a cut-off JPEG gives pixels as well as one
            if samples is not None and reader.format_name() == "jpeg":
                complaint = jpeg.real_complaint(file, complaint, _complaint_about)
            if samples is None or complaint:
                raise damaged(complaint)
            names = list(spec.channelnames)
            has_alpha = "A" in names and len(names) > 1
            if has_alpha and names[-1] != "A":
                samples = samples[..., np.argsort([name == "A" for name in names], stable=True)]
            tags, orientation = _tags(spec)
            frames.append(upright(decoded(samples, tags, has_alpha), orientation))
        if complaint := reader.geterror():
            raise damaged(complaint)
    return frames


def _complaint_about(data: bytes) -> str:
    with tempfile.NamedTemporaryFile(suffix=".jpg") as copy:  # from Python, the library reads only files
        copy.write(data)
        copy.flush()
        with _opened(copy) as reader:
            reader.read_image(reader.spec().format)
            return reader.geterror()


def header_of(file: BinaryIO) -> tuple[dict[str, Any], int]:
    """Return a file's tags and its orientation."""
    with _opened(file) as reader:
        return _tags(reader.spec())


def _tags(spec: Any) -> tuple[dict[str, Any], int]:
    tags: dict[str, Any] = {}
    unit = _UNITS.get(spec.getattribute("ResolutionUnit"))
    x, y = spec.get_float_attribute("XResolution"), spec.get_float_attribute("YResolution")
    if unit and x > 0 and y > 0:
        tags = {"resolution": (x * unit[1], y * unit[1]), "resolution_unit": unit[0]}
    return tags, spec.get_int_attribute("Orientation", 1)
