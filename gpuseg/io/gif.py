"""Read GIF through imagecodecs: OpenImageIO leaves holes in frames that store only what changed."""

from __future__ import annotations

import struct
from typing import BinaryIO

from .assemble import stack_frames
from .errors import check_memory, check_page
from .image import Image

_FRAME, _TRAILER = b",;"


def read_gif(file: BinaryIO, page: int | None) -> Image:
    """Read one frame of an open GIF file, or all of them."""
    import imagecodecs

    data = file.read()
    try:
        n_frames = _count_frames(data)
    except IndexError:
        raise ValueError("the file is cut off (the GIF has no end)") from None
    check_page(page or 0, n_frames)
    width, height = struct.unpack_from("<HH", data, 6)
    check_memory(n_frames * width * height * 4)
    frames = imagecodecs.gif_decode(data)
    return stack_frames(frames.reshape(-1, *frames.shape[-3:]), page)


def _count_frames(data: bytes) -> int:
    position, n_frames = 13 + _palette_bytes(data[10]), 0
    while data[position] != _TRAILER:
        if data[position] == _FRAME:
            n_frames += 1
            position += 11 + _palette_bytes(data[position + 9])
        else:  # an extension
            position += 2
        while data[position]:  # blocks that each start with their length
            position += data[position] + 1
        position += 1
    return n_frames


def _palette_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0
