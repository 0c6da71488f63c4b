"""Arrays that wait on disk."""

import errno
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array
from gpuseg.backend.devices import CPU
from gpuseg.io.errors import printable

SHARE_OF_DISK = 0.95  # of its free space; other programs need the rest


class Stored(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class Scratch:
    """One file with no name, which the system removes however the process ends. Any thread may use it.

    It raises the error of a full disk before the disk is full, and at once if there is no room for ``least`` bytes.
    """

    def __init__(self, folder: Any, least: int, advice: str = "") -> None:
        if folder is not None and not (isinstance(folder, str | os.PathLike) and Path(folder).is_dir()):
            raise ValueError(f"scratch={folder!r} is not a folder; give one that exists, on a disk with room")
        self._folder, self._advice = tempfile.gettempdir() if folder is None else os.fspath(folder), advice
        self._lock = threading.Lock()
        self._check_room(least)
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115

    def close(self) -> None:
        with suppress(OSError):  # after a failed write it tries again, and closes all the same
            self._file.close()

    def _check_room(self, size: int, held: int = 0) -> None:
        """Refuse to grow the file from ``held`` bytes to ``size``."""
        room = held + shutil.disk_usage(self._folder).free
        if size > SHARE_OF_DISK * room:
            raise OSError(
                errno.ENOSPC,
                f"the tiles' temporary file needs {size / 2**20:,.1f} MiB or more, and would fill the "
                f"{room / 2**20:,.1f} MiB free in {printable(self._folder)}; "
                f"set scratch to a folder with more room{self._advice}",
            )

    def keep(self, array: Array, over: Stored | None = None) -> Stored:
        """Store an array from any device: at the file's end, or in the place of one that is no smaller."""
        array = np.ascontiguousarray(CPU.adopt(array))
        with self._lock:
            offset = self._file.seek(0, os.SEEK_END) if over is None else self._file.seek(over.offset)
            if over is None:
                self._check_room(offset + array.nbytes, held=offset)
            self._file.write(array.ravel().view(np.uint8).data)
            self._file.write(bytes(-array.nbytes % 8))  # keeps every array aligned
            self._file.flush()
        return Stored(offset, array.shape, array.dtype)

    def load(self, stored: Stored) -> np.ndarray:
        array = np.empty(stored.shape, stored.dtype)
        with self._lock:
            self._file.seek(stored.offset)
            self._file.readinto(array.ravel().view(np.uint8).data)
        return array

    def view(self, stored: Stored) -> np.ndarray:
        """Map an array that is not empty, to read a part of it. It leaves memory with its last reference."""
        with self._lock:
            return np.asarray(np.memmap(self._file, stored.dtype, "r", stored.offset, stored.shape))
