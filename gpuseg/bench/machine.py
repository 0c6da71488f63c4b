"""The hardware and software that a figure or a fault was seen on."""

import platform
import re
from contextlib import suppress
from pathlib import Path

import gpuseg
from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU, usable_gpus

_PACKAGES = (
    *("numpy", "scipy", "numba", "cupy", "cupy-cuda12x", "cupy-cuda13x", "tifffile", "imagecodecs", "OpenImageIO"),
    *("torch", "distributed", "scikit-image", "opencv-contrib-python", "opencv-contrib-python-headless"),
)


def describe_machine() -> dict[str, str]:
    """Return the devices, and the versions of the packages that matter and are installed."""
    from importlib import metadata

    gpus = usable_gpus()
    facts = {
        "gpuseg": gpuseg.__version__,
        "python": f"{platform.python_version()} on {platform.platform()}",
        "default device": select_backend("auto").name,
        "cpu": f"{_processor()}; {gpuseg.get_threads()} threads; {CPU.free_memory() / 2**30:.1f} GiB free",
    }
    facts |= {f"cuda:{index}": _card(index) for index in range(gpus.count)} or {"gpu": f"none: {gpus.problem}"}
    facts |= {f"cuda:{index}": f"not usable: {why}" for index, why in gpus.unfit.items()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            facts[package] = metadata.version(package)
    return facts


def _processor() -> str:
    with suppress(OSError, IndexError):
        return re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    return platform.processor() or platform.machine()


def _card(index: int) -> str:
    import cupy

    runtime = cupy.cuda.runtime
    card, driver = runtime.getDeviceProperties(index), runtime.driverGetVersion()
    return (
        f"{card['name'].decode()}; compute capability {card['major']}.{card['minor']}; "
        f"{card['totalGlobalMem'] / 2**30:.1f} GiB; driver for CUDA {driver // 1000}.{driver % 1000 // 10}"
    )
