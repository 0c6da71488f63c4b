"""What it costs to merge two regions, as a function of the logarithms of their border's features.

A cost is a linear part, plus a layer of rectified units, held above a floor. ``kernels/price_borders.cu`` works it out.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

_ALONG_BORDER = "contrast", "slope", "light_step", "chroma_step", "texture_step"
_INSIDE = (
    *(f"{side}_{cue}" for side in ("small", "large") for cue in ("contrast", "slope", "ridge", "grain")),
    *("grain_difference", "slope_ratio"),
)
#: In the order of ``kernels/describe_borders.cu``. A number is a level of the cue pyramid, counted from the finest one
#: that suits the pair's size. Steps and differences are squared, and unlikeness is a squared Hellinger distance.
FEATURES = (
    "share",  # the pair's size, n m / (n + m), as a share of the image
    "merged_share",
    "given",  # a caller's boundary strength, relative to its mean
    "thickness",  # 1, unless the smaller region is a sliver
    "contact",  # the border's share of the shorter outline
    "border_elongation",
    "small_elongation",
    "size_ratio",
    "fine_size",  # the pair's size, as far as the finest levels judge it
    "coarse_size",  # how many times larger than that it is
    *(f"{cue}_0" for cue in (*_ALONG_BORDER, "ridge", "jump")),
    *(f"{cue}_{level}" for level in (1, 2) for cue in _ALONG_BORDER),
    *(f"{side}_outline_{cue}" for side in ("small", "large") for cue in ("contrast", "slope")),
    *(f"{cue}_3" for cue in _ALONG_BORDER),
    *_INSIDE,
    *(f"coarse_{name}" for name in _INSIDE),
    *("light_unlikeness", "chroma_unlikeness", "texture_unlikeness", "joint_unlikeness", "unlikeness"),
    *("light_difference", "chroma_difference", "texture_difference", "least_light", "least_chroma", "least_texture"),
    *("least_variance", "most_variance"),
    "standing_out",  # the squared difference in colour, over the variance of the surroundings
)
#: The learnt part sees the features from this one on, which do not depend on the image's size.
FIRST_LEARNT = FEATURES.index("thickness")
UNITS, LINEAR, FLOOR = 30, 30, 31
WEIGHTS_FILE = Path(__file__).with_name("boundary_weights.txt")

SHARE_POWER = 0.75
#: At a price of 0, a hierarchy's cut is at its best on photographs.
OFFSET = -0.25
#: What makes a plain object: each feature's power, and its value in an object whose price is just 0. More of one makes
#: up for less of another. The object stands out, is enfolded and compact, and its surroundings are smooth.
PLAIN_OBJECT = {
    "standing_out": (12, 3.1),
    "contact": (36, 1.0),
    "thickness": (36, 1.0),
    "small_elongation": (-8, 32.0),
    "large_slope": (-7, 1.9),
    "large_contrast": (-7, 0.34),
}
STANDING_CEILING = 0.25  # so that specks do not outrank the main objects of a photograph


class Cost(NamedTuple):
    #: ``(features + 2, 32) float32``, as ``kernels/price_borders.cu`` reads them.
    weights: np.ndarray
    #: How far the limit on prices rises in each round. Smaller steps follow the greedy order more closely.
    rise: float = 0.25


def cost_of(learnt: float = 0, constant: float = 0, rise: float = 0.25, **powers: float) -> Cost:
    """Return ``learnt`` times the log odds of a boundary, plus ``constant`` and each feature's power times its log."""
    weights = np.zeros((len(FEATURES) + 2, FLOOR + 1), np.float32)
    if learnt:
        weights[FIRST_LEARNT:, :FLOOR] = boundary_weights()
        weights[-1, :UNITS] *= learnt
        weights[:, LINEAR] *= learnt
    weights[:-1, LINEAR] += _column(constant, powers)
    weights[-2, FLOOR] = -1e4
    return Cost(weights, rise)


def with_floor(cost: Cost, ceiling: float, constant: float, **powers: float) -> Cost:
    """Hold a cost above ``constant`` plus each feature's power times its log. That floor levels off at ``ceiling``."""
    weights = cost.weights.copy()
    weights[:-1, FLOOR], weights[-1, FLOOR] = _column(constant, powers), ceiling
    return cost._replace(weights=weights)


def keeping_plain_objects(cost: Cost) -> Cost:
    """Add the floor that keeps an object which stands out from its surroundings, however small its share."""
    constant = -sum(power * np.log(value) for power, value in PLAIN_OBJECT.values())
    return with_floor(cost, STANDING_CEILING, constant, **{name: power for name, (power, _) in PLAIN_OBJECT.items()})


@cache
def boundary_weights() -> np.ndarray:
    """Return the network that ``benchmarks/train_boundaries.py`` fits: its rows are features, biases and outputs."""
    return np.loadtxt(WEIGHTS_FILE, np.float32)


@cache
def object_cost() -> Cost:
    """Return the cost by which regions grow into objects."""
    return keeping_plain_objects(cost_of(learnt=1, constant=OFFSET, share=SHARE_POWER))


@cache
def given_boundaries_cost() -> Cost:
    """Return the cost for a caller's map of boundaries, which replaces the cues along the border."""
    return cost_of(constant=0.6, given=5, unlikeness=1.4, share=SHARE_POWER, contact=-0.6)


@cache
def size_cost() -> Cost:
    """Return the cost that needs no cues: the smallest regions go first, each to the neighbour that enfolds it."""
    return cost_of(share=1, contact=-0.5, rise=0.125)


def _column(constant: float, powers: dict[str, float]) -> np.ndarray:
    column = np.zeros(len(FEATURES) + 1, np.float32)
    column[[*map(FEATURES.index, powers), -1]] = [*powers.values(), constant]
    return column
