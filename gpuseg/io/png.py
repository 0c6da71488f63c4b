"""Read PNG, for which OpenImageIO needs help: it prints errors, and sees one frame of an animation."""

from __future__ import annotations

import struct
import zlib
from typing import BinaryIO

from .assemble import stack_frames
from .errors import check_memory, check_page
from .image import Image
from .oiio import read_oiio


def read_png(file: BinaryIO, page: int | None) -> Image:
    """Read one frame of an open PNG file, or all of them."""
    data = file.read()
    n_frames = _check_chunks(memoryview(data))
    if n_frames <= 1:
        return read_oiio(file, page)
    import imagecodecs

    check_page(page or 0, n_frames)
    width, height, bits = struct.unpack_from(">IIB", data, 16)
    check_memory(n_frames * width * height * 4 * max(bits // 8, 1))
    frames = imagecodecs.apng_decode(data)
    return stack_frames(frames.reshape(len(frames), height, width, -1), page)


def _check_chunks(data: memoryview) -> int:
    """Check that the chunks are whole and the pixels' checksums right, and count the frames."""
    start, n_frames = 8, 0
    while start + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, start)
        end = start + 8 + length
        if name == b"IEND":
            return n_frames
        if end + 4 > len(data):
            break
        critical = name[:1].isupper()
        if critical and zlib.crc32(data[start + 4 : end]) != int.from_bytes(data[end : end + 4]):
            raise ValueError("the file is damaged (a PNG checksum is wrong)")
        n_frames += name == b"fcTL" or (name == b"IDAT" and n_frames == 0)  # the first picture needs no fcTL
        start = end + 4
    raise ValueError("the file is cut off (the PNG has no end)")
