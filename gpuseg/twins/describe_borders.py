"""The twin of ``kernels/describe_borders.cu``."""

import math

import numpy as np

from gpuseg.twins._interrupt import CACHE_MISS, pace
from gpuseg.twins._jit import at, inline, twin
from gpuseg.twins._region_sums import (
    BINS,
    CELL_CUES,
    CELL_SUMS,
    CELLS,
    COARSE_CELLS,
    COARSE_SUMS,
    CONTRAST,
    FEATURES,
    GIVEN,
    GRAIN,
    JOINT_BINS,
    JUMP,
    LENGTH,
    LEVEL_CUES,
    LEVEL_SUMS,
    RATIO_STEPS,
    RIDGE,
    SIZE,
    SLOPE,
    VALUE_STEPS,
)

FINEST_AREA, JUDGING_LEVELS, SHAPE_FEATURES = 4096.0, 4, 10


@inline
def _as_area(size: float, is_volume: bool) -> float:
    return math.sqrt(size * math.sqrt(math.sqrt(size))) if is_volume else size


@inline
def _elongation(length: float, size: float, is_volume: bool) -> float:
    return length * math.sqrt(length) / size if is_volume else length * length / size


@inline
def _unlikeness(overlap: int) -> float:
    return max(2 - overlap * (1.0 / 524288), 0.0)


