"""Compile CUDA source with the NVRTC of the ``nvidia-cuda-nvrtc`` wheel, which needs no driver."""

import ctypes
from functools import cache
from importlib import metadata


class CompileError(Exception):
    """NVRTC reported an error or a warning. The message is its log."""


@cache
def _library():
    try:
        files = {file.name: file for file in metadata.files("nvidia-cuda-nvrtc") or ()}
    except metadata.PackageNotFoundError:
        return None
    library = None
    # NVRTC opens its builtins by bare name, which finds them only if they are already loaded.
    for prefix in ("libnvrtc-builtins.so", "libnvrtc.so"):
        name = next((name for name in files if name.startswith(prefix)), None)
        if name is None:
            return None
        library = ctypes.CDLL(str(files[name].locate()))
    library.nvrtcGetErrorString.restype = ctypes.c_char_p
    return library


def available() -> bool:
    """Whether the wheel is installed."""
    return _library() is not None


def compile_source(source: str, options: tuple[str, ...], arch: str) -> bytes:
    """Return the cubin of `source` for an `arch` such as "sm_90". Errors and warnings raise `CompileError`."""
    nvrtc = _library()
    if nvrtc is None:
        raise RuntimeError("NVRTC is missing; install nvidia-cuda-nvrtc")
    program = ctypes.c_void_p()

    def check(status, log=""):
        if status or log:
            outcome = nvrtc.nvrtcGetErrorString(status).decode() if status else "warnings"
            raise CompileError(f"{outcome} for {arch}:\n{log}")

    def fetch(get_size, get_bytes):
        size = ctypes.c_size_t()
        check(get_size(program, ctypes.byref(size)))
        buffer = ctypes.create_string_buffer(size.value)
        check(get_bytes(program, buffer))
        return buffer.raw

    flags = [flag.encode() for flag in (*options, "-ftz=true", f"-arch={arch}")]  # CuPy always adds -ftz=true
    check(nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"source.cu", 0, None, None))
    try:
        status = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
        log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        check(status, log.rstrip(b"\0").decode(errors="replace").strip())
        return fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
