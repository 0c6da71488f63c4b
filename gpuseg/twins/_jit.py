"""How CPU loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba import extending

#: An index cast to this is not checked for being negative, which leaves loops free to vectorise.
at: Any = np.uint64
intrinsic: Any = extending.intrinsic  # it drops the first argument, which its annotations do not say


def checks_bounds() -> bool:
    """Return whether ``NUMBA_BOUNDSCHECK`` is on."""
    return bool(vars(numba.config)["BOUNDSCHECK"])


def twin(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop on its first call. Without fastmath, it rounds as the CUDA kernel does."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    if not checks_bounds():  # the cache does not tell checked code from unchecked
        with suppress(RuntimeError):  # no folder is writable, so each process compiles anew
            compiled.enable_caching()
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a helper that is expanded inside the twins that call it."""
    return numba.njit(inline="always", error_model="numpy")(function)
