"""Devices. Nothing outside this package knows whether it runs on NumPy or CuPy."""

from gpuseg.backend.base import Array, Backend
from gpuseg.backend.devices import select_backend

__all__ = ["Array", "Backend", "select_backend"]
