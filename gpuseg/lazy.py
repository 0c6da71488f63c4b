"""Let a package import each of its public names on first use."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_names(package: str, modules: dict[str, list[str]]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return a package's ``__getattr__`` and ``__dir__``. A module that lists no names is itself the public name."""
    homes = {name: module for module, names in modules.items() for name in names or [module]}
    found = vars(sys.modules[package])

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        return found.setdefault(name, getattr(module, name) if modules[homes[name]] else module)

    return get, lambda: sorted({*found, *found["__all__"]})
