"""Which device a call runs on."""

import os
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from gpuseg.backend.base import Backend
from gpuseg.backend.cpu import CpuBackend
from gpuseg.backend.cuda import CudaBackend

CPU = CpuBackend()

LEAST_CAPABILITY = 75  # 7.5, for which the kernels are written
_AFTER_FORK = 'CUDA does not survive fork; start worker processes with the "spawn" method'


@dataclass(frozen=True)
class Gpus:
    #: The visible cards, or 0 if none of them is usable.
    count: int
    #: Why the count is 0, and the fix.
    problem: str = ""
    #: Why each of these cards cannot run the kernels.
    unfit: dict[int, str] = field(default_factory=dict)

    @property
    def usable(self) -> list[int]:
        return [index for index in range(self.count) if index not in self.unfit]


@cache
def _probe() -> tuple[Gpus, int]:
    """Return the usable GPUs, and the process that looked."""
    try:
        import cupy

        gpus = _visible_gpus(cupy)
        if gpus.count:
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


def _visible_gpus(cupy: Any) -> Gpus:
    if cupy.cuda.runtime.is_hip:
        return Gpus(0, "this CuPy is built for ROCm, and the kernels need an NVIDIA card")
    count, unfit = cupy.cuda.runtime.getDeviceCount(), {}
    for index in range(count):
        if (capability := int(cupy.cuda.Device(index).compute_capability)) < LEAST_CAPABILITY:
            unfit[index] = (
                f"cuda:{index} has compute capability {capability / 10}, "
                f"and the kernels need a card of {LEAST_CAPABILITY / 10} or later"
            )
    if len(unfit) < count:
        return Gpus(count, unfit=unfit)
    return Gpus(0, "; ".join(unfit.values()) or "no CUDA device is visible; check CUDA_VISIBLE_DEVICES")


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
    if index in gpus.unfit:
        if match[1]:
            raise RuntimeError(f"device={device!r} is not usable: {gpus.unfit[index]}; use cuda:{gpus.usable[0]}")
        index = gpus.usable[0]
    return _cuda_backend(index)
