"""A stable argsort for the CPU.

Each key's leading bits and its index share one word, and the words get a radix sort. The few keys whose leading bits
agree, and which are out of order by their other bits, are then sorted again by those bits.

NumPy's sort of the words would depend on the CPU: on AMD's Zen 4, its AVX-512 code takes nine times as long as this.
"""

from itertools import pairwise

import numpy as np

from gpuseg.backend.threads import even_shares, map_on_threads, threads_at_hand
from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, twin
from gpuseg.twins._simd import prefetch

FEWEST = 1200  # keys; NumPy sorts fewer in the time that the digits' tables take
#: A digit's buckets should fit in the first cache. The top one is mostly a float's exponent, and uses few of its own.
DIGIT_BITS, TOP_BITS = 10, 15
LEAST_SHARE = 1 << 18  # words; fewer are sorted faster in one core's cache
LARGEST_SHARE = 1 << 24  # words; Ctrl-C waits for one pass over these
STRETCH = 64  # words that vector instructions search for ties at once
SHORT_RUN = 48  # up to this many keys are put in order by insertion


def argsort(keys: np.ndarray, ties: np.ndarray | None = None) -> np.ndarray:
    """Return the stable order of ``uint64`` keys, with equal ones in order of ``ties``."""
    if len(keys) < FEWEST:
        return np.lexsort([keys] if ties is None else [ties, keys]).astype(np.int64, copy=False)
    if ties is None and _is_sorted(keys):
        return np.arange(len(keys), dtype=np.int64)
    index_bits, key_bits = len(keys).bit_length(), int(keys.max()).bit_length()
    leading = min(key_bits, TOP_BITS + max(index_bits - 1, DIGIT_BITS), 64 - index_bits)  # enough to make ties rare
    dropped, least, digits = key_bits - leading, keys.min(), _digits(index_bits, leading)
    words, spare = np.empty_like(keys), np.empty_like(keys)
    packed, other = (spare, words) if len(digits) % 2 else (words, spare)  # so that the last pass writes the words
    lightest = _pack(keys, at(dropped), at(index_bits), least, packed)
    if ties is None and 4 * lightest > len(keys):  # a flat area's edges all weigh the least, and are in order already
        _pack_least_first(keys, at(dropped), at(index_bits), least, lightest, packed)
        other[:lightest] = packed[:lightest]
    else:
        lightest = 0
    rest, shares = words[lightest:], _shares(len(keys) - lightest)
    for digit in digits:
        _sort_by_digit(packed[lightest:], digit, shares, other[lightest:])
        packed, other = other, packed
    if ties is None and not dropped:
        words &= at((1 << index_bits) - 1)
        return words.view(np.int64)
    if len(shares) > 1:  # no run of equal leading bits is divided
        firsts = rest[[share.start for share in shares]] >> at(index_bits) << at(index_bits)
        shares = [slice(*ends) for ends in pairwise([*np.searchsorted(rest, firsts), len(rest)])]
    map_on_threads(lambda share: _finish(keys, ties, dropped, index_bits, rest[share], spare[share]), shares)
    return words.view(np.int64)


