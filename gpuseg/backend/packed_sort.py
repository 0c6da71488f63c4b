"""A stable argsort for the CPU, built on NumPy's vectorised sort of plain integers.

Each key's leading bits and its index share one word, and the words are sorted. The few keys whose leading bits
agree, and which are out of order by their other bits, are then sorted again by those bits.
"""

import numpy as np

from gpuseg.backend.threads import map_on_threads
from gpuseg.twins._checkpoint import checkpoint
from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin

LONGEST_SORT = 1 << 24  # words; Ctrl-C waits for one call of NumPy


def argsort(keys: np.ndarray, ties: np.ndarray | None = None) -> np.ndarray:
    """Return the stable order of ``uint64`` keys, with equal ones in order of ``ties``."""
    index_bits = len(keys).bit_length()
    dropped = max(int(keys.max(initial=0)).bit_length() + index_bits - 64, 0)
    words = np.empty_like(keys)
    _pack(keys, at(dropped), at(index_bits), words)
    _sort(words)
    places, rest = np.empty(len(keys), np.int64), np.empty_like(keys)
    unsorted = _unpack(keys, keys if ties is None else ties, at(dropped), at(index_bits), words, places, rest)
    order = words.view(np.int64)
    if unsorted:
        places, rest = places[:unsorted], rest[:unsorted]
        if ties is not None:
            rest = rest.take(_reorder(order, places, ties.take(order.take(places))))
        _reorder(order, places, rest)
    return order


def _sort(words: np.ndarray) -> None:
    checkpoint()
    if len(words) <= LONGEST_SORT:
        words.sort()
    else:
        words.partition(middle := len(words) // 2)
        map_on_threads(_sort, [words[:middle], words[middle:]])


def _reorder(order: np.ndarray, places: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Sort the entries at ``places`` by ``keys``, and return how they moved."""
    moves = argsort(keys)
    order[places] = order.take(places.take(moves))
    return moves


@twin
def _pack(keys: np.ndarray, dropped: int, index_bits: int, words: np.ndarray) -> None:
    for index in range(len(keys)):
        words[index] = keys[index] >> dropped << index_bits | at(index)


@twin
def _unpack(
    keys: np.ndarray,
    ties: np.ndarray,
    dropped: int,
    index_bits: int,
    words: np.ndarray,
    places: np.ndarray,
    rest: np.ndarray,
) -> int:
    """Reduce the words to indices. List the places of runs still out of order, with new keys that will sort them."""
    index_mask, dropped_mask = (at(1) << index_bits) - at(1), (at(1) << dropped) - at(1)
    listed, runs, start, work = 0, at(0), 0, 0
    while start < len(words) - 1:
        stop = start + 1
        while stop < len(words) and words[at(stop)] ^ words[at(start)] <= index_mask:
            stop += 1
        if stop - start > 1:
            last_key, last_tie, ordered = at(0), at(0), True
            for place in range(start, stop):
                index = words[at(place)] & index_mask
                key, tie = runs << dropped | keys[index] & dropped_mask, ties[index]
                places[at(listed + place - start)], rest[at(listed + place - start)] = place, key
                ordered &= (last_key < key) | (last_key == key) & (last_tie <= tie)
                last_key, last_tie = key, tie
            if not ordered:
                listed += stop - start
                runs += at(1)
            work = pace(work + (stop - start) * CACHE_MISS)
        start = stop
    for place in range(len(words)):
        words[place] &= index_mask
    return listed
