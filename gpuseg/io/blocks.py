"""Write an array in the format that a path names. Labels that are made in tiles go a block at a time."""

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
from .photos import CODECS, encode
from .replacing import atomic, atomic_store, check_folder, check_store, mode_to_keep
from .stamps import add_stamp, stamp_store
from .stores import import_zarr, is_store
from .tiff import codec_threads

BLOCK_PIXELS = 1 << 22
_SUFFIXES = (".tif", ".tiff", ".zarr", ".npy")
_TIFF_TILE = 512
_BIGTIFF_BYTES = 4_000_000_000  # leaves room under 4 GiB for tags, and for data that do not compress
_CHUNKS = {1: (1 << 20,), 2: (1024, 1024), 3: (64, 128, 128)}


def check_block_output(path: Path) -> None:
    """Refuse a path that `write_blocks` cannot write, before the work of computing what goes in it."""
    check_path(path, _SUFFIXES, "labels that are made in tiles")


def check_path(path: Path, suffixes: tuple[str, ...], contents: str) -> None:
    suffix = path.suffix.lower()
    with file_errors("write", path):
        if suffix == ".zarr" and suffix in suffixes:
            import_zarr()
            check_store(path)
        elif path.is_dir():
            raise ValueError("it is a folder; give a file name")
        if suffix not in suffixes:
            raise ValueError(f"the extension for {contents} must be one of {', '.join(suffixes)}")
        check_folder(path)
        mode_to_keep(path)


def write_blocks(
    path: Path, labels: Any, *, like: Image | None = None, nodata: int | None = None, stamp: str | None = None
) -> None:
    """Write a tiled BigTIFF, a Zarr store or an NPY file. It appears whole or not at all."""
    check_block_output(path)
    write_array(path, labels, about := describe(like, labels.shape), nodata, stamp, in_tiles=True)
    warn_of_loss(path, about)


def write_array(
    path: Path, array: Any, about: Description, nodata: str | int | None, stamp: str | None, in_tiles: bool = False
) -> None:
    """Write an array, whose channels are last if it has one more axis than ``about`` names."""
    suffix = path.suffix.lower()
    with file_errors("write", path), (atomic_store if suffix == ".zarr" else atomic)(path) as target:
        if isinstance(target, Path):
            _write_store(target, array, about, is_ome_name(path) or "ome_zarr" in about.tags, nodata)
        elif suffix == ".npy":
            header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
            np.lib.format.write_array_header_1_0(target, header)
            target.writelines(block.data for block in in_raster_order(array))
        elif suffix in CODECS:
            target.write(encode(suffix, array, array.ndim > len(about.axes)))
        else:
            _write_tiff(target, array, in_tiles, tiff_options(path, array, about, nodata))
        if stamp is not None:
            stamp_store(target, stamp) if isinstance(target, Path) else add_stamp(target, stamp)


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


def _write_store(store: Path, labels: Any, about: Description, is_ome: bool, nodata: str | int | None) -> None:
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


def in_raster_order(labels: Any) -> Iterator[np.ndarray]:
    """Yield blocks that, laid end to end, are the array."""
    shape = labels.shape
    sides = [max(BLOCK_PIXELS // math.prod(shape[axis + 1 :]), 1) for axis in range(len(shape))]
    return (np.ascontiguousarray(labels[box]) for box in Tiling.regular(shape, sides).boxes)


def _write_tiff(file: BinaryIO, array: Any, in_tiles: bool, options: dict[str, Any]) -> None:
    import tifffile

    shape, n_bytes = array.shape, math.prod(array.shape) * array.dtype.itemsize
    options |= {"shape": shape, "dtype": array.dtype, "bigtiff": in_tiles or n_bytes > _BIGTIFF_BYTES}
    if in_tiles:
        tile = [min(_TIFF_TILE, -(-length // 16) * 16) for length in shape[-2:]]
        blocks = map(array.__getitem__, Tiling.regular(shape, [1] * (len(shape) - 2) + tile).boxes)
        array = (block.reshape(block.shape[-2:]) for block in blocks)
        options |= {"tile": tile, "buffersize": 8 * BLOCK_PIXELS}
    tifffile.imwrite(file, array, maxworkers=codec_threads(n_bytes), **options)
