"""Read JPEG, still PNG and WebP, and every format that has no reader of its own here, through OpenImageIO."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, BinaryIO

from .assemble import assemble, stack_pages
from .errors import check_memory, check_page
from .image import Image

# A resolution's unit, as each format spells it: TIFF's code for it, and the factor that leads there.
_UNITS = {"in": (2, 1), "inch": (2, 1), 2: (2, 1), "cm": (3, 1), 3: (3, 1), "m": (3, 0.01)}

# Flaws of JPEG files from common cameras and editors, which cost no pixel.
_HARMLESS = re.compile("extraneous bytes before marker|Invalid SOS parameters|unknown JFIF revision")


@cache
def _library() -> Any:
    import OpenImageIO

    # Callers run files side by side, and a forked child would wait forever on a pool's missing threads.
    OpenImageIO.attribute("threads", 1)
    OpenImageIO.attribute("exr_threads", -1)
    return OpenImageIO


def read_oiio(file: BinaryIO, page: int | None) -> Image:
    """Read one frame of an open file, or all of them."""
    oiio = _library()
    config = oiio.ImageSpec()
    config["oiio:UnassociatedAlpha"] = 1
    # OpenImageIO takes only UTF-8 names.
    reader = oiio.ImageInput.open(file.name if file.name.isprintable() else f"/dev/fd/{file.fileno()}", config)
    if reader is None:
        raise ValueError(f"it is damaged, or not an image in a known format ({oiio.geterror()})")
    try:
        if reader.format_name() == "null":  # a made-up picture, which any name that ends in .null gives
            raise ValueError("it is not an image in a known format")
        frames: list[Image] = []
        index = 0
        while (page is None or index <= page) and (index == 0 or reader.seek_subimage(index, 0)):
            if page in (None, index):
                spec = reader.spec()
                check_memory(spec.image_bytes() * (len(frames) + 1))
                samples = reader.read_image(index, 0, 0, spec.nchannels, spec.format)
                _check_decoded(reader, file, failed=samples is None)
                frames.append(_to_image(samples, spec))
            index += 1
        _check_decoded(reader, file, failed=False)
        check_page(page or 0, index)
        return stack_pages(frames)
    finally:
        reader.geterror()  # a message left unread is printed
        reader.close()


def _check_decoded(reader: Any, file: BinaryIO, failed: bool) -> None:
    """Raise the reader's complaint: a cut-off JPEG gives pixels as well as one."""
    message = reader.geterror()
    if not failed and _HARMLESS.search(message):
        # libjpeg reports only its first complaint, so see that the last scan has its end marker.
        file.seek(0)
        data = file.read()
        message = "" if data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda") else "Premature end of JPEG file"
    if failed or message:
        raise ValueError(f"the file is cut off or damaged ({message})")


def _to_image(samples: Any, spec: Any) -> Image:
    tags: dict[str, Any] = {"axes": "ZYXS"[-samples.ndim :]}
    unit = _UNITS.get(spec.getattribute("ResolutionUnit"))
    x, y = spec.get_float_attribute("XResolution"), spec.get_float_attribute("YResolution")
    if unit and x > 0 and y > 0:
        tags |= {"resolution": (x * unit[1], y * unit[1]), "resolution_unit": unit[0]}
    names = spec.channelnames
    alpha = names.index("A") if "A" in names and len(names) > 1 else None
    return assemble(samples, tags, alpha=alpha, orientation=spec.get_int_attribute("Orientation", 1))
