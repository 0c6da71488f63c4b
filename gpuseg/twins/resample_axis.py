"""The twin of ``kernels/resample_axis.cu``."""

import numpy as np

from gpuseg.twins._jit import at, inline, twin
from gpuseg.twins._simd import LANES, add_each_within, load, splat, store

TABLE = 1 << 12  # weights that stay in the first-level cache while every line is done
FEWEST_GROUPS = 3  # that repay a table
STEEPEST = 8  # a band that shrinks by more has too many diagonals

#: The kernel's ``length``, ``inner``, ``kept``, ``first``, ``weights`` and ``taps``.
Band = tuple[int, int, int, np.ndarray, np.ndarray, int]


@twin
def resample_axis(
    count: int,
    source: np.ndarray,
    length: int,
    inner: int,
    kept: int,
    first: np.ndarray,
    weights: np.ndarray,
    taps: int,
    out: np.ndarray,
) -> None:
    band = length, inner, kept, first, weights, taps
    if inner >= LANES:
        _by_rows(count, source, band, out)
        return
    # A vector holds several positions, and goes through every diagonal of the band that one of them uses.
    lines = -(-LANES // (kept * inner))  # so many short lines make a group
    made, read = lines * kept * inner, lines * length * inner
    repays = count >= FEWEST_GROUPS * made or (inner == 1 and length == kept)
    groups = count // made if repays and length <= STEEPEST * kept else 0
    _one_by_one((groups * lines, count // (kept * inner)), (0, kept), source, band, out)
    table = np.empty(TABLE + LANES * (LANES * STEEPEST + 2 * taps) if groups else 0, np.float32)  # NaN if unused
    vectors = np.empty((TABLE // LANES, 4), np.int64)  # where each is written and read, and its part of the table
    done = 0
    while groups and done < made:
        listed = _tabulate(np.int64(done), lines, band, table, vectors)
        done += listed * LANES
        for group in range(groups):
            for vector in range(listed):
                target, start = group * made + vectors[vector, 0], group * read + vectors[vector, 1]
                begin, end, total = vectors[vector, 2], vectors[vector, 3], splat(0)
                if start < 0 or start + ((end - begin) // LANES - 1) * inner + LANES > len(source):
                    position = vectors[vector, 0] // inner  # this vector would read past an end of the source
                    some = (position, min(position + LANES + 1, kept)) if lines == 1 else (0, kept)
                    _one_by_one((group * lines, (group + 1) * lines), some, source, band, out)
                    continue
                for entry in range(begin, end, LANES):
                    weight = load(table, entry)
                    total = add_each_within((total,), (load(source, start) * weight,), weight, weight)[0]
                    start += inner
                store(out, target, total)


@inline
def _by_rows(count: int, source: np.ndarray, band: Band, out: np.ndarray) -> None:
    """A vector holds part of one position's row, and all its lanes have the same weights."""
    length, inner, kept, first, weights, taps = band
    for row in range(count // inner):
        position = row % kept
        start = (row // kept * length + first[position]) * inner
        for step in range(0, inner, LANES):
            i, total = min(step, inner - LANES), splat(0)  # the last vector overlaps the one before
            for tap in range(taps):
                total = total + load(source, start + tap * inner + i) * splat(weights[at(tap * kept + position)])
            store(out, row * inner + i, total)


@twin
def _tabulate(done: int, lines: int, band: Band, table: np.ndarray, vectors: np.ndarray) -> int:
    """Lay out the weights of a group's vectors from element ``done`` on, while the table has room. Count them."""
    length, inner, kept, first, weights, taps = band
    diagonals, positions = np.empty(LANES, np.int64), np.empty(LANES, np.int64)
    made, listed, filled = lines * kept * inner, 0, 0
    while done < made and filled < TABLE:
        target, is_straight = min(done, made - LANES), lines == inner == 1
        for lane in range(LANES if is_straight else 0):
            is_straight &= first[at(target + lane)] == first[at(target)] + lane
        if is_straight:
            least, stop = first[at(target)] - target, filled + taps * LANES
            for tap in range(taps):
                store(table, filled + tap * LANES, load(weights, tap * kept + target))
        else:
            line, position, i = target // inner // kept, target // inner % kept, target % inner
            least, most = length * lines, -made
            for lane in range(LANES):
                diagonal = line * (length - kept) + first[at(position)] - position
                diagonals[lane], positions[lane] = diagonal, position
                least, most = min(least, diagonal), max(most, diagonal)
                position, i = (position, i + 1) if i + 1 < inner else (position + 1, 0)
                line, position = (line, position) if position < kept else (line + 1, 0)
            stop = filled + (most - least + taps) * LANES
            for entry in range(filled, stop, LANES):
                store(table, entry, splat(np.nan))
            for lane in range(LANES):
                for tap in range(taps):
                    entry = filled + (diagonals[lane] - least + tap) * LANES + lane
                    table[at(entry)] = weights[at(tap * kept + positions[lane])]
        vectors[listed, 0], vectors[listed, 1] = target, target + least * inner  # a whole row compiles slowly
        vectors[listed, 2], vectors[listed, 3] = filled, stop
        listed, filled, done = listed + 1, stop, done + LANES
    return listed


@twin
def _one_by_one(
    lines: tuple[int, int], positions: tuple[int, int], source: np.ndarray, band: Band, out: np.ndarray
) -> None:
    length, inner, kept, first, weights, taps = band
    for line in range(lines[0], lines[1]):
        for i in range(inner):
            for position in range(positions[0], positions[1]):
                total, start = np.float32(0), (line * length + first[at(position)]) * inner + i
                for tap in range(taps):
                    total += source[at(start + tap * inner)] * weights[at(tap * kept + position)]
                out[at((line * kept + position) * inner + i)] = total
