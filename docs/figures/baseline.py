"""Draws docs/images/baseline.png: why no fixed cut of the spanning tree segments a ramp and a noisy patch.

Run it as ``python docs/figures/baseline.py``. It needs Matplotlib and Pillow.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import gpuseg

OUTPUT = Path(__file__).parents[1] / "images" / "baseline.png"
LARGEST_COLOURS = np.array([(0, 114, 178), (230, 159, 0), (0, 158, 115)], np.uint8)


def ramp_and_noise() -> np.ndarray:
    """A ramp, beside a flat field that holds a noisy patch. The step between them is smaller than the noise."""
    picture = np.full((120, 160), 128.0)
    picture[:, :80] = np.linspace(0, 148, 80)
    picture[30:90, 100:140] = np.random.default_rng(0).uniform(0, 255, (60, 40))
    return picture.round().astype(np.uint8)


def painted(labels: np.ndarray) -> np.ndarray:
    """Colour the regions that hold over a twentieth of the picture, and give the others random greys."""
    sizes = np.bincount(labels.ravel())
    colours = np.repeat(np.random.default_rng(0).integers(3, 8, (len(sizes), 1), dtype=np.uint8) * 32, 3, axis=1)
    large = np.flatnonzero(sizes > labels.size / 20)
    colours[large] = LARGEST_COLOURS[: len(large)]
    return colours[labels]


def main() -> None:
    picture = ramp_and_noise()
    panels = {"A ramp, a flat field\nand a noisy patch": np.dstack([picture] * 3)}
    for title, options in [
        ("cut_at=10: the patch shatters", {"cut_at": 10}),
        ("cut_at=60: everything fuses", {"cut_at": 60}),
        ("scale=5000: the adaptive rule", {"scale": 5000}),
    ]:
        labels = gpuseg.felzenszwalb(picture, sigma=0, min_size=0, **options)
        panels[f"{title}\n{labels.max():,} regions"] = painted(labels)
    figure, axes = plt.subplots(1, 4, figsize=(10, 2.4), dpi=100, layout="constrained")
    for axis, (title, pixels) in zip(axes, panels.items(), strict=True):
        axis.imshow(pixels, interpolation="nearest")
        axis.set_title(title, fontsize=10)
        axis.set_axis_off()
    figure.canvas.draw()
    Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB").quantize(128).save(OUTPUT, optimize=True)


if __name__ == "__main__":
    main()
