"""The twin of ``kernels/multiply_rows.cu``. The width is a multiple of four."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._simd import DOUBLE_LANES as LANES
from gpuseg.twins._simd import load, plus, spread, store, times


@twin
def multiply_rows(
    count: int,
    first: int,
    width: int,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    add: int,
    out: np.ndarray,
) -> None:
    for row in range(first, first + count // width):
        start, stop = starts[at(row)], starts[at(row + 1)]
        for lane in range(0, width, LANES):
            total = load(out, row * width + lane) if add else spread(0.0)
            for entry in range(start, stop):
                total = plus(total, times(spread(values[at(entry)]), load(x, columns[at(entry)] * width + lane)))
            store(out, row * width + lane, total)
