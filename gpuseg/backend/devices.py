"""Which device a call runs on."""

import os
import re
from dataclasses import dataclass
from functools import cache

from gpuseg.backend.base import Backend
from gpuseg.backend.cpu import CpuBackend
from gpuseg.backend.cuda import CudaBackend

CPU = CpuBackend()

_AFTER_FORK = 'CUDA does not survive fork; start worker processes with the "spawn" method'


@dataclass(frozen=True)
class Gpus:
    count: int
    #: Why the count is 0, and the fix.
    problem: str = ""


@cache
def _probe() -> tuple[Gpus, int]:
    """Return the usable GPUs, and the process that looked."""
    try:
        import cupy

        count = cupy.cuda.runtime.getDeviceCount()
        gpus = Gpus(count, "" if count else "no CUDA device is visible; check CUDA_VISIBLE_DEVICES")
        if count:
            cupy.cuda.nvrtc.getVersion()  # loads the compiler, which is installed apart from the driver
    except Exception as error:  # a broken CUDA install raises all kinds
        cause = " ".join(str(error).split())
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            gpus = Gpus(0, 'CuPy is not installed; install gpuseg with the extra "cuda12" or "cuda13"')
        elif "cudaErrorInitializationError" in cause:
            gpus = Gpus(0, _AFTER_FORK)
        else:
            gpus = Gpus(0, f'CUDA did not start ({cause}); check that the driver suits the extra "cuda12" or "cuda13"')
    return gpus, os.getpid()


def usable_gpus() -> Gpus:
    gpus, process = _probe()
    return Gpus(0, _AFTER_FORK) if gpus.count and process != os.getpid() else gpus


@cache
def _cuda_backend(index: int) -> CudaBackend:
    return CudaBackend(index)


def select_backend(device: object, home: int | None = None) -> Backend:
    """Return the backend for a ``device`` argument. ``home`` is the GPU that holds the input, if any."""
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(device))
    if not match:
        raise ValueError(f'device={device!r} is unknown; use "auto", "cpu", "cuda" or "cuda:N"')
    if match[0] == "cpu":
        return CPU
    gpus = usable_gpus()
    if not gpus.count:
        if match[0] == "auto":
            return CPU
        raise RuntimeError(f'device={device!r} is not usable: {gpus.problem}, or use device="cpu"')
    import cupy

    index = int(match[1]) if match[1] else cupy.cuda.runtime.getDevice() if home is None else home
    if index >= gpus.count:
        raise ValueError(f"device={device!r} does not exist; use cuda:0 to cuda:{gpus.count - 1}")
    return _cuda_backend(index)
