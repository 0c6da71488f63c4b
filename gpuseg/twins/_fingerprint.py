"""What a compiled function is made from: the modules of all that it calls, and the values that Numba freezes."""

from collections.abc import Callable, Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

_PACKAGE = __name__.partition(".")[0]


class Fingerprint(NamedTuple):
    #: The files of the function and of the project's functions that it uses, however indirectly.
    files: set[str]
    #: The constants that those functions read. Some come from other files, such as the CUDA kernels'.
    values: list[str]


def digest(*parts: Any) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:20]


@cache
def source_digest(file: str) -> str | None:
    """Return a hash of a file as it was first seen, or None if it cannot be read.

    Call this as the module is imported. After an upgrade, a running process still has the old code, and must not
    store it under the new file's hash.
    """
    try:
        return sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return None


def closure_of(function: Callable[..., Any]) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def fingerprint(*roots: Any) -> Fingerprint:
    """Follow the names that functions use, from the roots to everything that they reach inside the project."""
    found, seen = Fingerprint(set(), []), set()

    def visit(value: Any, names: list[str], is_root: bool = False) -> None:
        value = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # compiled, or an intrinsic
        if isinstance(value, tuple):
            found.values.append(f"{type(value).__name__} of {len(value)}")
            for each in value:
                visit(each, names)
        elif isinstance(value, np.ndarray):
            found.values.append(digest(value.dtype, value.shape, value.tobytes()))
        elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | None):
            found.values.append(repr(value))
        elif isinstance(value, ModuleType):
            if _is_ours(value.__name__) and (value, *names) not in seen:
                seen.add((value, *names))
                visit(tuple(vars(value)[name] for name in names if name in vars(value)), names)
        elif isinstance(value, FunctionType) and (is_root or _is_ours(value.__module__)):
            if (value,) not in seen:
                seen.add((value,))
                found.files.add(value.__code__.co_filename)
                names = sorted(set(_names_in(value.__code__)))
                used = [value.__globals__[name] for name in names if name in value.__globals__]
                visit((*used, *closure_of(value), *(value.__defaults__ or ())), names)
        else:  # a library's function or a class, such as a dtype or a named tuple
            found.values.append(repr([getattr(value, name, None) for name in ("__name__", "_fields")]))

    for root in roots:
        visit(root, [], is_root=True)
    return found


def _is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] == _PACKAGE


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
