"""Read stored arrays: NPY, Zarr, and the images of OME-Zarr."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.boxes import Box

from .choice import Choice
from .errors import as_damage, check_index, import_extra, one_line
from .limits import check_declared, count_tiles
from .raster import Raster, Samples, at, named, without_nodata
from .stores import import_zarr, is_store
from .units import scale_tags
from .xarrays import axis_letters, data_array_tags


def open_npy(path: Path) -> Any:
    try:
        return np.load(path, mmap_mode="r")  # checks the header against the file's length, and reads no pixels
    except ValueError as error:
        raise ValueError(f"the NPY file is cut off or does not hold numbers ({error})") from error


def unnamed(stored: Any, has_channels: bool) -> Raster:
    """Return the raster of an array with no names. Any channels are on its first or last axis, the shorter one."""
    if not has_channels or stored.ndim <= 2:
        return _raster(stored, "Q" * (stored.ndim - 2) + "YX", {})._replace(is_named=has_channels)
    axes = "I" * (stored.ndim - 3) + "YX"
    return _raster(stored, "C" + axes if stored.shape[0] < stored.shape[-1] else axes + "C", {})


def _raster(stored: Any, axes: str, tags: dict[str, Any]) -> Raster:
    shape = stored.shape
    if stored.dtype.kind not in "biuf" or len(shape) < 2 or not all(shape):
        raise ValueError(f"an array of {stored.dtype} with shape {shape} is not a picture")
    if chunks := getattr(stored, "chunks", None):
        check_declared(tiles=count_tiles(shape[-3:], chunks[-3:]))
    row = shape[-2:] if len(shape) > 2 and shape[-1] <= 4 else shape[-1:]  # of a mapped file, with its colours

    def get(key: tuple[Any, ...]) -> np.ndarray:
        with as_damage():
            part = stored[key]
        return np.array(part) if isinstance(part, np.memmap) else part

    def read(box: Box, channels: list[int]) -> Samples:
        samples = raster.read(box, channels)[0]
        return samples, without_nodata(samples, tags.get("nodata"))

    raster = named(axes, shape, stored.dtype, get, chunks or (1,) * (len(shape) - len(row)) + row)
    return raster._replace(read=read, tags=tags)


def open_zarr(path: Path, choice: Choice) -> list[Raster] | Any:
    """Return the images of an OME-Zarr group, an array's raster if its axes are known, or else the array."""
    zarr, level = import_zarr(), choice.level or 0
    warnings.filterwarnings("ignore", "Object at .* is not recognized", module="zarr")  # such as .DS_Store
    with as_damage():
        stored = zarr.open(path, mode="r")
    if isinstance(stored, zarr.Array):
        check_index("level", level, 1)
        return _open_array(stored, path.absolute())
    if "bioformats2raw.layout" in _ome(stored):  # its series are numbered groups
        names = sorted(filter(str.isdecimal, stored.group_keys()), key=int)
        return [_open_level(stored[name], choice.level_of(index)) for index, name in enumerate(names)]
    if _multiscale(stored):
        return [_open_level(stored, level)]
    pictures = sorted(name for name, each in stored.members() if getattr(each, "ndim", 2) >= 2)
    if len(pictures) == 1 and isinstance(stored[pictures[0]], zarr.Array):  # as xarray and GDAL save one picture
        return open_zarr(path / pictures[0], choice)
    members = ", ".join(pictures[:5])
    raise ValueError(f"it is a Zarr group, and not one image; give the path of one of its members ({members})")


def _ome(group: Any) -> dict[str, Any]:
    return group.attrs.get("ome") or dict(group.attrs)  # version 0.5 has a key of its own


def _multiscale(group: Any) -> Any:
    """Return the checked description of a group's pyramid, if it has one."""
    if not (found := _ome(group).get("multiscales")):
        return None
    from yaozarrs import v04, v05

    try:
        with warnings.catch_warnings(action="ignore"):  # of what the standard advises and does not require
            return (v05 if "ome" in group.attrs else v04).Multiscale.model_validate(found[0])
    except ValueError as error:
        raise ValueError(
            f"its metadata are not OME-Zarr 0.4 or 0.5 ({one_line(error):.160}); give the path of one of its arrays"
        ) from error


