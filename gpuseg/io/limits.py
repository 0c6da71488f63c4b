"""The most that a file may declare. Each is checked from its header, before anything of that size is made."""

import math
from collections.abc import Sequence

#: A whole slide has up to about 10¹¹ pixels, in a million tiles, and a long time series 10⁵ planes.
LIMITS = {"pixels": 500_000_000_000, "planes": 1_000_000, "channels": 65_535, "tiles": 20_000_000}


def check_declared(**counts: int) -> None:
    """Refuse a file that is past a limit. Pixels are those of one time point."""
    for name, count in counts.items():
        if count > LIMITS[name]:
            raise ValueError(f"it declares {count:,} {name}, past the limit of {LIMITS[name]:,}")


def count_tiles(shape: Sequence[int], sides: Sequence[int]) -> int:
    return math.prod(-(-length // side) for length, side in zip(shape, sides, strict=True))
