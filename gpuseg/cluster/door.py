"""A caller's points, of any library, as checked ``float64`` rows on one device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import validate_data

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.devices import CPU
from gpuseg.inputs.arrays import take_array

LARGEST = 1e100  # squared distances stay finite
MOST_POINTS = 2**31 - 1


class Points(NamedTuple):
    backend: Backend
    #: ``(n, d) float64``, C-contiguous. It may be the caller's own memory.
    rows: Array
    #: The largest magnitude of a coordinate.
    extent: float
    #: The device that holds the caller's array.
    home: Backend
    #: Turns a result into the caller's kind of array.
    give_back: Callable[[Array], Any]


@contextmanager
def open_points(estimator: Any, X: Any, *, reset: bool = True) -> Iterator[Points]:
    """Check ``X``, record or compare its features as scikit-learn does, and make the estimator's device active."""
    is_foreign = hasattr(X, "__dlpack_device__") and not isinstance(X, np.ndarray)
    given = take_array("X", X if is_foreign else validate_data(estimator, X, reset=reset, dtype=np.float64))
    backend = select_backend(estimator.device, given.gpu)
    with backend.active():
        rows, extent = as_rows(backend, "X", given.array)
        if is_foreign:
            validate_data(estimator, given.array, reset=reset, skip_check_array=True)
        home = CPU if given.gpu is None else select_backend("cuda", given.gpu)
        yield Points(backend, rows, extent, home, given.give_back)


def as_rows(backend: Backend, name: str, array: Array) -> tuple[Array, float]:
    """Return an array's points on the device, and the largest magnitude among their coordinates."""
    if array.ndim != 2 or len(array) > MOST_POINTS:
        raise ValueError(f"{name} has shape {array.shape}; give a row for each point, and at most {MOST_POINTS:,}")
    rows = backend.xp.ascontiguousarray(backend.adopt(array), np.float64)
    extent = float(backend.xp.maximum(rows.max(), -rows.min()))  # host sync: one number
    if not extent <= LARGEST:
        raise ValueError(f"{name} holds {extent:g}; leave out the rows with NaN, infinity or a number past {LARGEST:g}")
    return rows, extent
