"""Callers' arrays, of any library, as NumPy or CuPy arrays; and results as the callers' kind."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array
from gpuseg.backend.devices import CPU, select_backend, usable_gpus
from gpuseg.backend.dlpack import GPU_DEVICES, to_host
from gpuseg.io import Image


class Given(NamedTuple):
    #: A view of the caller's data, wherever a view is possible.
    array: Array
    #: The GPU that holds it.
    gpu: int | None
    #: Turns a result, from any device, into the caller's kind of array on the caller's device.
    give_back: Callable[[Array], Any]


def is_instance(value: object, module: str, name: str) -> bool:
    """Test for a class of an optional library without importing the library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def take_array(name: str, value: Any, *, may_be_empty: bool = False) -> Given:
    """Accept an array of real numbers, as the argument ``name``."""
    if isinstance(value, Image):
        raise TypeError(f"{name} is a gpuseg.io.Image, and not an array; give its .pixels")
    given = _take_tensor(value) if is_instance(value, "torch", "Tensor") else _take(name, value)
    if given.array.dtype.kind not in "buif":
        found = f"dtype {given.array.dtype}" if given.array.ndim else f"the {type(value).__name__} {value!r:.60}"
        fix = "; for a file, pass gpuseg.io.read_image(path)" if not given.array.ndim else "; give integers or floats"
        raise TypeError(f"{name} must be an array of real numbers, not {found}{fix}")
    if not (given.array.size or may_be_empty):
        raise ValueError(f"{name} is empty, with shape {given.array.shape}; give at least one value")
    return given


def _take(name: str, value: Any) -> Given:
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack_device__"):
        kind, gpu = value.__dlpack_device__()
        if kind in GPU_DEVICES and gpu in usable_gpus().usable:
            return _take_from_gpu(value, gpu)
        if is_instance(value, "cupy", "ndarray"):
            return _take_from_unfit_gpu(value)
        if kind in GPU_DEVICES or not hasattr(value, "__array__"):
            value = to_host(value)
    try:
        return Given(np.asarray(value), None, CPU.adopt)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error} Give rows of one length.") from None


def _take_from_gpu(value: Any, gpu: int) -> Given:
    home = select_backend("cuda", gpu)

    def give_back(result: Array) -> Array:
        with home.active():
            return home.adopt(result)

    with home.active():  # DLPack orders this device's current stream after the producer's work
        return Given(value if isinstance(value, home.xp.ndarray) else home.xp.from_dlpack(value), gpu, give_back)


def _take_from_unfit_gpu(array: Array) -> Given:
    """A card that cannot run the kernels still holds CuPy's arrays, and gets the result back through the host."""
    card = array.device

    def give_back(result: Array) -> Array:
        with card:
            return sys.modules["cupy"].asarray(CPU.adopt(result))

    return Given(array.get(), None, give_back)


def _take_tensor(tensor: Any) -> Given:
    torch, device, plain = sys.modules["torch"], tensor.device, tensor.detach()
    if plain.is_floating_point() and plain.dtype not in (torch.float16, torch.float32, torch.float64):
        plain = plain.float()  # NumPy has no bfloat16
    if not (plain.is_cuda and device.index in usable_gpus().usable):
        return Given(plain.numpy(force=True), None, lambda result: torch.from_numpy(CPU.adopt(result)).to(device))
    given = _take_from_gpu(plain, device.index)

    def give_back(result: Array) -> Any:
        # A tensor in CuPy's memory would be reused as soon as it was dropped, under whatever PyTorch's stream had
        # yet to read. A clone is PyTorch's own. Each exchange makes the taker's stream wait for the giver's.
        with (home := select_backend("cuda", device.index)).active():
            borrowed = torch.from_dlpack(given.give_back(result))
            tensor = borrowed.clone()
            home.xp.from_dlpack(tensor)  # so that the clone is made before the borrowed memory is reused
        return tensor

    return given._replace(give_back=give_back)
