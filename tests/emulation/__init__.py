"""Checks of GPU code that need no GPU.

`nvrtc` compiles CUDA source, `build` runs it on the CPU, and `fake_cupy` stands in for CuPy on top of that.
None of them says anything about speed or about a GPU's memory model.
"""

import sys
from contextlib import contextmanager

from . import fake_cupy, fake_cupyx, fake_memory, fake_streams

__all__ = ["fake_cupy", "fake_cupyx", "fake_memory", "fake_streams", "installed"]
_NAMES = ("cupy", "cupyx")


@contextmanager
def installed():
    """Make ``import cupy`` give the stand-in, and put back what was there afterwards."""

    def remove_cupy():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in _NAMES}

    previous = remove_cupy()
    sys.modules.update({"cupy": fake_cupy, **fake_cupy._SUBMODULES, **fake_cupyx.MODULES})
    try:
        yield fake_cupy
    finally:
        remove_cupy()
        sys.modules.update(previous)
