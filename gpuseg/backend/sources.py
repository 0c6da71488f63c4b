"""The CUDA kernels' source text, and the signatures that launches are checked against."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

_PACKAGE = Path(__file__).parents[1]
#: Inside the package when installed, and beside it in a checkout.
FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

#: Fused multiply-add would round differently from the CPU twins.
OPTIONS = ("--std=c++17", "--fmad=false")

_DTYPES = {
    "double": np.float64,
    "float": np.float32,
    "i64": np.int64,
    "u64": np.uint64,
    "int": np.int32,
    "u32": np.uint32,
    "short": np.int16,
    "u8": np.uint8,
    "bool": np.bool_,
}


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype
    is_array: bool


class Source(NamedTuple):
    text: str
    parameters: tuple[Parameter, ...]
    cooperative: bool
    #: The places of the arguments that are compile-time constants, ``FIXED_<name>``. Each value has its own version.
    fixed: tuple[int, ...]


def constant(header: str, name: str) -> int:
    """Return an integer that a header defines, so that host and device agree on it."""
    return int(re.findall(rf"constexpr int {name} = (\d+);", _read(header))[0])


@cache
def kernel_source(kernel: str) -> Source:
    """Return a kernel with its headers pasted in, as CuPy's compile cache does not look at included files."""
    included: set[str] = set()

    def expand(file: str) -> str:
        if file in included:
            return ""
        included.add(file)
        text = _read(file).replace("#pragma once\n", "")
        return re.sub(r'#include "(.+)"\n', lambda match: expand(match[1]), text)

    text = expand(f"{kernel}.cu")
    declared = re.findall(rf"^{kernel}\(([^)]*)\)", text, re.MULTILINE)[0]
    parameters = tuple(
        Parameter(name, np.dtype(_DTYPES[kind]), bool(star))
        for kind, star, name in re.findall(r"(\w+)(\*?) (\w+)(?:,|$)", declared)
    )
    fixed = tuple(place for place, parameter in enumerate(parameters) if f"#ifndef FIXED_{parameter.name}" in text)
    return Source(text, parameters, "grid_barrier.cuh" in included, fixed)


@cache
def _read(file: str) -> str:
    return (FOLDER / file).read_text(encoding="utf-8")
