"""Zarr stores on disk."""

import os
from pathlib import Path
from typing import Any

from .errors import import_extra


def import_zarr() -> Any:
    return import_extra("zarr", "this needs Zarr", "zarr")


def is_store(path: Path) -> bool:
    """Return whether a path is a folder that holds a Zarr array or group."""
    return any(os.path.isfile(path / name) for name in ("zarr.json", ".zarray", ".zgroup"))  # noqa: PTH113
