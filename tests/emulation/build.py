"""Build unmodified CUDA source with g++ and launch its kernels on the CPU.

Beyond what a GPU checks, a launch fails on an access outside its array arguments, a scalar of the wrong type,
an integer division by zero, and a barrier or warp operation that some thread never reaches, even by returning.
Under AddressSanitizer, it also fails on leaving a local, constant or device array through a pointer.
Line numbers in errors count from the start of the source text.
"""

import ctypes
import hashlib
import math
import operator
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

# The emulated device has the limits of compute capability 7.5, the lowest supported, and two multiprocessors.
MULTIPROCESSORS = 2
THREADS_PER_MULTIPROCESSOR = 1024
BLOCKS_PER_MULTIPROCESSOR = 16
MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)

_HERE = Path(__file__).parent
_COMMON_FLAGS = ("-std=c++17", "-fPIC", "-fno-plt", "-fno-exceptions", "-U_FORTIFY_SOURCE")
_SCHEDULER_FLAGS = ("-O2", "-shared", "-fno-semantic-interposition", "-Wl,-Bsymbolic-functions")
_KERNEL_FLAGS = (
    *("-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno", "-fsigned-char"),
    *("-fvisibility=hidden", "-fno-gnu-unique", "-fno-threadsafe-statics", "-Werror=return-type"),
    "-fsanitize=bounds,integer-divide-by-zero",
)
# Either sanitizer makes each access call the scheduler. They cannot be combined.
_THREAD_FLAGS = ("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0")
_ADDRESS_FLAGS = (
    *("-fsanitize=address", "--param=asan-instrumentation-with-call-threshold=0"),
    "--param=asan-use-after-return=0",  # locals stay on their thread's own stack
)
_ADDRESS_LINKING = (
    *(f"-Wl,--wrap=__asan_{access}{size}" for access in ("load", "store") for size in (1, 2, 4, 8, 16, "N")),
    "-lasan",
)
_CUDA_MACROS = ("-D__CUDACC__", "-D__CUDACC_RTC__", "-D__CUDA_ARCH__=750")
_BOUNDS = r"(?:__launch_bounds__\s*\(((?:[^()]|\([^()]*\))*)\)\s*)?"
_KERNEL = re.compile(rf'extern\s*"C"\s*__global__\s+{_BOUNDS}void\s+{_BOUNDS}(\w+)\s*\(')
_PYTHON_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}
_launch_lock = threading.Lock()  # the scheduler's state is global


class BuildError(Exception):
    """g++ refused the source, or the source has no such kernel."""


class LaunchError(Exception):
    """The grid, the block or the arguments do not suit the kernel."""


class KernelError(Exception):
    """A running kernel left its arrays, deadlocked or divided by zero."""


def available() -> bool:
    """Whether kernels can be built here."""
    return sys.platform == "linux" and shutil.which("g++") is not None


def sanitized() -> bool:
    """Whether this process has AddressSanitizer's library, as under ``tests/sanitized``."""
    return sys.platform == "linux" and hasattr(ctypes.CDLL(None), "__asan_init")


def resident_blocks(threads):
    """How many blocks of this many threads fit on one multiprocessor."""
    return min(BLOCKS_PER_MULTIPROCESSOR, THREADS_PER_MULTIPROCESSOR // (32 * math.ceil(threads / 32)))


def _gxx(*arguments, source=""):
    command, environment = ["g++", *map(str, arguments)], os.environ | {"LD_PRELOAD": ""}
    result = subprocess.run(command, input=source, capture_output=True, encoding="utf-8", env=environment)
    if result.returncode:
        raise BuildError(result.stderr)
    return result.stdout


@cache
def _cache_folder():
    """A folder that only this user can write to, since the code in it gets loaded."""
    folder = Path(tempfile.gettempdir()) / f"gpuseg-emulation-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise BuildError(f"others can write to {folder}; remove it, or set TMPDIR")
    return folder


def _cached_library(inputs, build):
    """The library for `inputs`. `build(path)` makes it aside, so other processes never see half of one."""
    path = _cache_folder() / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch) / path.name
            build(draft)
            draft.replace(path)
    return path


@cache
def _scheduler():
    """The path of the scheduler's library, and its launch function."""
    flags = (*_COMMON_FLAGS, *_SCHEDULER_FLAGS)
    texts = [(_HERE / name).read_bytes() for name in ("scheduler.cpp", "shim.h")]
    inputs = (texts, flags, _gxx("--version"), _gxx("-dumpmachine"))
    path = _cached_library(inputs, lambda draft: _gxx(*flags, _HERE / "scheduler.cpp", "-ldl", "-o", draft))
    launch = ctypes.CDLL(str(path)).emu_launch
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    launch.argtypes = (pointer, pointer, integer, pointer, pointer, integer, ctypes.c_uint64)
    launch.restype = ctypes.c_char_p
    return path, launch


