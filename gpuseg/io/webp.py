"""Read WebP. Animations are composed here: OpenImageIO ignores where a frame lies and how it is cleared."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from .assemble import stack_frames
from .errors import check_memory, check_page
from .image import Image
from .oiio import read_oiio

_CLEAR_AFTER, _NO_BLENDING = 1, 2


def read_webp(file: BinaryIO, page: int | None) -> Image:
    """Read one frame of an open WebP file, or all of them."""
    data = file.read()
    if len(data) < 8 + int.from_bytes(data[4:8], "little"):
        raise ValueError("the file is cut off (the WebP is shorter than its header says)")
    chunks = list(_frame_chunks(data))
    if not chunks:
        return read_oiio(file, page)
    import imagecodecs

    check_page(page or 0, len(chunks))
    chunks = chunks if page is None else chunks[: page + 1]
    width, height = (int.from_bytes(data[start : start + 3], "little") + 1 for start in (24, 27))
    check_memory(len(chunks) * height * width * 4)
    frames = np.empty((len(chunks), height, width, 4), np.uint8)
    canvas = np.zeros_like(frames[0])
    for index, chunk in enumerate(chunks):
        left, top = (2 * int.from_bytes(chunk[start : start + 3], "little") for start in (0, 3))
        patch = imagecodecs.webp_decode(_as_still(chunk), hasalpha=True)
        window = canvas[top : top + patch.shape[0], left : left + patch.shape[1]]
        window[:] = patch if chunk[15] & _NO_BLENDING else _blend(patch, window)
        frames[index] = canvas
        if chunk[15] & _CLEAR_AFTER:
            window[:] = 0
    return stack_frames(frames, page)


def _frame_chunks(data: bytes) -> Iterator[bytes]:
    start = 12
    while start + 8 <= len(data):
        name, length = struct.unpack_from("<4sI", data, start)
        if name == b"ANMF":
            yield data[start + 8 : start + 8 + length]
        start += 8 + length + length % 2


def _as_still(chunk: bytes) -> bytes:
    """A WebP file of one frame's own pixels: a header with its size and the alpha flag, then its data."""
    body = b"WEBP" + struct.pack("<4sII", b"VP8X", 10, 0x10) + chunk[6:12] + chunk[16:]
    return b"RIFF" + struct.pack("<I", len(body)) + body


def _blend(over: np.ndarray, under: np.ndarray) -> np.ndarray:
    """Lay one RGBA picture over another."""
    over_weight = over[..., 3:].astype(np.float32)
    under_weight = under[..., 3:] * (1 - over_weight / 255)
    alpha = over_weight + under_weight
    colour = (over[..., :3] * over_weight + under[..., :3] * under_weight) / np.maximum(alpha, 1)
    return np.dstack([colour, alpha]).round()
