"""What an xarray ``DataArray`` says of its pixels, as a file would."""

import sys
from typing import Any

import numpy as np

from .units import scale_tags, symbol

_MAPPING = {"crs_wkt", "spatial_ref", "GeoTransform"}  # the attributes of CF's and rioxarray's grid mapping
_LETTERS = {
    "T": "t time frame",
    "Z": "z depth slice plane",
    "Y": "y row rows lat latitude northing",
    "X": "x col column columns lon longitude easting",
    "C": "c ch channel channels band bands rgb color colour wavelength variable",
    "S": "s samples",
}
_LETTER_OF = {name: letter for letter, names in _LETTERS.items() for name in names.split()}


def axis_letters(names: Any) -> str:
    """Return a letter for each name of a dimension, and "I" for a name that is not known."""
    return "".join(_LETTER_OF.get(str(name).lower(), "I") for name in names)


def is_data_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("xarray"), "DataArray", ()))


def dimension_letters(array: Any) -> str:
    """Return a letter for each dimension, from its name or its coordinate's CF axis, and "I" where neither says."""
    return axis_letters(array[name].attrs.get("axis", name) for name in array.dims)


def channels_last(array: Any) -> Any:
    letters = dimension_letters(array)
    return array.transpose(..., *(name for name, letter in zip(array.dims, letters, strict=True) if letter in "CS"))


def data_array_tags(array: Any) -> dict[str, Any]:
    """Return the no-data value, and either the place on a map or the steps, of a ``DataArray``."""
    tags: dict[str, Any] = {}
    declared = (array.attrs.get(name) for name in ("_FillValue", "missing_value", "fill_value", "nodata"))
    if (nodata := next((value for value in declared if value is not None), None)) is not None:
        tags["nodata"] = f"{float(np.ravel(nodata)[0]):.17g}"
    letters = dimension_letters(array)
    names = {letter: name for letter, name in zip(letters, array.dims, strict=True) if letter in "TZYX"}
    lattices = {letter: found for letter, name in names.items() if (found := _lattice(array, name))}
    mapping: Any = next((each.attrs for each in array.coords.values() if _MAPPING & each.attrs.keys()), {})
    # Unless it is told to, xarray leaves a file's grid mapping in the Dataset. "_CRS" is GDAL's, in Zarr.
    is_on_map = mapping or {"grid_mapping", "_CRS"} & array.attrs.keys()
    if not is_on_map and str(names.get("X")).lower() not in ("lon", "longitude", "easting"):
        units = {letter: array[names[letter]].attrs.get("units") for letter in lattices}
        if len({symbol(unit) is None for letter, unit in units.items() if letter != "T"}) > 1:
            return tags  # some steps are in no unit of length, and cannot be compared with the others
        # Coordinates are rounded, and equal steps must stay equal.
        steps = {letter: (f"{step:.5g}", units[letter]) for letter, (_, step) in lattices.items()}
        return tags | scale_tags(steps, units.get("X"))
    if crs := mapping.get("crs_wkt") or mapping.get("spatial_ref") or array.attrs.get("_CRS", {}).get("wkt"):
        tags["crs"] = crs
    stated = [float(word) for word in str(mapping.get("GeoTransform", "")).split()]
    if {"X", "Y"} <= lattices.keys():
        (x, width), (y, height) = lattices["X"], lattices["Y"]
        if stated and np.allclose((width, height), stated[1::4], rtol=1e-9, atol=0):
            width, height = stated[1::4]  # without the rounding of a difference
        x, y = x - width / 2, y - height / 2
        is_transposed = letters.index("X") < letters.index("Y")
        tags["transform"] = (0, width, x, height, 0, y) if is_transposed else (width, 0, x, 0, height, y)
    elif stated and not any(
        array.sizes[names[axis]] > 1 and names[axis] in array.coords for axis in names.keys() & {*"XY"}
    ):
        tags["transform"] = (*stated[1:3], stated[0], *stated[4:], stated[3])  # a rotated grid has no such coordinates
    return tags


def _lattice(array: Any, name: Any) -> tuple[float, float] | None:
    """Return a coordinate's first value and its step, if it has evenly spaced numbers."""
    if name not in array.coords or array[name].dtype.kind not in "iuf" or array.sizes[name] < 2:
        return None
    values = array[name].to_numpy().astype(float)
    step = (values[-1] - values[0]) / (len(values) - 1)
    is_even = step and np.abs(values - values[0] - step * np.arange(len(values))).max() < 0.05 * abs(step)
    return (float(values[0]), float(step)) if is_even else None