@cache
def _module(source, options):
    scheduler, _ = _scheduler()
    language = [option for option in options if option.startswith(("-D", "-U", "-std=", "--std="))]
    hooks, linking = (_ADDRESS_FLAGS, _ADDRESS_LINKING) if sanitized() else (_THREAD_FLAGS, ())
    flags = (*_COMMON_FLAGS, *_KERNEL_FLAGS, *hooks, *_CUDA_MACROS, *language, "-x", "c++")

    def build(draft):
        kernels = _KERNEL.findall(_gxx(*flags, "-E", "-P", "-", source=source))
        exports = "".join(f"EMU_EXPORT({name}, {before or after or MAX_THREADS})\n" for before, after, name in kernels)
        text = f'#line 1 "source.cu"\n{source}\n{exports}'
        _gxx(*flags, "-include", _HERE / "shim.h", "-c", "-", "-o", draft.with_suffix(".o"), source=text)
        # Linking is a step of its own, without -fsanitize, to leave out the libraries whose hooks it replaces.
        _gxx("-shared", "-Wl,--no-undefined", draft.with_suffix(".o"), scheduler, *linking, "-o", draft)

    return ctypes.CDLL(str(_cached_library((source, flags, str(scheduler), _KERNEL.pattern), build)))


class _Entry(ctypes.Structure):
    """The leading fields of ``emu::Kernel``."""

    _fields_ = (("call", ctypes.c_void_p), ("signature", ctypes.c_char_p), ("max_threads", ctypes.c_int))


def _dimensions(what, sizes, limits):
    if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
        raise LaunchError(f"{what} must be a tuple of 1 to 3 sizes, not {sizes!r}")
    sizes = (*map(operator.index, sizes), 1, 1)[:3]
    if not all(1 <= size <= limit for size, limit in zip(sizes, limits, strict=True)):
        raise LaunchError(f"{what} {sizes} must lie between (1, 1, 1) and {limits}")
    return sizes


def _describe(kind, size):
    return {"p": "an array", "V": f"a struct of {size} bytes"}.get(kind) or f"a scalar of kind {kind}{size}"


class Kernel:
    """One ``extern "C" __global__`` function of `source`. Of NVRTC's `options`, only -D, -U and -std matter."""

    def __init__(self, source, name, options=()):
        self.name = name
        module = _module(source, tuple(options))
        try:
            self._entry = _Entry.in_dll(module, f"emu_kernel_{name}")
        except ValueError:
            raise BuildError(f'the source has no extern "C" __global__ function named {name}') from None
        signature = self._entry.signature
        self._parameters = [(chr(kind), size) for kind, size in zip(signature[::2], signature[1::2], strict=True)]
        self.max_threads = min(self._entry.max_threads, MAX_THREADS)

    def __call__(self, grid, block, args, *, cooperative=False, seed=0):
        """Run to the end. NumPy arrays in `args` are the device's memory; the same `seed` repeats a schedule."""
        grid = _dimensions(f"{self.name}: grid", grid, MAX_GRID)
        block = _dimensions(f"{self.name}: block", block, MAX_BLOCK)
        threads = math.prod(block)
        if threads > self.max_threads:
            raise LaunchError(f"{self.name}: a block has {threads} threads, and the limit is {self.max_threads}")
        if cooperative and math.prod(grid) > (limit := MULTIPROCESSORS * resident_blocks(threads)):
            raise LaunchError(f"{self.name}: the cooperative grid {grid} exceeds the {limit} blocks that fit at once")
        if len(args) != len(self._parameters):
            raise LaunchError(f"{self.name} takes {len(self._parameters)} arguments, not {len(args)}")

        packed = [self._pack(position, arg) for position, arg in enumerate(args)]
        values = (ctypes.c_char_p * len(args))(*(raw for raw, _ in packed))
        ranges = (ctypes.c_uint64 * (2 * len(args)))(*(number for _, extent in packed for number in extent))
        shape = (ctypes.c_uint * 6)(*grid, *block)
        mixed_seed = int.from_bytes(hashlib.sha256(repr((int(seed), self.name, grid)).encode()).digest()[:8])
        _, launch = _scheduler()
        with _launch_lock:
            error = launch(ctypes.byref(self._entry), shape, len(args), values, ranges, cooperative, mixed_seed)
        if error:
            raise KernelError(f"{self.name}, seed {seed}, {error.decode()}")

    def _pack(self, position, arg):
        """The bytes that the kernel receives, and the (start, size) of the memory that they let it reach."""
        extent = (0, 0)
        if type(arg) in _PYTHON_SCALARS:
            arg = _PYTHON_SCALARS[type(arg)](arg)
        if isinstance(arg, np.generic):
            given, raw = (arg.dtype.kind, arg.itemsize), arg.tobytes()
        elif arg is None or (isinstance(arg, np.ndarray) and arg.size == 0):
            given, raw = ("p", 8), bytes(8)
        elif isinstance(arg, np.ndarray):
            low, high = byte_bounds(arg)
            given, raw, extent = ("p", 8), arg.ctypes.data.to_bytes(8, sys.byteorder), (low, high - low)
        else:
            raise LaunchError(f"{self.name}: argument {position} has the unsupported type {type(arg).__name__}")
        if given != (expected := self._parameters[position]):
            raise LaunchError(
                f"{self.name}: argument {position} must be {_describe(*expected)}, not {_describe(*given)}"
            )
        return raw, extent
