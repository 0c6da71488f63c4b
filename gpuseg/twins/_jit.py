"""How CPU loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

#: An index cast to this is not checked for being negative, which leaves loops free to vectorise.
at: Any = np.uint64


def twin(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop on its first call. Without fastmath, it rounds as the CUDA kernel does."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles anew
        compiled.enable_caching()
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a helper that is expanded inside the twins that call it."""
    return numba.njit(inline="always", error_model="numpy")(function)
