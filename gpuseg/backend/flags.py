"""The places of the True values in an array, on the CPU. NumPy's loop branches on each, or on each run of them."""

import numpy as np

from gpuseg.twins._jit import twin
from gpuseg.twins._simd import load, plus, spread_whole, store

FEW = 1 << 13
#: For each set of eight flags, the places of those that are True; and how many they are.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_PLACES, _COUNTS = np.argsort(1 - _BITS, axis=1, kind="stable").ravel(), _BITS.sum(axis=1, dtype=np.int64)


def flatnonzero(flags: np.ndarray) -> np.ndarray:
    if flags.size < FEW:
        return np.flatnonzero(flags)
    places = np.empty(np.count_nonzero(flags) + 8, np.int64)
    _list(np.packbits(flags.ravel(), bitorder="little"), _PLACES, _COUNTS, places)
    return places[:-8]


@twin
def _list(sets: np.ndarray, inside: np.ndarray, counts: np.ndarray, places: np.ndarray) -> None:
    found = 0
    for index, flags in enumerate(sets):
        store(places, found, plus(load(inside, 8 * flags), spread_whole(8 * index)))
        found += counts[flags]
