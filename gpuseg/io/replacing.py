"""Put a file or a Zarr store in the place of another, whole or not at all, through links and with its mode."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import printable
from .stamps import stamp_apart, stamp_holder, stamps_beside
from .stores import is_store
from .temporary import publish_file, publish_folder, temporary_beside, temporary_file


def check_folder(path: Path) -> None:
    """Refuse a file to be written whose folder is missing."""
    folder = destination(path).parent
    if not folder.is_dir():
        raise ValueError(f"there is no folder {printable(folder)}")


def check_store(path: Path) -> None:
    if path.exists() and not is_store(path):
        raise ValueError("it exists, and is not a Zarr store; choose another name")


def destination(path: Path) -> Path:
    """Return what a write to `path` makes or replaces: the end of its symbolic links."""
    return Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114


def mode_to_keep(path: Path) -> int | None:
    """Return the permissions of the file or folder to be replaced, if there is one. Refuse anything else."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(mode):
        return stat.S_IMODE(mode)
    if not stat.S_ISREG(mode):
        raise ValueError("it is not a regular file")
    return mode & 0o777  # not set-user-ID and its like, as the owner may change


def set_mode(path: Path, mode: int | None) -> None:
    # A file system with one mode for all files may refuse any chmod.
    if mode is not None and mode != stat.S_IMODE(path.stat().st_mode):
        path.chmod(mode)


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a hidden file beside the destination of `path`, which takes its place and mode if all goes well."""
    path = destination(path)
    mode = mode_to_keep(path)
    with temporary_file(path, 0o666 if mode is None else mode | 0o600) as file:  # a private file is so from the start
        yield file
        file.close()
        set_mode(Path(file.name), mode)
        publish_file(Path(file.name), path)


@contextmanager
def atomic_path(path: Path, stamp: str | None) -> Iterator[Path]:
    """Like :func:`atomic`, for a library that makes its own file, in a format whose stamp goes beside it."""
    (settled, pending), named, path = stamps_beside(path), path, destination(path)
    mode = mode_to_keep(path)
    with temporary_beside(path) as folder:
        folder.mkdir(0o700)  # it also takes the library's journal
        data, mark = folder / f"data{path.suffix}", folder / "stamp"
        yield data
        set_mode(data, mode)
        if stamp is None:
            publish_file(data, path)
            settled.unlink(missing_ok=True)
            return pending.unlink(missing_ok=True)
        with mark.open("x+b") as file:
            stamp_apart(file, data, stamp)
        _settle_stamp(named)  # that of a writer which was killed
        try:
            Path(shutil.copyfile(mark, folder / "pending")).replace(pending)
            publish_file(data, path)
        except BaseException:
            _settle_stamp(named)
            raise
        mark.replace(settled)
        pending.unlink(missing_ok=True)


def _settle_stamp(path: Path) -> None:
    """Let a pending stamp take its place if its table has, and else remove it."""
    settled, pending = stamps_beside(path)
    with suppress(FileNotFoundError):
        pending.replace(settled) if stamp_holder(path) == pending else pending.unlink()


@contextmanager
def atomic_store(path: Path) -> Iterator[Path]:
    """Make a hidden folder beside the destination of `path`, which takes its place and mode if all goes well."""
    path = destination(path)
    mode = mode_to_keep(path)
    with temporary_beside(path) as temporary:
        temporary.mkdir(0o777 if mode is None else mode | 0o700)
        yield temporary
        set_mode(temporary, mode)
        check_store(path)
        publish_folder(temporary, path)
