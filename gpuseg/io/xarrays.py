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
    mapping: Any = next((each.attrs for each in array.coords.values() if _MAPPING & each.attrs.keys()), {})
    # Unless it is told to, xarray leaves a file's grid mapping in the Dataset. GDAL writes the others in Zarr.
    is_on_map = mapping or {"grid_mapping", "_CRS", "AREA_OR_POINT"} & {*array.attrs, *array.encoding}
    if not is_on_map and str(names.get("X")).lower() not in ("lon", "longitude", "easting"):
        lattices = {letter: found for letter, name in names.items() if (found := _lattice(array, name))}
        units = {letter: array[names[letter]].attrs.get("units") for letter in lattices}
        if len({symbol(unit) is None for letter, unit in units.items() if letter != "T"}) > 1:
            return tags  # some steps are in no unit of length, and cannot be compared with the others
        # Coordinates are rounded, and equal steps must stay equal.
        steps = {letter: (f"{step:.5g}", units[letter]) for letter, (_, step) in lattices.items()}
        tags["origin"] = {letter: first for letter, (first, _) in lattices.items()}
        return tags | scale_tags(steps, units.get("X"))
    if crs := mapping.get("crs_wkt") or mapping.get("spatial_ref") or array.attrs.get("_CRS", {}).get("wkt"):
        tags["crs"] = crs
    if transform := _transform(array, names, [float(word) for word in str(mapping.get("GeoTransform", "")).split()]):
        tags["transform"] = transform
    return tags


def _transform(array: Any, names: dict[str, Any], stated: list[float]) -> tuple[float, ...] | None:
    """Return the place that the coordinates give. The ``stated`` one, in GDAL's order, is that before any slicing."""
    if not {"X", "Y"} <= names.keys():
        return None
    columns, rows = names["X"], names["Y"]
    matrix = np.reshape(stated, (2, 3))[:, [1, 2, 0]] if stated else np.full((2, 3), np.nan)
    # rioxarray gives a rotated grid a pair of coordinates with two dimensions.
    for row, name in zip(matrix, ("xc", "yc") if {"xc", "yc"} <= set(array.coords) else (columns, rows), strict=True):
        if name not in array.coords:
            continue
        centres = array[name]
        for index, along in enumerate((columns, rows)):
            if along not in centres.dims:
                row[index] = 0
            elif centres.sizes[along] > 1:
                found = _lattice(array.isel({other: 0 for other in centres.dims if other != along}), name)
                step = found[1] if found else np.nan
                row[index] = row[index] if np.isclose(step, row[index], rtol=1e-9, atol=0) else step  # not rounded
        row[2] = float(centres.to_numpy().flat[0]) - row[:2].sum() / 2
    if array.dims.index(columns) < array.dims.index(rows):
        matrix = matrix[:, [1, 0, 2]]
    return tuple(matrix.ravel().tolist()) if np.isfinite(matrix).all() else None


def _lattice(array: Any, name: Any) -> tuple[float, float] | None:
    """Return a coordinate's first value and its step, if it has evenly spaced numbers."""
    if name not in array.coords or array[name].dtype.kind not in "iuf" or array[name].size < 2:
        return None
    values = array[name].to_numpy().astype(float)
    step = (values[-1] - values[0]) / (len(values) - 1)
    is_even = step and np.abs(values - values[0] - step * np.arange(len(values))).max() < 0.05 * abs(step)
    return (float(values[0]), float(step)) if is_even else None