@twin
def describe_borders(
    count: int,
    live: np.ndarray,
    ends: np.ndarray,
    border_sums: np.ndarray,
    levels: int,
    sums: np.ndarray,
    outlines: np.ndarray,
    histograms: np.ndarray,
    bins: int,
    frame: np.ndarray,
    planes: int,
    lights: int,
    is_volume: bool,
    measures: np.ndarray,
    changed_in: np.ndarray,
    last_round: int,
    features: np.ndarray,
) -> None:
    width, first_step = CELL_SUMS + CELL_CUES + 2 * planes, LEVEL_SUMS + levels * LEVEL_CUES
    share, to_ratio, overlaps, work = measures[2], VALUE_STEPS / RATIO_STEPS, np.empty(bins, np.int32), 0
    for item in range(count):
        border = live[at(item)]
        a, b = ends[at(2 * border)], ends[at(2 * border + 1)]
        if changed_in[at(a)] != last_round and changed_in[at(b)] != last_round:
            continue
        work = pace(work + CACHE_MISS * (2 + planes))
        size_a, size_b = sums[at(a * width + SIZE)], sums[at(b * width + SIZE)]
        a_is_smaller = size_a < size_b if size_a != size_b else a < b
        smaller = a if a_is_smaller else b
        larger = a + b - smaller
        small, large, row, out = (
            smaller * width,
            larger * width,
            border * (first_step + levels * planes),
            item * FEATURES,
        )
        small_outline, large_outline = smaller * first_step, larger * first_step
        n, m, faces = float(min(size_a, size_b)), float(max(size_a, size_b)), float(border_sums[at(row + LENGTH)])
        pair = n * m / (n + m)
        area = _as_area(pair * measures[0], is_volume)
        octaves = min(max(area * (1 / FINEST_AREA), 1.0), 63.9)

        length, perimeter = faces / measures[1], outlines[at(small_outline + LENGTH)] / measures[1]
        shorter = min(outlines[at(small_outline + LENGTH)], outlines[at(large_outline + LENGTH)])
        features[at(out)] = _as_area(pair / frame[at(a)], is_volume)
        features[at(out + 1)] = (n + m) / frame[at(a)]
        features[at(out + 2)] = border_sums[at(row + GIVEN)] / (faces * measures[3]) + 0.01
        features[at(out + 3)] = min(n / perimeter * (1.5 if is_volume else 1.0), 1.0)
        features[at(out + 4)] = faces / shorter + 0.02
        features[at(out + 5)] = _elongation(length, pair, is_volume) + 0.01
        features[at(out + 6)] = _elongation(perimeter, n, is_volume) + 1
        features[at(out + 7)] = _as_area(n / m, is_volume) + 0.02
        features[at(out + 8)] = min(area, FINEST_AREA) + 8
        features[at(out + 9)] = octaves
        if not levels:
            for i in range(SHAPE_FEATURES, FEATURES):
                features[at(out + i)] = 1
            continue
        out += SHAPE_FEATURES

        finest = 2 if octaves >= 16 else 1 if octaves >= 4 else 0
        upper = math.sqrt(octaves) / (1 << finest) - 1
        lower, per_ratio, per_value = 1 - upper, 0.5 / RATIO_STEPS / faces, 1.0 / VALUE_STEPS / faces
        for k in range(JUDGING_LEVELS):
            near, far = min(finest + k, levels - 1), min(finest + k + 1, levels - 1)
            light = chroma = texture = 0.0
            for p in range(planes):
                here, there = row + first_step + near * planes + p, row + first_step + far * planes + p
                step = (border_sums[at(here)] * lower + border_sums[at(there)] * upper) * per_value
                if p < lights:
                    light += step * step
                elif p + 1 < planes:
                    chroma += step * step
                else:
                    texture += step * step
            near, far = LEVEL_SUMS + near * LEVEL_CUES, LEVEL_SUMS + far * LEVEL_CUES
            here, there = row + near, row + far
            contrast = border_sums[at(here + CONTRAST)] * lower + border_sums[at(there + CONTRAST)] * upper
            slope = border_sums[at(here + SLOPE)] * lower + border_sums[at(there + SLOPE)] * upper
            features[at(out)] = contrast * per_ratio + 0.05
            features[at(out + 1)] = slope * per_value + 1
            features[at(out + 2)] = light * share + 4
            features[at(out + 3)] = chroma + 2
            features[at(out + 4)] = texture + 0.25
            out += 5
            if k == 0:
                ridge = border_sums[at(here + RIDGE)] * lower + border_sums[at(there + RIDGE)] * upper
                jump = border_sums[at(here + JUMP)] * lower + border_sums[at(there + JUMP)] * upper
                features[at(out)] = ridge * per_value + 0.2
                features[at(out + 1)] = jump * per_value * (share * share) + 1
                out += 2
            for side in range(2 if k == 2 else 0):
                outline = large_outline if side else small_outline
                here, there = outline + near, outline + far
                per_rest = faces / (outlines[at(outline + LENGTH)] - 0.9 * faces)
                all_contrast = outlines[at(here + CONTRAST)] * lower + outlines[at(there + CONTRAST)] * upper
                all_slope = outlines[at(here + SLOPE)] * lower + outlines[at(there + SLOPE)] * upper
                features[at(out)] = max(all_contrast - 0.9 * contrast, 0.0) * per_rest * per_ratio + 0.05
                features[at(out + 1)] = max(all_slope - 0.9 * slope, 0.0) * per_rest * per_value + 0.1
                out += 2

        per_small = 1.0 / (max(sums[at(small + CELLS)], 1) * VALUE_STEPS)
        per_large = 1.0 / (max(sums[at(large + CELLS)], 1) * VALUE_STEPS)
        for coarse in range(2):
            turn, twist, least_slope, most_slope = 0.0, 0.0, np.inf, 0.0
            for side in range(2):
                region = large if side else small
                cues = region + (COARSE_SUMS if coarse else CELL_SUMS)
                per = 1.0 / (max(sums[at(region + (COARSE_CELLS if coarse else CELLS))], 1) * VALUE_STEPS)
                slope = sums[at(cues + SLOPE)] * per + 0.5
                cosine, sine = sums[at(cues + GRAIN)] * per * to_ratio, sums[at(cues + GRAIN + 1)] * per * to_ratio
                features[at(out)] = sums[at(cues + CONTRAST)] * per * to_ratio + 0.05
                features[at(out + 1)] = slope
                features[at(out + 2)] = sums[at(cues + RIDGE)] * per + 0.1
                features[at(out + 3)] = cosine * cosine + sine * sine + 0.002
                turn, twist, out = cosine - turn, sine - twist, out + 4
                least_slope, most_slope = min(least_slope, slope), max(most_slope, slope)
            features[at(out)] = turn * turn + twist * twist + 0.002
            features[at(out + 1)] = most_slope / least_slope
            out += 2

        small, large = small + CELL_SUMS, large + CELL_SUMS
        per_pair = np.float32(math.sqrt(per_small * per_large) * (VALUE_STEPS * 1048576.0 / measures[4]))
        for i in range(bins):
            product = np.float32(histograms[at(a * bins + i)]) * np.float32(histograms[at(b * bins + i)])
            overlaps[i] = np.int32(np.sqrt(product) * per_pair)
        unlike_light = unlike_chroma = unlike_texture = apart_light = apart_chroma = apart_texture = 0.0
        own_light = other_light = own_chroma = other_chroma = least_texture = small_variance = large_variance = 0.0
        for p in range(planes):
            overlap = np.int32(0)
            for i in range(BINS):
                overlap = np.int32(overlap + overlaps[at(p * BINS + i)])
            own, other = sums[at(small + CELL_CUES + p)] * per_small, sums[at(large + CELL_CUES + p)] * per_large
            unlike, weight = _unlikeness(overlap), share if p < lights else 1.0
            apart = (own - other) * (own - other) * weight
            if p + 1 == planes:
                unlike_texture, apart_texture, least_texture = unlike, apart, min(own * own, other * other)
                continue
            if p < lights:
                unlike_light, apart_light = unlike_light + unlike, apart_light + apart
                own_light, other_light = own_light + own * own, other_light + other * other
            else:
                unlike_chroma, apart_chroma = unlike_chroma + unlike, apart_chroma + apart
                own_chroma, other_chroma = own_chroma + own * own, other_chroma + other * other
            squares = CELL_CUES + planes + p
            small_variance += max(sums[at(small + squares)] * per_small * (1.0 / VALUE_STEPS) - own * own, 0.0) * weight
            large_variance += (
                max(sums[at(large + squares)] * per_large * (1.0 / VALUE_STEPS) - other * other, 0.0) * weight
            )
        colour = joint = (unlike_light + unlike_chroma) / (planes - 1)
        if bins > planes * BINS:
            overlap = np.int32(0)
            for i in range(JOINT_BINS):
                overlap = np.int32(overlap + overlaps[at(planes * BINS + i)])
            joint = _unlikeness(overlap)
        features[at(out)] = unlike_light / lights + 0.02
        features[at(out + 1)] = unlike_chroma + 0.01
        features[at(out + 2)] = unlike_texture + 0.02
        features[at(out + 3)] = joint + 0.02
        features[at(out + 4)] = 0.65 * colour + 0.35 * unlike_texture + 0.001
        features[at(out + 5)] = apart_light + 9
        features[at(out + 6)] = apart_chroma + 4
        features[at(out + 7)] = apart_texture + 4
        features[at(out + 8)] = min(min(own_light, other_light) / lights, 65025.0) + 2500
        features[at(out + 9)] = min(own_chroma, other_chroma) + 100
        features[at(out + 10)] = least_texture + 25
        features[at(out + 11)] = min(small_variance, large_variance) + 9
        features[at(out + 12)] = max(small_variance, large_variance) + 9
        features[at(out + 13)] = (apart_light + apart_chroma + 1) / (large_variance + 0.25 * small_variance + 9)
