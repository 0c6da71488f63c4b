"""Counts of pairs: of regions that face each other, and of a region and a class."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.merging.grid import forward_offsets
from gpuseg.stages.tallies.runs import Stack, run_starts


def contacts(stack: Stack, connectivity: int) -> tuple[Array, Array]:
    """Return the sorted ``(pairs, 2)`` rows of regions that touch, and how many pairs of pixels each has."""
    backend, xp, (depth, height, width) = stack.backend, stack.backend.xp, stack.labels.shape[1:]
    labels, least, shifts = stack.labels, stack.start_label, stack.first_rows - stack.start_label
    if labels.dtype != np.int32:
        labels, least, shifts = xp.empty(stack.lines.shape, np.int32), 0, 0 * shifts
        backend.map(lambda band: xp.copyto(labels[band], stack.rows_in(band)), stack.bands(2))
    steps = [step for step in forward_offsets(3, connectivity) if depth > 1 or not step[0]]
    offsets, shifts, bits = backend.adopt(np.array(steps, np.int64)), backend.adopt(shifts), stack.regions.bit_length()

    def find(band: slice) -> Sequence[Array]:
        pixels, listed = (band.stop - band.start) * width, xp.zeros(1, np.int32)
        keys, lengths = xp.empty(pixels * len(steps), np.int64), xp.empty(pixels * len(steps), np.int32)
        grid = labels, depth, height, width, least, shifts, offsets, len(steps)
        backend.launch("list_contacts", pixels, band.start, *grid, bits, keys, lengths, listed)
        count = int(listed[0])  # host sync: one count
        return keys[:count].copy(), lengths[:count].copy()

    keys, lengths = _totals_by_key(backend, *backend.map_joined(find, stack.bands(len(steps))))
    edges = xp.empty((len(keys), 2), np.int64)

    def unpack(band: slice) -> None:
        edges[band, 0], edges[band, 1] = keys[band] >> bits, keys[band] & (1 << bits) - 1

    backend.map(unpack, backend.bands(len(keys), 8))
    return edges, lengths


def commonest(stack: Stack, classes: Array, count: int) -> Array:
    """Return each region's commonest class, the least of any that tie, or -1 if it has none.

    ``classes`` has numbers under ``count``, or -1 for none. It has the stack's four axes, and is stretched over them.
    """
    backend, xp = stack.backend, stack.backend.xp
    image, z, y, x = (
        (2 * xp.arange(length) + 1) * coarse // (2 * length)  # the class under each pixel's centre
        for length, coarse in zip(stack.labels.shape, classes.shape, strict=True)
    )
    line_of = ((image[:, None, None] * classes.shape[1] + z[:, None]) * classes.shape[2] + y).ravel()
    lines = classes.reshape(-1, classes.shape[-1])

    def find(band: slice) -> Sequence[Array]:
        rows, fine = stack.rows_in(band), lines.take(line_of[band], axis=0).take(x, axis=1)
        starts = run_starts(backend, rows, fine)
        lengths = xp.concatenate([starts[1:], xp.full(1, rows.size, np.int64)]) - starts
        row, kind = rows.take(starts), fine.take(starts)
        kept = backend.flatnonzero((row >= 0) & (kind >= 0))  # host sync: one count
        return _totals_by_key(backend, (row.astype(np.int64) * count + kind).take(kept), lengths.take(kept))

    keys, votes = _totals_by_key(backend, *backend.map_joined(find, stack.bands(4)))
    keys = keys.take(backend.argsort(keys // count, stack.labels.size - votes))
    keys = keys.take(backend.flatnonzero(_is_last(backend, keys[::-1] // count)[::-1].copy()))  # host sync: one count
    winners = xp.full(stack.regions, -1, np.int64)
    winners[keys // count] = keys % count
    return winners


def _is_last(backend: Backend, keys: Array) -> Array:
    is_last = backend.xp.ones(len(keys), bool)
    is_last[:-1] = keys[1:] != keys[:-1]
    return is_last


def _totals_by_key(backend: Backend, keys: Array, amounts: Array) -> list[Array]:
    """Return the distinct keys, sorted, and the ``int64`` sum of each one's amounts."""
    xp, order = backend.xp, backend.argsort(keys)

    def add_up(band: slice) -> Sequence[Array]:
        """Give the keys that end in a band, their running totals in it, and its own total."""
        ahead = keys.take(order[band.start : band.stop + 1])
        ends = backend.flatnonzero(_is_last(backend, ahead)[: band.stop - band.start])  # host sync: one count
        running = xp.cumsum(amounts.take(order[band]), dtype=np.int64)
        return ahead.take(ends), running.take(ends), running[-1]

    parts = backend.map(add_up, backend.bands(len(keys), 8) if len(keys) else [])
    starts = [0, *accumulate(len(found) for found, _, _ in parts)]
    distinct, totals = xp.empty(starts[-1], np.int64), xp.empty(starts[-1], np.int64)

    def place(index: int) -> None:
        (found, running, _), here = parts[index], slice(starts[index], starts[index + 1])
        distinct[here], totals[here] = found, running
        totals[here][1:] -= running[:-1]

    backend.map(place, range(len(parts)))
    carried = 0  # the amounts of a key that began in earlier bands
    for start, (_, running, total) in zip(starts, parts, strict=False):
        if len(running):
            totals[start : start + 1] += carried
        carried = total - running[-1] if len(running) else carried + total
    return [distinct, totals]
