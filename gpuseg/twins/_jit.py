"""How CPU loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import extending

from gpuseg.twins._cache import CodeCache
from gpuseg.twins._fingerprint import closure_of, digest, fingerprint, source_digest

#: An index cast to this is not checked for being negative, which leaves loops free to vectorise.
at: Any = np.uint64

source_digest(__file__)


def checks_bounds() -> bool:
    """Return whether ``NUMBA_BOUNDSCHECK`` is on."""
    return bool(vars(numba.config)["BOUNDSCHECK"])


def twin(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop on its first call. Without fastmath, it rounds as the CUDA kernel does."""
    source_digest(function.__code__.co_filename)
    if function.__closure__:
        # Numba tells a closure's variants apart by a counter, which is the same in two processes that each made one.
        function.__qualname__ += "_" + digest(fingerprint(*closure_of(function)).values)
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = CodeCache(function, __file__)
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a helper that is expanded inside the twins that call it."""
    source_digest(function.__code__.co_filename)
    return numba.njit(inline="always", error_model="numpy")(function)


def intrinsic(function: Callable[..., Any]) -> Any:
    """Make a helper that writes LLVM code. Its callers leave out the first argument."""
    source_digest(function.__code__.co_filename)
    return extending.intrinsic(function)
