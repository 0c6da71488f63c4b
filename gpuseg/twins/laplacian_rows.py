"""The twin of ``kernels/laplacian_rows.cu``. The width is a multiple of four."""

import numpy as np

from gpuseg.twins._jit import at, twin
from gpuseg.twins._simd import DOUBLE_LANES as LANES
from gpuseg.twins._simd import load, minus, plus, spread, store, times


@twin
def laplacian_rows(
    count: int,
    first: int,
    width: int,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    extra: np.ndarray,
    x: np.ndarray,
    mode: int,
    b: np.ndarray,
    step: np.ndarray,
    damping: float,
    out: np.ndarray,
) -> None:
    for row in range(first, first + count // width):
        start, stop = starts[at(row)], starts[at(row + 1)]
        for lane in range(0, width, LANES):
            here = row * width + lane
            mine = load(x, here)
            total = times(spread(extra[at(row)]), mine)
            for entry in range(start, stop):
                difference = minus(load(x, columns[at(entry)] * width + lane), mine)
                total = plus(total, times(spread(values[at(entry)]), difference))
            if mode > 0:
                total = minus(load(b, here), total)
            if mode > 1:
                total = plus(mine, times(spread(damping * step[at(row)]), total))
            store(out, here, total)
