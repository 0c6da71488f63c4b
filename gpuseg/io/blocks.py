"""Write labels a block at a time, from anything that slices like an array."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpuseg.backend.threads import get_threads, run_to_end, stream_on_threads
from gpuseg.boxes import Tiling

from .errors import file_errors
from .image import Image
from .stamps import add_stamp, stamp_store
from .stores import atomic_store, import_zarr, is_store
from .write import atomic, check_folder, mode_to_keep, tiff_options

BLOCK_PIXELS = 1 << 22
_SUFFIXES = (".tif", ".tiff", ".zarr", ".npy")
_TIFF_TILE = 512
_CHUNKS = {1: (1 << 20,), 2: (1024, 1024), 3: (64, 128, 128)}


def check_block_output(path: Path) -> None:
    """Refuse a path that `write_blocks` cannot write, before the work of computing what goes in it."""
    suffix = path.suffix.lower()
    with file_errors("write", path):
        if suffix not in _SUFFIXES:
            raise ValueError(f"the extension for labels that are made in tiles must be one of {', '.join(_SUFFIXES)}")
        if suffix == ".zarr":
            import_zarr()
            if path.exists() and not is_store(path):
                raise ValueError("it exists, and is not a Zarr store; choose another name")
        elif path.is_dir():
            raise ValueError("it is a folder; give a file name")
        check_folder(path)
        mode_to_keep(path)


def write_blocks(path: Path, labels: Any, *, like: Image | None = None, stamp: str | None = None) -> None:
    """Write a tiled BigTIFF, a Zarr array or an NPY file. It appears whole or not at all."""
    check_block_output(path)
    suffix = path.suffix.lower()
    with file_errors("write", path):
        if suffix == ".zarr":
            with atomic_store(path) as store:
                _write_store(store, labels)
                if stamp is not None:
                    stamp_store(store, stamp)
            return
        with atomic(path) as file:
            _write_npy(file, labels) if suffix == ".npy" else _write_tiff(file, labels, like)
            if stamp is not None:
                add_stamp(file, stamp)


def copy_blocks(labels: Any, target: Any) -> None:
    """Fill an array with one block of whole chunks at a time."""
    shape, write = labels.shape, target.__setitem__
    if isinstance(target, getattr(sys.modules.get("zarr"), "Array", ())):  # after Ctrl-C, its threads would write on
        write = partial(run_to_end, write)
    sides = list(getattr(target, "shards", None) or getattr(target, "chunks", None) or (1,) * len(shape))
    for axis in reversed(range(len(shape))):
        sides[axis] *= min(max(BLOCK_PIXELS // math.prod(sides), 1), -(-shape[axis] // sides[axis]))
    boxes = Tiling.regular(shape, sides).boxes
    with closing(stream_on_threads(labels.__getitem__, boxes, ahead=get_threads() + 1)) as blocks:
        for box, block in zip(boxes, blocks, strict=True):
            write(box, block)


def _write_store(store: Path, labels: Any) -> None:
    chunks = tuple(map(min, _CHUNKS[len(labels.shape)], labels.shape))
    layout = {"shape": labels.shape, "dtype": labels.dtype, "chunks": chunks, "config": {"write_empty_chunks": True}}
    target = run_to_end(partial(import_zarr().create_array, store, **layout))
    copy_blocks(labels, target)
    # Zarr makes a folder again if it is deleted, and reads a missing chunk as zeros.
    if not is_store(store) or sum(path.is_file() for path in store.glob("c/**/*")) != target.nchunks:
        raise ValueError("another program removed part of its temporary folder")


def _write_npy(file: BinaryIO, labels: Any) -> None:
    shape = labels.shape
    np.lib.format.write_array_header_1_0(file, {"descr": labels.dtype.str, "fortran_order": False, "shape": shape})
    sides = [max(BLOCK_PIXELS // math.prod(shape[axis + 1 :]), 1) for axis in range(len(shape))]
    for box in Tiling.regular(shape, sides).boxes:
        file.write(labels[box].data)


def _write_tiff(file: BinaryIO, labels: Any, like: Image | None) -> None:
    import tifffile

    shape = labels.shape
    tile = [min(_TIFF_TILE, -(-length // 16) * 16) for length in shape[-2:]]

    def tiles() -> Iterator[np.ndarray]:
        for box in Tiling.regular(shape, [1] * (len(shape) - 2) + tile).boxes:
            block = labels[box]
            yield block.reshape(block.shape[-2:])

    tifffile.imwrite(
        file,
        tiles(),
        shape=shape,
        dtype=labels.dtype,
        tile=tile,
        bigtiff=True,
        maxworkers=get_threads(),
        buffersize=8 * BLOCK_PIXELS,
        **tiff_options(shape, False, like),
    )
