"""Zarr stores on disk."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .temporary import publish_folder, temporary_beside
from .write import destination, mode_to_keep, set_mode


def import_zarr() -> Any:
    try:
        import zarr
    except ImportError as error:
        raise RuntimeError('this needs Zarr; install gpuseg with the extra "zarr"') from error
    return zarr


def is_store(path: Path) -> bool:
    """Return whether a path is a folder that holds a Zarr array or group."""
    return any(os.path.isfile(path / name) for name in ("zarr.json", ".zarray", ".zgroup"))  # noqa: PTH113


def open_store(path: Path) -> Any:
    zarr = import_zarr()
    stored = zarr.open(path, mode="r")
    if not isinstance(stored, zarr.Array):
        raise ValueError(f"it is a Zarr group; give the path of one of its arrays ({', '.join(sorted(stored)[:5])})")
    return stored


@contextmanager
def atomic_store(path: Path) -> Iterator[Path]:
    """Make a hidden folder beside the destination of `path`, which takes its place and mode if all goes well."""
    path = destination(path)
    mode = mode_to_keep(path)
    with temporary_beside(path) as temporary:
        temporary.mkdir(0o777 if mode is None else mode | 0o700)
        yield temporary
        set_mode(temporary, mode)
        if path.exists() and not is_store(path):
            raise ValueError("it exists, and is not a Zarr store; choose another name")
        publish_folder(temporary, path)
