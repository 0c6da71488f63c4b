"""Arrays of other libraries, on the host."""

from typing import Any

import numpy as np

CPU_DEVICE = 1
GPU_DEVICES = (2, 13, 10)  # CUDA's device and managed memory, and ROCm's


def to_host(value: Any) -> np.ndarray:
    """Return an array that speaks DLPack as a NumPy array. It is copied only if it is on another device."""
    if hasattr(value, "detach"):  # PyTorch before 2.9 cannot be asked for a device through DLPack
        value = value.detach()
        value = value.cpu() if hasattr(value, "cpu") else value
    return np.from_dlpack(value) if value.__dlpack_device__()[0] == CPU_DEVICE else np.from_dlpack(value, device="cpu")
