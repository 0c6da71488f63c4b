"""The twin of ``kernels/shift_points.cu``. A vector holds 16 points of one row of a window.

A run of pixels takes each step together, in short loops whose turns do not depend on each other, so that the
processor overlaps them.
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
    store_total_each,
)

RUN = 32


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
    tall = -(-span_y // 4) * 4 if max(span_y, span_x) <= LANES else 0
    _version(axes, channels, tall)(features, packed_layout, packed_measures, modes)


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
    each_channel, width, flat = (0,) * channels, axes + channels, 3 - axes
    room = (width + LANES) // LANES * LANES  # for one pixel's totals: its count, then each coordinate

    @twin
    def shift(features: np.ndarray, layout: np.ndarray, measures: np.ndarray, modes: np.ndarray) -> None:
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
        moving, firsts, going_on = np.empty(RUN, np.int64), np.empty(3 * RUN, np.int64), np.empty(RUN, np.int64)
        downs, acrosses = np.empty(RUN * padded_y, np.float32), np.empty(RUN * padded_x, np.float32)
        limits, totals = np.empty(padded_y, np.float32), np.empty(RUN * room, np.int32)
        zero, no_colour, strides = splat(0), splat_each(counting, 0, 0, each_channel), (stride, plane)
        work, step_work = 0, span_z * span_y * padded_x * width // LANES + 32

        for line in range(layout[3] * layout[4]):
            z, y = layout[0] + line // layout[4], layout[1] + line % layout[4]
            line_modes, line_features = (z * rows + y) * columns * width, margin + (z * rows + y) * stride
            for start in range(layout[2], layout[2] + layout[5], RUN):
                unsettled = min(RUN, layout[2] + layout[5] - start)
                for i in range(unsettled):
                    moving[i] = x = start + i
                    for k in range(axes):
                        modes[at(line_modes + x * width + k)] = 0
                    for c in range(channels):
                        modes[at(line_modes + x * width + axes + c)] = features[at(line_features + c * plane + x)]

                for _ in range(max_iter):
                    work = pace(work + unsettled * step_work)
                    # Place each window, and find how far its rows and columns are from its centre.
                    for i in range(unsettled):
                        mode = line_modes + moving[i] * width
                        offset_y, offset_x = modes[at(mode + axes - 2)], modes[at(mode + axes - 1)]
                        edge_y, edge_x = np.ceil(offset_y - radius[1]), np.ceil(offset_x - radius[2])
                        firsts[3 * i] = np.ceil(modes[at(mode)] - radius[0]) if axes == 3 else 0
                        firsts[3 * i + 1], firsts[3 * i + 2] = edge_y, edge_x
                        for dy in range(0, padded_y, LANES):
                            gap = load(steps_y, dy) + splat(edge_y) - splat(offset_y)
                            down = gap * gap * splat(stretch[1])
                            store(
                                downs, i * padded_y + dy, down if axes == 3 else (splat(reach) - down) * splat(exchange)
                            )
                        for dx in range(0, padded_x, LANES):
                            gap = load(steps_x, dx) + splat(edge_x) - splat(offset_x)
                            store(acrosses, i * padded_x + dx, gap * gap * splat(stretch[2]) * splat(exchange))

                    # Add up the points inside it.
                    for i in range(unsettled):
                        x, first_z, first_y = moving[i], firsts[3 * i], firsts[3 * i + 1]
                        mode = line_modes + x * width
                        low, high = max(0, -(y + first_y)), min(span_y, rows - (y + first_y))
                        front, back = (
                            (max(0, -(z + first_z)), min(span_z, depth - (z + first_z))) if axes == 3 else (0, 1)
                        )
                        centre = splat_each(modes, mode + axes, 1, each_channel)
                        inside, sum_z, sum_y, sum_x, colours = zero, zero, zero, zero, no_colour
                        for dz in range(front, back):
                            if axes == 3:
                                gap_z = np.float32(first_z + dz) - modes[at(mode)]
                                left = splat(reach - gap_z * gap_z * stretch[0])
                                for dy in range(0, padded_y, LANES):
                                    store(limits, dy, (left - load(downs, i * padded_y + dy)) * splat(exchange))
                            corner = line_features + ((first_z + dz) * rows + first_y) * stride + x + firsts[3 * i + 2]
                            for dx in range(0, padded_x, LANES):
                                across, at_dx = load(acrosses, i * padded_x + dx), corner + dx
                                bounds, first = (limits, 0) if axes == 3 else (downs, i * padded_y)
                                colours, found, found_rows = (
                                    add_rows(
                                        features, at_dx, strides, bounds, first, (0, tall), across, centre, colours
                                    )
                                    if tall and low == 0 and y + first_y + tall <= rows
                                    else add_rows(
                                        features, at_dx, strides, bounds, first, (low, high), across, centre, colours
                                    )
                                )
                                inside, sum_y = inside + found, sum_y + found_rows
                                sum_z = sum_z + found * splat(dz)
                                sum_x = sum_x + found * load(counting, dx)
                        sums = (inside, sum_z, sum_y, sum_x) if axes == 3 else (inside, sum_y, sum_x)
                        store_total_each(totals, i * room, sums + colours)

                    # Move to their mean.
                    for i in range(unsettled):
                        mode, found_inside, moved = line_modes + moving[i] * width, totals[i * room], np.float32(0)
                        near = True
                        if found_inside:
                            for k in range(axes):
                                total = totals[i * room + 1 + k] + found_inside * firsts[3 * i + flat + k]
                                mean = np.float32(total) / np.float32(found_inside)
                                change, modes[at(mode + k)] = mean - modes[at(mode + k)], mean
                                moved += change * change * stretch[flat + k]
                                near &= abs(mean) <= leash[flat + k]
                            moved *= exchange
                            for k in range(axes, width):
                                mean = np.float32(totals[i * room + 1 + k]) / np.float32(found_inside)
                                change, modes[at(mode + k)] = mean - modes[at(mode + k)], mean
                                moved += change * change
                        going_on[i] = (moved > 0) & (moved >= tolerance) & near

                    stepped, unsettled = unsettled, 0
                    for i in range(stepped):
                        moving[at(unsettled)] = moving[i]
                        unsettled += going_on[i]
                    if not unsettled:
                        break

    return shift
