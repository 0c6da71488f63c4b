"""Zarr stores on disk."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any


def import_zarr() -> Any:
    try:
        import zarr
    except ImportError as error:
        raise RuntimeError('this needs Zarr; install gpuseg with the extra "zarr"') from error
    return zarr


def is_store(path: Path) -> bool:
    """Return whether a path is a folder that holds a Zarr array or group."""
    return any(os.path.isfile(path / name) for name in ("zarr.json", ".zarray", ".zgroup"))  # noqa: PTH113
