"""The twin of ``kernels/pack_cues.cu``. A row is worked out in vector loops, and then interleaved."""

import numpy as np

from gpuseg.twins._jit import at, inline, twin
from gpuseg.twins._region_sums import CELL_CUES, CONTRAST, GRAIN, RATIO_STEPS, RIDGE, SLOPE, VALUE_STEPS


@inline
def _fixed(value: np.float32, steps: int) -> np.int16:
    return np.int16(np.rint(min(max(value * np.float32(steps), np.float32(-32767)), np.float32(32767))))


@twin
def pack_cues(
    count: int,
    sharp: np.ndarray,
    moments: np.ndarray,
    slopes: np.ndarray,
    planes: int,
    rows: int,
    cols: int,
    share: float,
    reach: float,
    noise: float,
    out: np.ndarray,
) -> None:
    width, zero = CELL_CUES + planes, np.float32(0)
    contrast, slope, packed = np.empty(cols, np.float32), np.empty(cols, np.float32), np.empty(width * cols, np.int16)
    blurred, plain = np.empty(cols + 2, np.float32), np.empty(cols + 2, np.float32)  # a row, with its ends repeated
    for start in range(0, count, cols):
        for i in range(cols):
            contrast[i] = slope[i] = zero
            blurred[i + 1], plain[i + 1] = moments[at(start + i)], sharp[at(start + i)]
        blurred[0], blurred[cols + 1], plain[0], plain[cols + 1] = blurred[1], blurred[cols], plain[1], plain[cols]
        for p in range(planes):
            in_contrast, in_slope = np.float32(share if p + 1 < planes else 1), np.float32(share * (p + 1 < planes))
            first = p * count + start
            for i in range(cols):
                own, mean = slopes[at(first + i)], moments[at(first + i)]
                explained = own * np.float32(reach)
                rest = max(moments[at(planes * count + first + i)] - mean * mean - explained, zero) + np.float32(noise)
                contrast[i] += explained / rest * in_contrast
                slope[i] += own * in_slope
            for i in range(cols):
                packed[at((CELL_CUES + p) * cols + i)] = _fixed(sharp[at(first + i)], VALUE_STEPS)
        row = start // cols % rows
        up, down = start - cols * (row > 0), start + cols * (row + 1 < rows)
        for i in range(cols):
            packed[at(CONTRAST * cols + i)] = _fixed(np.sqrt(contrast[i]), RATIO_STEPS)
        for i in range(cols):
            packed[at(SLOPE * cols + i)] = _fixed(np.sqrt(slope[i]), VALUE_STEPS)
        for i in range(cols):
            around = blurred[i] + blurred[at(i + 2)] + moments[at(up + i)] + moments[at(down + i)]
            packed[at(RIDGE * cols + i)] = _fixed(abs(around - np.float32(4) * blurred[at(i + 1)]), VALUE_STEPS)
        for i in range(cols):
            dx, dy = plain[at(i + 2)] - plain[i], sharp[at(down + i)] - sharp[at(up + i)]
            norm = np.float32(1) / (dx * dx + dy * dy + np.float32(64))
            contrast[i], slope[i] = (dx * dx - dy * dy) * norm, np.float32(2) * dx * dy * norm
        for i in range(cols):
            packed[at(GRAIN * cols + i)] = _fixed(contrast[i], RATIO_STEPS)
        for i in range(cols):
            packed[at((GRAIN + 1) * cols + i)] = _fixed(slope[i], RATIO_STEPS)
        for column in range(width):
            for i in range(cols):
                out[at((start + i) * width + column)] = packed[at(column * cols + i)]
