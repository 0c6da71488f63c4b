"""Read PNG, GIF, WebP, AVIF and HEIC. Each is decoded whole, once its header has shown that it fits in memory."""

from __future__ import annotations

import struct
from typing import Any, BinaryIO

import numpy as np

from .errors import as_damage, check_memory, import_extra
from .limits import check_declared
from .oiio import header_of
from .pil import header_tags
from .raster import Raster, decoded, upright

#: The formats that go to GDAL only if a sidecar says where they lie, or what is missing.
GDAL_DRIVERS = ("JPEG", "PNG", "GIF", "BMP", "WEBP")


def open_png(file: BinaryIO) -> list[Raster]:
    import imagecodecs

    data = file.read()
    with as_damage():
        width, height, bits, kind = struct.unpack_from(">IIBB", data, 16)
        animation = data.find(b"\0\0\0\x08acTL", 0, data.find(b"IDAT"))
        count = 1 if animation < 0 else int.from_bytes(data[animation + 8 : animation + 12])
    _check_size(count, (width, height), {0: 1, 2: 3, 3: 3, 4: 2}.get(kind, 4) * max(bits // 8, 1))
    with as_damage():
        samples = imagecodecs.png_decode(data)[None] if animation < 0 else imagecodecs.apng_decode(data)
    is_one = samples.shape[:2] == (height, width) and samples.size <= 4 * height * width and count == 1
    return _frames(samples.reshape(1 if is_one else len(samples), height, width, -1), *header_of(file))


def open_gif(file: BinaryIO) -> list[Raster]:
    import imagecodecs
    from PIL.GifImagePlugin import GifImageFile

    data = file.read()
    _header(GifImageFile, file)
    with as_damage():
        frames = imagecodecs.gif_decode(data)
    return _frames(frames.reshape(-1, *frames.shape[-3:]), {}, 1)


def open_webp(file: BinaryIO) -> list[Raster]:
    import imagecodecs
    from PIL.ImageSequence import Iterator
    from PIL.WebPImagePlugin import WebPImageFile

    data, header = file.read(), _header(WebPImageFile, file)
    with as_damage():
        frames = list(map(np.array, Iterator(header))) if header.is_animated else [imagecodecs.webp_decode(data)]
    return _frames(frames, *header_tags(header))


def open_avif(file: BinaryIO) -> list[Raster]:
    import imagecodecs
    from PIL.AvifImagePlugin import AvifImageFile

    data, header = file.read(), _header(AvifImageFile, file)
    with as_damage():
        samples = imagecodecs.avif_decode(data)  # Pillow would cut 10 and 12 bits to 8
    return _frames(samples.reshape(header.n_frames, header.height, header.width, -1), *header_tags(header))


def open_heic(file: BinaryIO) -> list[Raster]:
    """Read the primary image, which libheif turns upright. The others are depth maps, gain maps and thumbnails."""
    pillow_heif = import_extra("pillow_heif", "it is a HEIC photograph", "heic")
    with as_damage():
        photo = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    _check_size(1, photo.size, 8)
    with as_damage():
        return _frames([np.atleast_3d(np.array(photo))[:, : photo.size[0]]], {}, 1)


def _header(kind: Any, file: BinaryIO) -> Any:
    """Open a file with one of Pillow's classes. Its `open` has a limit on size, which a large picture passes."""
    file.seek(0)
    with as_damage():
        header = kind(file)
        count = header.n_frames
    _check_size(count, header.size, 4)
    return header


def _check_size(count: int, size: tuple[int, int], bytes_per_pixel: int) -> None:
    width, height = size
    check_declared(planes=count, pixels=width * height)
    check_memory(count * width * height * bytes_per_pixel)


def _frames(frames: Any, tags: dict[str, Any], orientation: int) -> list[Raster]:
    return [upright(decoded(frame, tags, has_alpha=frame.shape[-1] in (2, 4)), orientation) for frame in frames]
