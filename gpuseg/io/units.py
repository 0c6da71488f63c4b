"""The size of a step along each axis, in the units of OME, ImageJ and xarray."""

import math
from typing import Any

#: Each unit's symbol in OME-TIFF, its name in OME-Zarr, its size in µm or seconds, and its other spellings.
_LENGTHS = [
    ("pm", "picometer", 1e-6, ""),
    ("Å", "angstrom", 1e-4, "a å \\u00c5"),
    ("nm", "nanometer", 1e-3, "nanometre"),
    ("µm", "micrometer", 1.0, "um μm micron micrometre \\u00b5m \\xb5m"),
    ("mm", "millimeter", 1e3, "millimetre"),
    ("cm", "centimeter", 1e4, "centimetre"),
    ("in", "inch", 25_400.0, "inches"),
    ("m", "meter", 1e6, "metre"),
    ("km", "kilometer", 1e9, "kilometre"),
]
_TIMES = [
    ("µs", "microsecond", 1e-6, "us usec"),
    ("ms", "millisecond", 1e-3, "msec"),
    ("s", "second", 1.0, "sec"),
    ("min", "minute", 60.0, ""),
    ("h", "hour", 3600.0, "hr"),
    ("d", "day", 86_400.0, ""),
]
_SYMBOLS = {word: unit[0] for unit in _LENGTHS + _TIMES for word in (*unit[:2], *unit[3].split())}
_MICRONS = {symbol: size for symbol, _, size, _ in _LENGTHS}
NAMES = {symbol: name for symbol, name, *_ in _LENGTHS + _TIMES}


def symbol(unit: Any) -> str | None:
    """Return a unit's symbol, or None if it is no known length or time."""
    word = str(unit).strip().lower()
    return _SYMBOLS.get(word) or _SYMBOLS.get(word.removesuffix("s"))


def scale_tags(steps: dict[str, tuple[Any, Any]], unit: Any = "µm") -> dict[str, Any]:
    """Return the tags for a step and a unit along each axis. A spacing will be in ``unit``, if it has any."""
    scale = {
        axis: (abs(float(step)), symbol(each))
        for axis, (step, each) in steps.items()
        if step is not None and 0 < abs(float(step)) < math.inf
    }
    has_unit = any(scale[axis][1] in _MICRONS for axis in scale)
    return {"scale": scale, "unit": symbol(unit) if has_unit else None} if scale else {}


def spacing_of(axes: str, tags: dict[str, Any]) -> tuple[float, ...] | None:
    """Return the step along each of these axes in one unit, if they are all lengths and all stated."""
    scale = tags.get("scale", {})
    if not all(axis in "ZYX" and axis in scale for axis in axes):
        return None
    common = _MICRONS.get(tags.get("unit", ""), 1.0)
    return tuple(scale[axis][0] * (_MICRONS.get(scale[axis][1], common) / common) for axis in axes)
