"""A stable argsort for the CPU, built on NumPy's vectorised sort of plain integers.

Each key's leading bits and its index share one word, and the words are sorted. The few keys whose leading bits
agree, and whose other bits are out of order, are then sorted again by those bits.
"""

import numpy as np

from gpuseg.twins._jit import at, twin


def argsort(keys: np.ndarray) -> np.ndarray:
    """Return the stable order of ``uint64`` keys."""
    index_bits = len(keys).bit_length()
    dropped = max(int(keys.max(initial=0)).bit_length() + index_bits - 64, 0)
    words = np.empty_like(keys)
    _pack(keys, at(dropped), at(index_bits), words)
    words.sort()
    places, rest = np.empty(len(keys), np.int64), np.empty_like(keys)
    unsorted = _unpack(keys, at(dropped), at(index_bits), words, places, rest)
    order = words.view(np.int64)
    if unsorted:
        places = places[:unsorted]
        order[places] = order.take(places.take(argsort(rest[:unsorted])))
    return order


@twin
def _pack(keys: np.ndarray, dropped: int, index_bits: int, words: np.ndarray) -> None:
    for index in range(len(keys)):
        words[index] = keys[index] >> dropped << index_bits | at(index)


@twin
def _unpack(
    keys: np.ndarray, dropped: int, index_bits: int, words: np.ndarray, places: np.ndarray, rest: np.ndarray
) -> int:
    """Reduce the words to indices. List the places of runs still out of order, with new keys that will sort them."""
    index_mask, dropped_mask = (at(1) << index_bits) - at(1), (at(1) << dropped) - at(1)
    listed, runs, start = 0, at(0), 0
    while dropped and start < len(words) - 1:
        stop = start + 1
        while stop < len(words) and words[at(stop)] ^ words[at(start)] <= index_mask:
            stop += 1
        if stop - start > 1:
            previous, ordered = at(0), True
            for place in range(start, stop):
                key = runs << dropped | keys[words[at(place)] & index_mask] & dropped_mask
                places[at(listed + place - start)], rest[at(listed + place - start)] = place, key
                ordered &= previous <= key
                previous = key
            if not ordered:
                listed += stop - start
                runs += at(1)
        start = stop
    for place in range(len(words)):
        words[place] &= index_mask
    return listed
