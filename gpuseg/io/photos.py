"""Decode and encode photographs. Each is decoded whole, once its header has shown that it fits in memory."""

import struct
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .errors import as_damage, check_memory, import_extra
from .limits import check_declared
from .oiio import header_of
from .pil import header_tags
from .raster import Raster, decoded, upright

#: The formats that go to GDAL only if a sidecar says where they lie, or what is missing.
GDAL_DRIVERS = ("JPEG", "PNG", "GIF", "BMP", "WEBP")
#: What Pillow calls the formats whose headers it reads.
PILLOW_NAMES = {"GIF": "Gif", "WEBP": "WebP", "AVIF": "Avif"}


class _Codec(NamedTuple):
    """A format that holds one picture: its imagecodecs encoder, and what it can hold."""

    encoder: str
    options: dict[str, Any]
    dtypes: tuple[str, ...]
    max_side: int


# Differences from the row above, coded as runs, take under half the time of trying every filter and match.
_PNG_OPTIONS = {"level": 1, "filter": 32, "strategy": 3}
_JPEG = _Codec("jpeg8_encode", {"level": 95, "subsampling": "444"}, ("uint8",), 65_500)
CODECS = {
    ".png": _Codec("png_encode", _PNG_OPTIONS, ("uint8", "uint16"), 1_000_000),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".webp": _Codec("webp_encode", {"lossless": True}, ("uint8",), 16_383),
    ".bmp": _Codec("bmp_encode", {}, ("uint8",), 32_767),
}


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


def open_frames(file: BinaryIO, kind: str) -> list[Raster]:
    """Read GIF, WebP or AVIF. Pillow's `open` would limit their size, and its decoder cut 10 and 12 bits to 8."""
    import imagecodecs
    from PIL.ImageSequence import Iterator

    name = PILLOW_NAMES[kind]
    with as_damage():
        header = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")(file)
        count = header.n_frames
    _check_size(count, header.size, 4)
    with as_damage():
        if kind == "WEBP" and header.is_animated:  # only Pillow lays these frames over each other
            return _frames(map(np.array, Iterator(header)), *header_tags(header))
        file.seek(0)
        samples = getattr(imagecodecs, f"{kind.lower()}_decode")(file.read())
    shape = (count, header.height, header.width, -1) if kind == "AVIF" else (-1, *samples.shape[-3:])
    return _frames(samples.reshape(shape), *header_tags(header))


def open_heic(file: BinaryIO) -> list[Raster]:
    """Read the primary image, which libheif turns upright. The others are depth maps, gain maps and thumbnails."""
    pillow_heif = import_extra("pillow_heif", "it is a HEIC photograph", "heic")
    with as_damage():
        photo = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    _check_size(1, photo.size, 8)
    with as_damage():
        return _frames([np.atleast_3d(np.array(photo))[:, : photo.size[0]]], {}, 1)


def _check_size(count: int, size: tuple[int, int], bytes_per_pixel: int) -> None:
    width, height = size
    check_declared(planes=count, pixels=width * height)
    check_memory(count * width * height * bytes_per_pixel)


def _frames(frames: Any, tags: dict[str, Any], orientation: int) -> list[Raster]:
    return [upright(decoded(frame, tags, has_alpha=frame.shape[-1] in (2, 4)), orientation) for frame in frames]


def encode(suffix: str, array: np.ndarray, has_channels: bool) -> bytes:
    import imagecodecs

    codec = CODECS[suffix]
    if array.shape[2:] != ((3,) if has_channels else ()):
        raise ValueError(f"{suffix} holds one grey or RGB plane, not shape {array.shape}; use TIFF (.tif) or NPY")
    if array.dtype.name not in codec.dtypes:
        raise ValueError(f"{suffix} holds {' or '.join(codec.dtypes)}, not {array.dtype}; use TIFF (.tif) or NPY")
    if max(array.shape) > codec.max_side:
        raise ValueError(f"{suffix} holds {codec.max_side:,} pixels a side, not {array.shape}; use TIFF (.tif) or NPY")
    if suffix == ".webp" and not has_channels:  # WebP has no grey
        array = np.dstack([array] * 3)
    return getattr(imagecodecs, codec.encoder)(np.ascontiguousarray(array), **codec.options)
