"""A mark inside a file that says gpuseg wrote it, and from what.

It is a line of text at the file's end, where one read finds it: a text chunk in a PNG, and in other formats, bytes
after the data, which readers ignore. A program that saves the file anew drops it, or breaks its checksum.
A Zarr store, which is a folder, holds a stamped list of its files. Tables and polygons can have nothing after their
data, so their stamp is alone in a hidden file beside them. Two files cannot be renamed at once, so a new stamp is first
put under a second name, where it counts as soon as the data match it.
"""

import os
import re
import struct
import zlib
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import BinaryIO, NamedTuple

_DIGITS = "[0-9a-f]{1,64}"
_STAMP = re.compile(rf"gpuseg\0({_DIGITS}) (\d+) (\d+)\n(?:.{{8}}IEND.{{4}})?\Z".encode(), re.DOTALL)
_TAIL_BYTES = 160
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_BLOCK_BYTES = 1 << 20
_LIST_NAME, _PENDING = ".gpuseg", ".gpunew"
_STAMPED_BESIDE = (".csv", ".parquet", ".gpkg", ".geojson")


class Stamp(NamedTuple):
    #: What the writer stored.
    digest: str
    #: The number of bytes before the stamp, and their CRC-32.
    length: int
    checksum: int


def add_stamp(file: BinaryIO, digest: str) -> None:
    """Stamp a complete file that is open for reading and writing."""
    _check_digest(digest)
    length = file.seek(-len(_PNG_END) if _is_png(file) else 0, os.SEEK_END)
    _write_stamp(file, Stamp(digest, length, _checksum(file, length)), length)


def stamp_apart(file: BinaryIO, stamped: Path, digest: str) -> None:
    """Write the stamp of a complete file into another, which is empty."""
    _check_digest(digest)
    with stamped.open("rb") as data:
        length = data.seek(0, os.SEEK_END)
        _write_stamp(file, Stamp(digest, length, _checksum(data, length)), 0)


def stamp_holder(path: Path) -> Path:
    """Return the file that has the stamp of a file or a store."""
    if path.is_dir():
        return path / _LIST_NAME
    if not _is_stamped_beside(path):
        return path
    settled, pending = stamps_beside(path)
    with suppress(OSError):
        if pending.is_file():
            with pending.open("rb") as file:
                stamp = _find_stamp(file)
            if stamp and is_unchanged(path, stamp):
                return pending
    return settled


def stamps_beside(path: Path) -> tuple[Path, Path]:
    """Return the hidden files for a table's stamp, and for that of a table which is about to take its place."""
    real = Path(os.path.realpath(path))
    return real.with_name(f".{real.name}{_LIST_NAME}"), real.with_name(f".{real.name}{_PENDING}")


def _is_stamped_beside(path: Path) -> bool:
    return path.suffix.lower() in _STAMPED_BESIDE


def _check_digest(digest: str) -> None:
    if not re.fullmatch(_DIGITS, digest):
        raise ValueError(f"stamp={digest!r} is not allowed; give 1 to 64 lower-case hexadecimal digits")


def replace_digest(path: Path, old: Stamp, digest: str) -> None:
    """Change a stamp's digest in place, to one of the same length, unless the stamp is no longer ``old``."""
    with stamp_holder(path).open("r+b") as file:
        if _find_stamp(file) == old:
            _write_stamp(file, old._replace(digest=digest), 0 if _is_stamped_beside(path) else old.length)


def _is_png(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(4) == b"\x89PNG"


def _write_stamp(file: BinaryIO, stamp: Stamp, place: int) -> None:
    text = f"gpuseg\0{stamp.digest} {stamp.length} {stamp.checksum}\n".encode()
    if _is_png(file):
        text = struct.pack(">I", len(text)) + b"tEXt" + text + struct.pack(">I", zlib.crc32(b"tEXt" + text)) + _PNG_END
    file.seek(place)
    file.write(text)


def stamp_store(store: Path, digest: str) -> None:
    """Stamp a complete folder."""
    with (store / _LIST_NAME).open("x+b") as file:
        file.write(list_store(store))
        add_stamp(file, digest)


def list_store(store: Path) -> bytes:
    """Return a line for each file in a folder, with its name and a hash of its content."""
    lines = []
    for path in sorted(store.rglob("*")):
        if path.is_file() and path.name != _LIST_NAME:
            with path.open("rb") as file:
                lines.append(f"{path.relative_to(store).as_posix()!a} {file_digest(file, 'sha256').hexdigest()}\n")
    return "".join(lines).encode()


def read_stamp(path: str | os.PathLike[str]) -> Stamp | None:
    """Return a file's stamp, or None if it has none or cannot be read."""
    try:
        holder = stamp_holder(Path(path))
        if not (Path(path).exists() and holder.is_file()):  # opening a pipe would wait
            return None
        with holder.open("rb", buffering=0) as file:
            return _find_stamp(file)
    except OSError:
        return None


def _find_stamp(file: BinaryIO) -> Stamp | None:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    found = _STAMP.search(file.read())
    return Stamp(found[1].decode(), int(found[2]), int(found[3])) if found else None


def is_unchanged(path: Path, stamp: Stamp) -> bool:
    """Return whether a file still holds what it did when it was stamped. This reads all of it."""
    if path.is_dir():
        return zlib.crc32(list_store(path)) == stamp.checksum
    if _is_stamped_beside(path) and path.stat().st_size != stamp.length:
        return False
    with path.open("rb") as file:
        return _checksum(file, stamp.length) == stamp.checksum


def _checksum(file: BinaryIO, length: int) -> int:
    file.seek(0)
    checksum = 0
    while block := file.read(min(length - file.tell(), _BLOCK_BYTES)):
        checksum = zlib.crc32(block, checksum)
    return checksum
