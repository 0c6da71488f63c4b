"""Each method on each device, against the CPU."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuseg import metrics
from gpuseg.backend.devices import CPU, select_backend, usable_gpus
from gpuseg.batch import segment_batch
from gpuseg.bench.measure import OPTIONS
from gpuseg.bench.pictures import synthetic_photograph
from gpuseg.io.errors import one_line
from gpuseg.methods import NAMES

SHAPE = (192, 256)
#: These may round differently between devices. All other methods must give the CPU's labels exactly.
INEXACT = ("normalized_cut",)
LEAST_COVERING = 0.9


class Finding(NamedTuple):
    method: str
    device: str
    passed: bool
    detail: str


def check_methods() -> Iterator[Finding]:
    """Run each method on the CPU, where it must find four quadrants, and on each GPU, where it must agree."""
    images = [_quadrants(), synthetic_photograph(SHAPE, 1), synthetic_photograph(SHAPE, 2)[..., 0] / np.float32(255)]
    for method in NAMES:
        expected = None
        for device in (CPU.name, *(f"cuda:{index}" for index in usable_gpus().usable)):
            try:
                labels = segment_batch(images, method, device=device, **OPTIONS.get(method, {}))
                if device == CPU.name:
                    expected = labels
                    yield Finding(method, device, *_judge_quadrants(labels[0]))
                elif expected is not None:
                    # A batch takes host arrays through pinned memory, so one more starts and ends on the card.
                    backend = select_backend(device)
                    with backend.active():
                        on_card = segment_batch([backend.adopt(images[1])], method, **OPTIONS.get(method, {}))[0]
                    yield Finding(method, device, *_compare(method, [*labels, on_card.get()], [*expected, expected[1]]))
            except Exception as error:  # a broken install raises all kinds
                yield Finding(method, device, False, one_line(error))


def _quadrant_numbers() -> np.ndarray:
    return np.kron([[0, 1], [2, 3]], np.ones((SHAPE[0] // 2, SHAPE[1] // 2), int))


def _quadrants() -> np.ndarray:
    return np.array([[230, 30, 30], [20, 140, 20], [20, 20, 120], [240, 240, 200]], np.uint8)[_quadrant_numbers()]


def _judge_quadrants(labels: np.ndarray) -> tuple[bool, str]:
    """A method may divide a quadrant, or draw a region along an edge, but may not join two quadrants."""
    counts = np.zeros((labels.max() + 1, 4))
    np.add.at(counts, (labels, _quadrant_numbers()), 1)
    if counts.max(axis=1).sum() < LEAST_COVERING * labels.size:
        return False, "it joins the quadrants of a test picture"
    return True, "finds the quadrants of a test picture"


def _compare(method: str, found: list[np.ndarray], expected: list[np.ndarray]) -> tuple[bool, str]:
    if all(map(np.array_equal, found, expected)):
        return True, "the CPU's labels"
    covering = min(metrics.covering(*pair) for pair in zip(found, expected, strict=True))
    return method in INEXACT and covering >= LEAST_COVERING, f"differs from the CPU, with a covering of {covering:.3f}"