def _digits(index_bits: int, leading: int) -> list[range]:
    """Divide a word's leading bits into digits, lowest first. Few words repay no large table."""
    low, lower = index_bits, max(leading - min(TOP_BITS, max(index_bits - 3, DIGIT_BITS)), 0)
    count = -(-lower // DIGIT_BITS)
    starts = [low + lower * digit // count for digit in range(count)]
    return [range(*ends) for ends in pairwise([*starts, low + lower, low + leading])]


def _shares(words: int) -> list[slice]:
    count = words // LARGEST_SHARE + 1
    if words >= 2 * LEAST_SHARE:
        count = max(min(threads_at_hand(), words // LEAST_SHARE), count)
    return even_shares(words, count)


def _sort_by_digit(words: np.ndarray, digit: range, shares: list[slice], out: np.ndarray) -> None:
    """Write the words in the stable order of one digit."""
    low, table = at(digit.start), np.zeros((len(shares), 1 << len(digit)), np.uint64)
    rows = list(zip(shares, table, strict=True))
    map_on_threads(lambda row: _count_digits(words[row[0]], low, row[1]), rows)
    _counts_to_places(table)
    map_on_threads(lambda row: _scatter(words[row[0]], low, row[1], out), rows)


def _finish(
    keys: np.ndarray, ties: np.ndarray | None, dropped: int, index_bits: int, words: np.ndarray, spare: np.ndarray
) -> None:
    """Turn sorted words into the indices of their keys, in the exact order."""
    places, rest = spare.view(np.int64), np.empty_like(words)
    unsorted = _unpack(keys, keys if ties is None else ties, at(dropped), at(index_bits), words, places, rest)
    if unsorted:
        order, places, rest = words.view(np.int64), places[:unsorted], rest[:unsorted]
        if ties is not None:
            rest = rest.take(_reorder(order, places, ties.take(order.take(places))))
        _reorder(order, places, rest)


def _reorder(order: np.ndarray, places: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Sort the entries at ``places`` by ``keys``, and return how they moved."""
    moves = argsort(keys)
    order[places] = order.take(places.take(moves))
    return moves


@twin
def _is_sorted(keys: np.ndarray) -> bool:
    index = 1
    while index < len(keys) and keys[at(index - 1)] <= keys[at(index)]:
        index += 1
    return index >= len(keys)


@twin
def _pack(keys: np.ndarray, dropped: int, index_bits: int, least: int, words: np.ndarray) -> int:
    """Fill in the words, and count the keys that are the least."""
    count = 0
    for index in range(len(keys)):
        words[index] = keys[index] >> dropped << index_bits | at(index)
        count += keys[index] == least
    return count


@twin
def _pack_least_first(
    keys: np.ndarray, dropped: int, index_bits: int, least: int, count: int, words: np.ndarray
) -> None:
    """The least keys become plain indices."""
    front, back = 0, count
    for index in range(len(keys)):
        is_least = keys[index] == least
        leading = at(0) if is_least else keys[index] >> dropped << index_bits
        words[at(front if is_least else back)] = leading | at(index)
        front, back = front + is_least, back + 1 - is_least


@twin
def _count_digits(words: np.ndarray, low: int, counts: np.ndarray) -> None:
    mask = at(len(counts) - 1)
    for index in range(len(words)):
        counts[words[index] >> low & mask] += at(1)


@twin
def _counts_to_places(table: np.ndarray) -> None:
    place = at(0)
    for digit in range(table.shape[1]):
        for share in range(len(table)):
            table[share, digit], place = place, place + table[share, digit]


@twin
def _scatter(words: np.ndarray, low: int, places: np.ndarray, out: np.ndarray) -> None:
    mask, last = at(len(places) - 1), at(len(out) - 1)
    for index in range(len(words)):
        word = words[index]
        place = places[word >> low & mask]
        out[place], places[word >> low & mask] = word, place + at(1)
        prefetch(out, min(place + at(4), last))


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
    """Reduce the words to indices, and sort the short runs of equal leading bits.

    Lists the places of the long runs that are still out of order, with new keys that will sort them.
    """
    index_mask, dropped_mask = (at(1) << index_bits) - at(1), (at(1) << dropped) - at(1)
    tied, follows, work = 0, False, 0
    for start in range(0, len(words), STRETCH):
        stop, any_tied = min(start + STRETCH, len(words) - 1), follows
        for place in range(start, stop):
            any_tied |= words[at(place)] ^ words[at(place + 1)] <= index_mask
        for place in range(start, stop if any_tied else start):
            precedes = words[at(place)] ^ words[at(place + 1)] <= index_mask
            places[at(tied)] = place
            tied, follows = tied + (precedes | follows), precedes
    if follows:
        places[at(tied)] = len(words) - 1
        tied += 1
    # This loop has no branches, so its cache misses overlap.
    seconds = np.empty(tied, np.uint64)
    for item in range(tied):
        index = words[at(places[item])] & index_mask
        rest[item], seconds[item] = keys[index], ties[index]
        work = pace(work + CACHE_MISS)

    # Most runs are of equal keys, and in order. Looking only for a step down spares a branch at the end of each.
    listed, runs, stop = 0, at(0), 0
    for step in range(1, tied):
        key, last = rest[at(step)], rest[at(step - 1)]
        if (step <= stop) | (last < key) | (last == key) & (seconds[at(step - 1)] <= seconds[at(step)]):
            continue
        start, earliest, stop = step - 1, stop, step + 1
        while start > earliest and rest[at(start - 1)] ^ key <= dropped_mask:
            start -= 1
        while stop < tied and rest[at(stop)] ^ key <= dropped_mask:
            stop += 1
        if stop - start <= SHORT_RUN:
            shift = places[at(start)] - start
            for item in range(step, stop):
                key, tie, word, hole = rest[at(item)], seconds[at(item)], words[at(item + shift)], item
                while hole > start and (rest[at(hole - 1)], seconds[at(hole - 1)]) > (key, tie):
                    rest[at(hole)], seconds[at(hole)] = rest[at(hole - 1)], seconds[at(hole - 1)]
                    words[at(hole + shift)] = words[at(hole - 1 + shift)]
                    hole -= 1
                rest[at(hole)], seconds[at(hole)], words[at(hole + shift)] = key, tie, word
        else:
            for item in range(start, stop):
                places[at(listed)], rest[at(listed)] = places[at(item)], runs << dropped | rest[at(item)] & dropped_mask
                listed += 1
            runs += at(1)
        work = pace(work + (stop - start) * CACHE_MISS)
    for place in range(len(words)):
        words[place] &= index_mask
    return listed