def _open_level(group: Any, level: int) -> Raster:
    pyramid = _multiscale(group)
    dataset = pyramid.datasets[check_index("level", level, len(pyramid.datasets))]
    by_type = {"time": "T", "channel": "C"}
    axes = "".join(by_type.get(axis.type) or axis_letters([axis.name]) for axis in pyramid.axes)
    if "Y" not in axes or "X" not in axes:  # the standard puts space last, whatever its names
        spatial = sum(axis.type == "space" for axis in pyramid.axes)
        axes = axes[:-spatial] + "ZYX"[-spatial:]
    steps, origin = np.ones(len(axes)), np.zeros(len(axes))
    for each in (*dataset.coordinateTransformations, *(pyramid.coordinateTransformations or ())):
        if each.type == "scale":
            steps, origin = steps * each.scale, origin * each.scale
        else:
            origin = origin + each.translation
    units = [axis.unit for axis in pyramid.axes]
    tags = scale_tags({axis: (step, unit) for axis, step, unit in zip(axes, steps, units, strict=True) if axis != "C"})
    tags |= {"origin": dict(zip(axes, origin.tolist(), strict=True)), "ome_zarr": group.metadata.zarr_format}
    with as_damage():
        stored = group[dataset.path]
    return _squeezed(_raster(stored, axes, tags))


def _open_array(stored: Any, path: Path) -> list[Raster] | Any:
    """An array's axes are named by the OME-Zarr image that holds it, by itself, or by OME's order for five."""
    group = import_zarr().open(path.parent, mode="r") if is_store(path.parent) else None
    try:
        pyramid = _multiscale(group)
        level = [each.path for each in pyramid.datasets].index(path.name)
    except (AttributeError, ValueError):  # it is not in such an image
        names = getattr(stored.metadata, "dimension_names", None) or stored.attrs.get("_ARRAY_DIMENSIONS", ())
        letters = axis_letters(names) if names else "TCZYX" * (stored.ndim == 5)
        if "I" in letters or not {"Y", "X"} <= set(letters) or len(set(letters)) != stored.ndim:
            return stored
        coordinates = {*names, stored.attrs.get("grid_mapping")} & set(() if group is None else group)
        if coordinates:
            xarray = import_extra("xarray", "its coordinates need xarray", "zarr")
            options = {"decode_coords": "all", "mask_and_scale": False, "chunks": None, "consolidated": False}
            others = [name for name in group or () if name not in {*coordinates, path.name}]
            array = xarray.open_zarr(path.parent, drop_variables=others, decode_times=False, **options)[path.name]
            tags = data_array_tags(array.transpose(..., names[letters.index("X")]))
        else:
            tags = _array_tags(dict(stored.attrs), letters)
        raster = _squeezed(_raster(stored, letters, tags))
    else:
        raster, letters = _open_level(group, level), axis_letters(axis.name for axis in pyramid.axes)
        del raster.tags["ome_zarr"]  # labels of a bare array are a bare array
    if "C" in letters:
        raster.tags["stored_channel_axis"] = letters.index("C")
    return [raster]


def _array_tags(attributes: dict[str, Any], letters: str) -> dict[str, Any]:
    """Return the tags of a bare array, as `gpuseg.io.like.zarr_attributes` spells them."""
    tags = {"crs": attributes.get("proj:wkt2"), "transform": tuple(attributes.get("spatial:transform", ()))}
    tags["nodata"] = str(attributes.get("_FillValue", ""))
    steps, units = attributes.get("voxel_size", ()), attributes.get("units", ())
    is_stated = all(isinstance(each, list) and len(each) == len(letters) for each in (steps, units))
    scale = scale_tags(dict(zip(letters, zip(steps, units, strict=True), strict=True))) if is_stated else {}
    return scale | {name: value for name, value in tags.items() if value}


def _squeezed(raster: Raster) -> Raster:
    for axis in reversed(range(len(raster.shape) - 3)):
        if raster.shape[axis] == 1:
            raster = at(raster, axis, 0)
    return raster
