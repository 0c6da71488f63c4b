"""The twin of ``kernels/shift_points.cu``. A vector holds 16 points of one row of a window.

The pixels in a pool take each step together, in short loops whose turns do not depend on each other, so that the
processor overlaps them. One that has settled gives its slot to the box's next pixel.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpuseg.twins._interrupt import pace
from gpuseg.twins._jit import at, inline, twin
from gpuseg.twins._simd import (
    LANES,
    add_each_within,
    add_squared_gaps,
    load,
    load_each,
    splat,
    splat_each,
    store,
    store_each,
    store_total_each,
)

POOL = 32


def shift_points(
    count: int,
    features: np.ndarray,
    axes: int,
    channels: int,
    columns: int,
    addends: int,
    packed_layout: np.ndarray,
    packed_measures: np.ndarray,
    modes: np.ndarray,
) -> None:
    span_y, span_x = packed_layout[10:12].tolist()
    tall = span_y if max(span_y, span_x) <= LANES else 0
    _version(axes, channels, tall)(count, features, packed_layout, packed_measures, modes)


@inline
def add_rows(
    features: np.ndarray,
    corner: int,
    strides: tuple[int, int],
    limits: np.ndarray,
    first_limit: int,
    rows: tuple[int, int],
    across: Any,
    centre: Any,
    colours: Any,
) -> Any:
    """Add the points inside 16 columns of a window to ``colours``. Also returns their count, and their rows' sum."""
    found, running = splat(0), splat(0)
    for row in range(rows[0], rows[1]):
        points = load_each(features, corner + row * strides[0], strides[1], centre)
        distance, limit = add_squared_gaps(across, points, centre), splat(limits[at(first_limit + row)])
        colours = add_each_within(colours, points, distance, limit)
        found = add_each_within((found,), (splat(1),), distance, limit)[0]
        running = running + found  # counts a point once for each row from its own on
    return colours, found, found * splat(rows[1]) - running


