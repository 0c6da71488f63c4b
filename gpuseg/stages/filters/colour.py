"""Between sRGB working values and CIELAB times 2.55, with the same bits on every device.

The curves are tables, right to about 0.01 on the scale of 255. Values outside sRGB carry straight on.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend

_RGB_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_KNEE = 6 / 29


class Stage(NamedTuple):
    """The arguments of ``bend_and_mix``."""

    curve: np.ndarray
    density: float
    matrix: np.ndarray


def to_lab(backend: Backend, planes: Array) -> Array:
    """Convert ``(3, *shape) float64`` planes. NaN stays NaN."""
    return _convert(backend, planes, _stages()[0])


def from_lab(backend: Backend, planes: Array) -> Array:
    """The inverse of :func:`to_lab`."""
    return _convert(backend, planes, _stages()[1])


def _convert(backend: Backend, planes: Array, stages: Sequence[Stage]) -> Array:
    out = backend.xp.empty(planes.shape, np.float64)
    for curve, density, matrix in stages:
        backend.launch(
            "bend_and_mix", out.size // 3, planes, backend.adopt(curve), len(curve), density, backend.adopt(matrix), out
        )
        planes = out
    return out


@cache
def _stages() -> tuple[list[Stage], list[Stage]]:
    to_xyz, to_opponents = np.eye(4), np.eye(4)
    to_xyz[:3, :3] = _RGB_TO_XYZ / _RGB_TO_XYZ.sum(axis=1, keepdims=True)  # white becomes (1, 1, 1)
    to_opponents[:3] = 2.55 * np.array([[0, 116, 0, -16], [500, -500, 0, 0], [0, 200, -200, 0]])
    code, t = np.linspace(0, 1, 4 * 255 + 1), np.linspace(0, 1, 4096 + 1)
    linear = np.where(code > 0.04045, ((code + 0.055) / 1.055) ** 2.4, code / 12.92)
    cube_root = np.where(t > _KNEE**3, np.cbrt(t), t / (3 * _KNEE**2) + 4 / 29)
    cube = np.where(t > _KNEE, t**3, 3 * _KNEE**2 * (t - 4 / 29))
    encoded = 255 * np.where(t > 0.0031308, 1.055 * t ** (1 / 2.4) - 0.055, 12.92 * t)
    forward = [Stage(linear, 4.0, to_xyz[:3]), Stage(cube_root, 4096.0, to_opponents[:3])]
    backward = [
        Stage(np.arange(2.0), 1.0, np.linalg.inv(to_opponents)[:3]),
        Stage(cube, 4096.0, np.linalg.inv(to_xyz)[:3]),
        Stage(encoded, 4096.0, np.eye(4)[:3]),
    ]
    return forward, backward
