"""The twin of ``kernels/shift_points.cu``. A vector holds 16 points of one row of a window."""

from collections.abc import Callable
from functools import cache

import numpy as np

from gpuseg.twins._jit import at, twin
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

RUN = 64  # pixels that step in turn, so that the end of one's step overlaps the start of the next one's


def shift_points(
    count: int,
    features: np.ndarray,
    axes: int,
    channels: int,
    packed_layout: np.ndarray,
    packed_measures: np.ndarray,
    modes: np.ndarray,
) -> None:
    _version(axes, channels)(features, packed_layout, packed_measures, modes)


@cache
def _version(axes: int, channels: int) -> Callable[..., None]:
    """With these two fixed, the sums live in registers."""
    each_channel, width, flat = (0,) * channels, axes + channels, 3 - axes

    @twin
    def shift(features: np.ndarray, layout: np.ndarray, measures: np.ndarray, modes: np.ndarray) -> None:
        depth, rows, columns, span_z, span_y, span_x = (
            layout[6],
            layout[7],
            layout[8],
            layout[9],
            layout[10],
            layout[11],
        )
        stride, plane, margin, max_iter = layout[12], layout[13], layout[14], layout[15]
        radius, stretch = (measures[0], measures[1], measures[2]), (measures[3], measures[4], measures[5])
        reach, exchange, tolerance = measures[6], measures[7], measures[8]
        # 0, 1, 2... and the same with NaN past the window's last column, so that those lanes are never inside.
        counting, lanes = np.empty(max(span_y, span_x) + LANES, np.float32), np.empty(span_x + LANES, np.float32)
        for i in range(len(counting)):
            counting[i] = i
        for i in range(len(lanes)):
            lanes[i] = i if i < span_x else np.nan
        limits, totals = np.empty(span_y + LANES, np.float32), np.empty(4 + channels + LANES, np.int32)
        moving, nothing = np.empty(RUN, np.int64), np.zeros(1, np.float32)
        zero, one, no_colour = splat(0), splat(1), splat_each(nothing, 0, 0, each_channel)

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
                    stepping, unsettled = unsettled, 0
                    for i in range(stepping):
                        x = moving[i]
                        mode = line_modes + x * width
                        offset_z = modes[at(mode)] if axes == 3 else np.float32(0)
                        offset_y, offset_x = modes[at(mode + axes - 2)], modes[at(mode + axes - 1)]
                        edge_y, edge_x = np.ceil(offset_y - radius[1]), np.ceil(offset_x - radius[2])
                        first = (int(np.ceil(offset_z - radius[0])) if axes == 3 else 0, int(edge_y), int(edge_x))
                        low, high = max(0, -(y + first[1])), min(span_y, rows - (y + first[1]))
                        centre = splat_each(modes, mode + axes, 1, each_channel)
                        inside, sum_z, sum_y, sum_x, colours = zero, zero, zero, zero, no_colour

                        for dz in (
                            range(max(0, -(z + first[0])), min(span_z, depth - (z + first[0])))
                            if axes == 3
                            else range(1)
                        ):
                            gap_z = np.float32(first[0] + dz) - offset_z
                            slice_reach = splat(reach - gap_z * gap_z * stretch[0] if axes == 3 else reach)
                            for dy in range(0, span_y, LANES):
                                gap = load(counting, dy) + splat(edge_y) - splat(offset_y)
                                store(limits, dy, (slice_reach - gap * gap * splat(stretch[1])) * splat(exchange))
                            corner = line_features + ((first[0] + dz) * rows + first[1]) * stride + x + first[2]
                            for dx in range(0, span_x, LANES):
                                gap = load(lanes, dx) + splat(edge_x) - splat(offset_x)
                                across = gap * gap * splat(stretch[2]) * splat(exchange)
                                found, running = zero, zero
                                for dy in range(low, high):
                                    points = load_each(features, corner + dy * stride + dx, plane, each_channel)
                                    distance, limit = add_squared_gaps(across, points, centre), splat(limits[at(dy)])
                                    colours = add_each_within(colours, points, distance, limit)
                                    found = add_each_within((found,), (one,), distance, limit)[0]
                                    running = running + found  # counts each point once for each row from its own on
                                inside = inside + found
                                sum_z = sum_z + found * splat(dz)
                                sum_y = sum_y + (found * splat(high) - running)
                                sum_x = sum_x + found * load(counting, dx)

                        sums = (inside, sum_z, sum_y, sum_x)
                        store_total_each(totals, sums + colours if axes == 3 else (inside, sum_y, sum_x) + colours)
                        if not totals[0]:
                            continue
                        moved, points_inside = np.float32(0), np.float32(totals[0])
                        for k in range(axes):
                            mean = np.float32(totals[1 + k] + totals[0] * first[flat + k]) / points_inside
                            change, modes[at(mode + k)] = mean - modes[at(mode + k)], mean
                            moved += change * change * stretch[flat + k]
                        moved *= exchange
                        for k in range(axes, width):
                            mean = np.float32(totals[1 + k]) / points_inside
                            change, modes[at(mode + k)] = mean - modes[at(mode + k)], mean
                            moved += change * change
                        moving[at(unsettled)] = x
                        unsettled += (moved > 0) & (moved >= tolerance)
                    if not unsettled:
                        break

    return shift