@cache
def _version(axes: int, channels: int, tall: int) -> Callable[..., None]:
    """With these fixed, the sums live in registers.

    ``tall`` is 0, or else the window is at most one vector wide and this many rows tall, and its loop is unrolled.
    """
    each_channel, each_lane, width, flat = (0,) * channels, (0,) * LANES, axes + channels, 3 - axes

    @twin
    def shift(count: int, features: np.ndarray, layout: np.ndarray, measures: np.ndarray, modes: np.ndarray) -> None:
        depth, rows, columns = layout[6], layout[7], layout[8]
        span_z, span_y, span_x = layout[9], layout[10], layout[11]
        stride, plane, margin, max_iter = layout[12], layout[13], layout[14], layout[15]
        radius, stretch = (measures[0], measures[1], measures[2]), (measures[3], measures[4], measures[5])
        reach, exchange, tolerance = measures[6], measures[7], measures[8]
        leash = measures[9], measures[10], measures[11]
        padded_y, padded_x = (LANES, LANES) if tall else (-(-span_y // LANES) * LANES, -(-span_x // LANES) * LANES)
        # 0, 1, 2... and the same with NaN past the window's last row or column, so that no point there is inside.
        counting = np.empty(padded_y + padded_x, np.float32)
        steps_y, steps_x = np.empty(len(counting), np.float32), np.empty(len(counting), np.float32)
        for i in range(len(counting)):
            counting[i], steps_y[i], steps_x[i] = i, i if i < span_y else np.nan, i if i < span_x else np.nan
        # These have a row of POOL numbers for each coordinate. Totals start with a row of counts.
        points, edges = np.zeros(width * POOL, np.float32), np.empty(axes * POOL, np.float32)
        sums, totals = np.zeros((width + 1) * POOL * LANES, np.float32), np.empty((width + 1) * POOL, np.int32)
        slots = np.empty((POOL, 5), np.int64)  # a pixel's z, y, place in modes, place in features, and last turn
        moved, settled = np.empty(POOL, np.float32), np.arange(POOL)
        downs, acrosses = np.empty(POOL * padded_y, np.float32), np.empty(POOL * padded_x, np.float32)
        limits, zero, no_colour = np.empty(padded_y, np.float32), splat(0), splat_each(counting, 0, 0, each_channel)
        work, step_work, strides = 0, span_z * span_y * padded_x * width // LANES + 32, (stride, plane)
        next_z, next_y, next_x, turn, busy, free = layout[0], layout[1], layout[2], 0, POOL, POOL

        while True:
            for j in range(free - 1, -1, -1):
                i = at(settled[j])
                if turn:
                    for k in range(width):
                        modes[at(slots[i, 2] + k)] = points[at(k * POOL) + i]
                if not count:  # the last slot moves here
                    busy -= 1
                    for k in range(5):
                        slots[i, k] = slots[at(busy), k]
                    for k in range(width):
                        points[at(k * POOL) + i] = points[at(k * POOL + busy)]
                    continue
                line = next_z * rows + next_y
                slots[i, 0], slots[i, 1], slots[i, 4] = next_z, next_y, turn + max_iter
                slots[i, 2], slots[i, 3] = (line * columns + next_x) * width, margin + line * stride + next_x
                for k in range(width):
                    points[at(k * POOL) + i] = 0 if k < axes else features[at(slots[i, 3] + (k - axes) * plane)]
                count, next_x = count - 1, next_x + 1
                if next_x == layout[2] + layout[5]:
                    next_x, next_y = layout[2], next_y + 1
                    if next_y == layout[1] + layout[4]:
                        next_y, next_z = layout[1], next_z + 1
            if not busy:
                break
            turn, work = turn + 1, pace(work + POOL * step_work)

            # Place each window, and find how far its rows and columns are from its centre.
            for slot in range(busy):
                for k in range(axes):
                    edges[at(k * POOL + slot)] = np.ceil(points[at(k * POOL + slot)] - radius[flat + k])
            for slot in range(busy):
                along_y, along_x = at((axes - 2) * POOL + slot), at((axes - 1) * POOL + slot)
                for dy in range(0, padded_y, LANES):
                    gap = load(steps_y, dy) + splat(edges[along_y]) - splat(points[along_y])
                    down = gap * gap * splat(stretch[1])
                    store(downs, slot * padded_y + dy, down if axes == 3 else (splat(reach) - down) * splat(exchange))
                for dx in range(0, padded_x, LANES):
                    gap = load(steps_x, dx) + splat(edges[along_x]) - splat(points[along_x])
                    store(acrosses, slot * padded_x + dx, gap * gap * splat(stretch[2]) * splat(exchange))

            # Add up the points inside it.
            for slot in range(busy):
                first_z = np.int64(edges[slot]) if axes == 3 else 0
                first_y = np.int64(edges[at((axes - 2) * POOL + slot)])
                first_x = np.int64(edges[at((axes - 1) * POOL + slot)])
                z, y = slots[slot, 0] + first_z, slots[slot, 1] + first_y
                front, back = (max(0, -z), min(span_z, depth - z)) if axes == 3 else (0, 1)
                centre = splat_each(points, axes * POOL + slot, POOL, each_channel)
                inside, sum_z, sum_y, sum_x, colours = zero, zero, zero, zero, no_colour
                for dz in range(front, back):
                    if axes == 3:
                        gap_z = np.float32(first_z + dz) - points[slot]
                        left = splat(reach - gap_z * gap_z * stretch[0])
                        for dy in range(0, padded_y, LANES):
                            store(limits, dy, (left - load(downs, slot * padded_y + dy)) * splat(exchange))
                    corner = slots[slot, 3] + ((first_z + dz) * rows + first_y) * stride + first_x
                    for dx in range(0, padded_x, LANES):
                        across, start = load(acrosses, slot * padded_x + dx), corner + dx
                        bounds, first = (limits, 0) if axes == 3 else (downs, slot * padded_y)
                        clipped = max(0, -y), min(span_y, rows - y)
                        colours, found, found_rows = (
                            add_rows(features, start, strides, bounds, first, (0, tall), across, centre, colours)
                            if tall and 0 <= y <= rows - tall
                            else add_rows(features, start, strides, bounds, first, clipped, across, centre, colours)
                        )
                        inside, sum_y = inside + found, sum_y + found_rows
                        sum_z = sum_z + found * splat(dz)
                        sum_x = sum_x + found * load(counting, dx)
                places = (inside, sum_z, sum_y, sum_x) if axes == 3 else (inside, sum_y, sum_x)
                store_each(sums, slot * LANES, POOL * LANES, places + colours)
            for total in range(0, (width + 1) * POOL, LANES):
                store_total_each(totals, total, load_each(sums, total * LANES, LANES, each_lane))

            # Move to their mean. Idle slots go along, so that the loop vectorises.
            for slot in range(POOL):
                found_inside, length, near = totals[slot], np.float32(0), True
                for k in range(width):
                    own, whole = k * POOL + slot, totals[POOL + k * POOL + slot]
                    if k < axes:
                        whole = np.int32(whole + found_inside * np.int32(edges[own]))
                    mean = np.float32(whole) / np.float32(found_inside) if found_inside else points[own]
                    change, points[own] = mean - points[own], mean
                    if k < axes:
                        length += change * change * stretch[flat + k]
                        near &= abs(mean) <= leash[flat + k]
                    else:
                        length = (length * exchange if k == axes else length) + change * change
                moved[slot] = length if near & (length >= tolerance) else 0
            free = 0
            for slot in range(busy):
                settled[at(free)] = slot
                free += (moved[slot] == 0) | (slots[slot, 4] == turn)

    return shift
