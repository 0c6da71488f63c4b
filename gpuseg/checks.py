"""Checks of scalar arguments. Each returns a plain Python value, or raises with the name, the value and the fix."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np


def _real(name: str, value: Any, wanted: str) -> Any:
    if getattr(value, "shape", None) == ():  # a NumPy scalar, or an array or tensor with no axes
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name}={value!r} is not a number; give {wanted}")
    return value


def number(name: str, value: Any, *, least: float = 0, most: float = math.inf) -> float:
    wanted = f"a number from {least:g} " + ("up" if most == math.inf else f"to {most:g}")
    value = _real(name, value, wanted)
    if not least <= value <= most:
        raise ValueError(f"{name}={value!r} is out of range; give {wanted}")
    return float(value) + 0.0  # never -0.0


def positive_number(name: str, value: Any) -> float:
    value = _real(name, value, "a number above 0")
    if not value > 0:
        raise ValueError(f"{name}={value!r} is out of range; give a number above 0")
    return float(value)


def whole_number(name: str, value: Any, *, least: int = 0, most: int = 2**62) -> int:
    wanted = f"a whole number from {least} " + ("up" if most == 2**62 else f"to {most}")
    value = _real(name, value, wanted)
    if not least <= value <= most or value != int(value):
        raise ValueError(f"{name}={value!r} is not allowed; give {wanted}")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} is unknown; use one of {', '.join(map(repr, choices))}")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name}={value!r} is not allowed; give True or False")
    return bool(value)
