"""The segmentation methods, one to a module."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from gpuseg.checks import one_of

#: The methods that turn an image into labels. Module ``name`` holds the function ``name``.
NAMES = ("felzenszwalb", "mean_shift", "normalized_cut", "hierarchy", "superpixels")


def method_named(name: str) -> Callable[..., Any]:
    return getattr(import_module(f"{__name__}.{one_of('method', name, NAMES)}"), name)
