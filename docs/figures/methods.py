"""Draws docs/images/methods.jpg and hierarchy.jpg, and saves the photograph that they show as photo.jpg."""

from pathlib import Path

import matplotlib.pyplot as plt
from skimage import data

import gpuseg

IMAGES = Path(__file__).parents[1] / "images"


def save_panels(name, panels):
    figure, axes = plt.subplots(1, len(panels), figsize=(4 * len(panels), 2.95), layout="constrained")
    for axis, (title, picture) in zip(axes, panels.items(), strict=True):
        axis.imshow(picture, cmap="gray_r")
        axis.set_title(title, fontsize=11, family="monospace")
        axis.set_axis_off()
    figure.savefig(IMAGES / name, dpi=110, pil_kwargs={"quality": 85})


def main():
    gpuseg.io.write_image(IMAGES / "photo.jpg", data.coffee())  # CC0, by Rachel Michetti
    photo = gpuseg.io.read_image(IMAGES / "photo.jpg").pixels

    def outlined(labels):
        return gpuseg.draw.boundaries(photo, labels, color=(0, 255, 255))

    methods = {
        "felzenszwalb(scale=400, min_size=200)": gpuseg.felzenszwalb(photo, scale=400, min_size=200),
        "mean_shift(min_size=200)": gpuseg.mean_shift(photo, min_size=200),
        "normalized_cut(12)": gpuseg.normalized_cut(photo, 12),
    }
    save_panels("methods.jpg", {title: outlined(labels) for title, labels in methods.items()})
    tree = gpuseg.hierarchy(photo)
    cuts = {f"cut({count})": outlined(tree.cut(count)) for count in (60, 8)}
    save_panels("hierarchy.jpg", {"contours()": tree.contours(), **cuts})


if __name__ == "__main__":
    main()
