"""Tell the flaws that cameras and editors leave in a JPEG file, which cost no pixel, from damage.

libjpeg reports only its first complaint, and none about bytes that it does not need. So it is given altered copies.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

from .errors import damaged

_SPARE = "extraneous bytes before marker"
_FLAWS = re.compile(f"{_SPARE}|Invalid SOS parameters|unknown JFIF revision|Premature end of JPEG")
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")  # restart markers belong to a scan
_JFIF, _SCAN, _PROGRESSIVE, _END = 0xE0, 0xDA, (0xC2, 0xCA), b"\xff\xd9"
_SECTOR = bytes(512)
_STRIDE = 128  # a first search for a zeroed sector looks only at bytes this far apart
_BLOCK = 512 * _STRIDE


def real_complaint(file: BinaryIO, complaint: str, decode: Callable[[bytes], str]) -> str:
    """Return what is wrong with a file that decoded with this complaint. ``decode`` gives the one about a copy."""
    file.seek(0)
    sampled = b"".join(block[::_STRIDE] for block in iter(partial(file.read, _BLOCK), b""))
    if not complaint and _SECTOR[::_STRIDE] not in sampled:
        return ""
    file.seek(0)
    data = file.read()
    is_zeroed = _SECTOR in data and _has_zeroed_sector(data)
    if _FLAWS.search(complaint):
        complaint = decode(_mended(data))
        if _SPARE in complaint and not is_zeroed:
            return ""
    # A flat picture can have such zeros too, but then its last bytes are still needed.
    if is_zeroed and not complaint and not decode(_mended(data)[:-2].rstrip(b"\0")[:-16] + _END):
        return "part of it has been zeroed"
    return complaint


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the kind, the start and the end of each header, up to the picture's end marker."""
    end = 2
    while (found := _MARKER.search(data, end)) and found[0] != _END:
        end = found.end() + max(int.from_bytes(data[found.end() : found.end() + 2]), 2)
        if end > len(data):
            raise damaged("it ends inside a header")
        yield found[0][1], found.start(), end


def _has_zeroed_sector(data: bytes) -> bool:
    scan = next((end for kind, _, end in _segments(data) if kind == _SCAN), len(data))
    start = data.find(_SECTOR, scan)
    return start >= 0 and data.find(_END, scan, start) < 0 and data[start:].lstrip(b"\0")[:2] not in (_END, b"")


def _mended(data: bytes) -> bytes:
    """Return a file with nothing between its segments, regular headers, and an end marker."""
    parts, position = [data[:2]], 2
    components = finished = 0  # of a progressive picture, and the coefficients that have their last bit
    for kind, start, position in _segments(data):
        segment = data[start:position]
        if kind in _PROGRESSIVE:
            components = segment[9]
        elif kind == _JFIF and segment.startswith(b"JFIF\0", 4):
            segment = segment[:9] + b"\1" + segment[10:]
        elif kind == _SCAN:
            first, last, bits = segment[-3:]
            finished += 0 if bits & 15 else segment[4] * (last - first + 1)
            end = after.start() if (after := _MARKER.search(data, position)) else len(data)
            segment = (segment if components else segment[:-3] + b"\0\x3f\0") + data[position:end].rstrip(b"\xff")
        parts.append(segment)
    if finished < 64 * components and data.find(_END, position) < 0:
        raise damaged("its last scans are missing")
    return b"".join([*parts, _END])
