"""Arrays that wait on disk."""

import os
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array
from gpuseg.backend.devices import CPU


class Stored(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class Scratch:
    """One file with no name, which the system removes however the process ends. Any thread may use it."""

    def __init__(self, folder: Any) -> None:
        if folder is not None and not (isinstance(folder, str | os.PathLike) and Path(folder).is_dir()):
            raise ValueError(f"scratch={folder!r} is not a folder; give one that exists, on a disk with room")
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(dir=None if folder is None else str(folder))  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def keep(self, array: Array, over: Stored | None = None) -> Stored:
        """Store an array from any device: at the file's end, or in the place of one that is no smaller."""
        array = np.ascontiguousarray(CPU.adopt(array))
        with self._lock:
            offset = self._file.seek(0, os.SEEK_END) if over is None else self._file.seek(over.offset)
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
