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
from .like import Description, describe, is_ome_name, ome_zarr_attributes, tiff_options, warn_of_loss, zarr_attributes
from .replacing import atomic, atomic_store, check_folder, mode_to_keep
from .stamps import add_stamp, stamp_store
from .stores import import_zarr, is_store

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


def write_blocks(
    path: Path, labels: Any, *, like: Image | None = None, nodata: int | None = None, stamp: str | None = None
) -> None:
    """Write a tiled BigTIFF, a Zarr store or an NPY file. It appears whole or not at all."""
    check_block_output(path)
    suffix, about = path.suffix.lower(), describe(like, labels.shape)
    with file_errors("write", path):
        if suffix == ".zarr":
            with atomic_store(path) as store:
                _write_store(store, labels, about, is_ome_name(path) or "ome_zarr" in about.tags, nodata)
                if stamp is not None:
                    stamp_store(store, stamp)
        else:
            with atomic(path) as file:
                if suffix == ".npy":
                    _write_npy(file, labels)
                else:
                    _write_tiff(file, labels, tiff_options(path, labels, False, about, nodata))
                if stamp is not None:
                    add_stamp(file, stamp)
    warn_of_loss(path, about)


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


def _write_store(store: Path, labels: Any, about: Description, is_ome: bool, nodata: int | None) -> None:
    """Write a bare array, or an OME-Zarr label image in the version of the image that it was made from."""
    zarr, version, folder = import_zarr(), about.tags.get("ome_zarr", 3), store
    attributes = zarr_attributes(about) | ({} if nodata is None else {"_FillValue": nodata})
    if is_ome:
        about, folder = about.with_names(), store / "0"
        run_to_end(
            partial(zarr.create_group, store, zarr_format=version, attributes=ome_zarr_attributes(about, version))
        )
    space = about.axes.lstrip("T")[-3:]
    sides = (1,) * (len(about.axes) - len(space)) + _CHUNKS[len(space)]
    layout = {"shape": labels.shape, "dtype": labels.dtype, "chunks": tuple(map(min, sides, labels.shape))}
    if version == 2:
        layout |= {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}}
    elif about.is_named and len(about.axes) > 1:
        layout["dimension_names"] = list(about.axes.lower())
    target = run_to_end(
        partial(zarr.create_array, folder, attributes=attributes, config={"write_empty_chunks": True}, **layout)
    )
    copy_blocks(labels, target)
    # Zarr makes a folder again if it is deleted, and reads a missing chunk as zeros.
    chunks = sum(path.is_file() for path in folder.rglob("[0-9]*"))
    if not (is_store(store) and is_store(folder)) or chunks != target.nchunks:
        raise ValueError("another program removed part of its temporary folder")


def _write_npy(file: BinaryIO, labels: Any) -> None:
    shape = labels.shape
    np.lib.format.write_array_header_1_0(file, {"descr": labels.dtype.str, "fortran_order": False, "shape": shape})
    file.writelines(block.data for block in in_raster_order(labels))


def in_raster_order(labels: Any) -> Iterator[np.ndarray]:
    """Yield blocks that, laid end to end, are the array."""
    shape = labels.shape
    sides = [max(BLOCK_PIXELS // math.prod(shape[axis + 1 :]), 1) for axis in range(len(shape))]
    return (np.ascontiguousarray(labels[box]) for box in Tiling.regular(shape, sides).boxes)


def _write_tiff(file: BinaryIO, labels: Any, options: dict[str, Any]) -> None:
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
        **options,
    )
