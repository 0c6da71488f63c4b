"""The public call."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.io import Image, ImageFileError, open_image
from gpuseg.io.blocks import check_block_output, copy_blocks, write_blocks
from gpuseg.io.like import as_image
from gpuseg.io.read import made_of
from gpuseg.io.xarrays import is_data_array
from gpuseg.tiled.job import TiledJob


def segment_tiled(
    array: Any,
    method: str = "felzenszwalb",
    *,
    out: Any = None,
    tile: Any = None,
    client: Any = None,
    scratch: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Any:
    """Segment an image that is too large for memory. The labels equal those of calling the method on all of it.

    Parameters
    ----------
    array : array-like or path
        Anything that slices like an array: a memory map, or a Zarr, Dask, xarray or HDF5 array. Or a path, a list of
        the paths of a scene's bands, or what :func:`gpuseg.io.open_image` gives. ``mask`` too is only sliced.
    method : "felzenszwalb" or "mean_shift"
    out : array-like or path, optional
        An integer array of the image's spatial shape to fill, or a ``.zarr``, ``.tif`` or ``.npy`` path to make.
        A TIFF is tiled, and keeps the image's place on the map and its spacing. By default, a new array in memory.
    tile : int or shape, optional
        The size of a tile. It changes the time and the memory, and never the labels.
    client : distributed.Client, optional
        The Dask cluster that works on the tiles. Its workers need no access to the image or to ``out``.
    scratch : folder, optional
        Where a temporary file goes. The default is the folder of ``out`` if that is a path, and else the system's.
    overwrite : bool
        Replace a file or a Zarr store that is at the path ``out``. The input is never replaced.
    progress : bool
        Show progress bars on standard error.
    **options
        The method's options. Those that need the whole image, such as ``n_segments``, are refused.

    Returns
    -------
    labels
        ``out``, or the new array.

    Raises
    ------
    OSError
        If the temporary file would fill its disk. Nothing is left behind.

    Examples
    --------
    >>> segment_tiled([[10, 12, 200, 201], [11, 10, 199, 200]], tile=(1, 3), sigma=0, min_size=1)
    array([[1, 1, 2, 2],
           [1, 1, 2, 2]], dtype=int32)
    """
    with ExitStack() as stack:
        inputs = [array, options.get("mask")]
        if isinstance(array[0] if isinstance(array, list | tuple) and array else array, str | os.PathLike):
            inputs += made_of(array)
            array = stack.enter_context(open_image(array))
        job = TiledJob(array, method, tile, client, progress, options)
        if out is not None:
            _check_apart(out, [*inputs, job.source.array, *job.source.masks, *getattr(job.source.array, "files", ())])
        if isinstance(out, str | os.PathLike):
            path = _checked_path(Path(out), job.source.shape, overwrite)
            like = stack.enter_context(as_image(array if isinstance(array, Image) or is_data_array(array) else None))
            with job.labels(path.parent if scratch is None else scratch) as labels:
                write_blocks(path, labels, like=like, nodata=job.start_label - 1 if job.source.has_missing else None)
            return out
        if out is not None:
            _check_array(out, job.source.shape)
        with job.labels(scratch) as labels:
            target = np.empty(labels.shape, labels.dtype) if out is None else out
            limits = np.iinfo(target.dtype)
            if not limits.min <= job.start_label - 1 <= labels.largest <= limits.max:
                raise ValueError(
                    f"out has dtype {target.dtype}, and the labels reach {labels.largest:,}; give one of {labels.dtype}"
                )
            copy_blocks(labels, target)
        if out is not None:
            return out
        source, result = job.source, job.source.give_back(target)
        return source.array.frame.around(result, not source.has_missing) if is_data_array(array) else result


def _checked_path(path: Path, shape: tuple[int, ...], overwrite: bool) -> Path:
    check_block_output(path)
    if os.path.lexists(path) and not overwrite:
        raise ImageFileError(f"out={str(path)!r} exists; choose another name, or pass overwrite=True")
    if len(shape) < 2 and path.suffix.lower() in (".tif", ".tiff"):
        raise ValueError(f"out={str(path)!r} cannot hold labels of shape {shape}; use .zarr or .npy")
    return path


def _check_array(out: Any, shape: tuple[int, ...]) -> None:
    dtype = getattr(out, "dtype", None)
    on_gpu = hasattr(out, "__cuda_array_interface__")
    if not (isinstance(dtype, np.dtype) and hasattr(out, "__setitem__")) or on_gpu or hasattr(out, "dask"):
        raise TypeError(f"out is a {type(out).__name__}; give a NumPy, Zarr or HDF5 array, or a path")
    if tuple(out.shape) != shape or dtype.kind not in "iu":
        raise ValueError(f"out has shape {out.shape} and dtype {dtype}; give an int32 array of shape {shape}")
    if getattr(out, "read_only", False) or (isinstance(out, np.ndarray) and not out.flags.writeable):
        raise ValueError('out is read-only; open it with mode "r+"')


def _check_apart(out: Any, inputs: list[Any]) -> None:
    """Refuse an output that is, holds or lies in one of the inputs."""
    place = _place(out)
    for each in inputs:
        other = _place(each)
        if (
            out is each
            or (isinstance(out, np.ndarray) and isinstance(each, np.ndarray) and np.may_share_memory(out, each))
            or (place and other and (place.is_relative_to(other) or other.is_relative_to(place)))
        ):
            raise ValueError("out is where the image or its mask is stored; give the labels a place of their own")


def _place(value: Any) -> Path | None:
    """Return where a path, a memory map, or a Zarr or HDF5 array is on disk."""
    if isinstance(value, str | os.PathLike):
        return Path(value).resolve()
    if is_data_array(value):
        return Path(name).resolve() if (name := value.encoding.get("source")) else None
    if root := getattr(getattr(value, "store", None), "root", None):
        return Path(root, value.path).resolve()
    if name := getattr(getattr(value, "file", None), "filename", None):
        return Path(name, value.name.lstrip("/")).resolve()
    name = getattr(value, "filename", None)
    return Path(name).resolve() if isinstance(name, str | os.PathLike) else None
