"""Draw every picture of the manual.

    python docs/figures/draw.py [FOLDER]

FOLDER is docs/images by default. It needs the extras "plot" and "cluster".
To add a picture, write a function that returns a Figure, name it in FIGURES, and show it on a page.
"""

import argparse
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import grey_dilation
from sklearn import datasets

import gpuseg
from gpuseg import cluster

IMAGES = Path(__file__).parents[1] / "images"
PANEL_INCHES, TITLE_INCHES, DPI = 3.4, 0.5, 100
#: Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = np.array([(0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167), (213, 94, 0), (86, 180, 233)])

Panel = tuple[str, np.ndarray]


@cache
def photo() -> np.ndarray:
    """scikit-image's sample "coffee": CC0, by Rachel Michetti."""
    return gpuseg.io.read_image(IMAGES / "photo.jpg").pixels


def grid(*rows: list[Panel], width: float = PANEL_INCHES) -> Figure:
    """Lay out titled pictures of one shape."""
    high, wide = rows[0][0][1].shape[:2]
    height = width * high / wide
    figure = Figure((width * len(rows[0]), (height + TITLE_INCHES) * len(rows)))
    top, gap = 1 - TITLE_INCHES / figure.get_figheight(), TITLE_INCHES / height
    margins = {"left": 0.005, "right": 0.995, "bottom": 0.005, "top": top, "wspace": 0.02, "hspace": gap}
    every_axis = figure.subplots(len(rows), len(rows[0]), squeeze=False, gridspec_kw=margins)
    for axes, row in zip(every_axis, rows, strict=True):
        for axis, (title, picture) in zip(axes, row, strict=True):
            axis.imshow(picture, cmap="gray_r")
            axis.set_title(title, fontsize=10.5, family="monospace")
            axis.set_axis_off()
    return figure


def written(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}".replace("'", '"') for name, value in options.items())


def counted(title: str, labels: np.ndarray) -> str:
    return f"{title}\n{labels.max():,} region{'s' * int(labels.max() > 1)}"


def outlined(title: str, labels: np.ndarray) -> Panel:
    return counted(title, labels), gpuseg.draw.boundaries(photo(), labels, color=(0, 255, 255))


def flattened(title: str, labels: np.ndarray) -> Panel:
    return counted(title, labels), gpuseg.draw.boundaries(gpuseg.draw.mean_color(photo(), labels), labels, color=255)


def sweep(method: Callable[..., np.ndarray], name: str, values: list[Any], **fixed: Any) -> list[Panel]:
    """A row in which one parameter varies."""
    settings = [{name: value, **fixed} for value in values]
    return [flattened(written(options), method(photo(), **options)) for options in settings]


def methods() -> Figure:
    calls = [
        (gpuseg.felzenszwalb, {"scale": 400, "min_size": 500}),
        (gpuseg.mean_shift, {"min_size": 500}),
        (gpuseg.normalized_cut, {"n_segments": 12}),
    ]
    panels = [outlined(f"{call.__name__}({written(options)})", call(photo(), **options)) for call, options in calls]
    return grid(panels, width=4.4)


def defaults() -> Figure:
    fine = [flattened(call.__name__, call(photo())) for call in (gpuseg.felzenszwalb, gpuseg.mean_shift)]
    coarse = [
        flattened("normalized_cut", gpuseg.normalized_cut(photo())),
        flattened("hierarchy(...).cut()", gpuseg.hierarchy(photo()).cut()),
    ]
    return grid(fine, coarse, width=4.6)


def felzenszwalb() -> Figure:
    return grid(
        sweep(gpuseg.felzenszwalb, "scale", [100, 400, 1600]),
        sweep(gpuseg.felzenszwalb, "sigma", [0, 1.5, 4], scale=400),
        sweep(gpuseg.felzenszwalb, "min_size", [100, 500, 2500], scale=400),
    )


def mean_shift() -> Figure:
    return grid(
        sweep(gpuseg.mean_shift, "range_radius", [10, 20, 40]),
        sweep(gpuseg.mean_shift, "min_size", [100, 500, 2500]),
    )


def mean_shift_filter() -> Figure:
    spoon = photo()[215:335, 310:490]
    settings = [{"spatial_radius": 4, "range_radius": 24}, {"spatial_radius": 12, "range_radius": 48}]
    filtered = [(written(options), gpuseg.mean_shift_filter(spoon, **options)) for options in settings]
    return grid([("A detail", spoon), *filtered])


def normalized_cut() -> Figure:
    return grid(
        sweep(gpuseg.normalized_cut, "n_segments", [4, 12, 40]),
        sweep(gpuseg.normalized_cut, "max_ncut", [0.0005, 0.004, 0.03]),
    )


def hierarchy() -> Figure:
    tree = gpuseg.hierarchy(photo())
    cuts = [flattened(f"cut(threshold={value})", tree.cut(threshold=value)) for value in (0.1, 0.7)]
    return grid([("contours()\nthickened", grey_dilation(tree.contours(), 2)), *cuts])


def painted(labels: np.ndarray) -> np.ndarray:
    """Colour the labels that hold over a twentieth of the whole, and give the others random greys."""
    sizes = np.bincount(labels.ravel())
    colours = np.repeat(np.random.default_rng(0).integers(3, 8, (len(sizes), 1), dtype=np.uint8) * 32, 3, axis=1)
    large = np.flatnonzero(sizes > labels.size / 20)
    colours[large] = COLOURS[: len(large)]
    return colours[labels]


def baseline() -> Figure:
    """No fixed cut of the spanning tree suits a step that is smaller than the noise beside it."""
    picture = np.full((120, 160), 128, np.uint8)
    picture[:, :80] = np.linspace(0, 148, 80).round()
    picture[30:90, 100:140] = np.random.default_rng(0).uniform(0, 255, (60, 40)).round()
    panels = [("A ramp, a flat field\nand a noisy patch", np.dstack([picture] * 3))]
    for options in ({"cut_at": 10}, {"cut_at": 60}, {"scale": 5000}):
        labels = gpuseg.felzenszwalb(picture, sigma=0, min_size=0, **options)
        panels.append((counted(written(options), labels), painted(labels)))
    return grid(panels, width=2.5)


def points() -> Figure:
    blobs, _ = datasets.make_blobs(900, centers=[[0, 0], [7, 0], [3, 6]], cluster_std=[1.2, 0.5, 0.9], random_state=0)
    moons, _ = datasets.make_moons(900, noise=0.06, random_state=0)
    figure = Figure((3 * PANEL_INCHES, 5), layout="constrained")
    for axes, (cloud, count) in zip(figure.subplots(2, 3), [(blobs, 3), (moons, 2)], strict=True):
        calls = [
            (cluster.Felzenszwalb, {"n_neighbors": 10, "min_size": 20}),
            (cluster.MeanShift, {}),
            (cluster.SpectralClustering, {"n_clusters": count, "affinity": "nearest_neighbors"}),
        ]
        for axis, (estimator, options) in zip(axes, calls, strict=True):
            axis.scatter(*cloud.T, s=5, c=painted(estimator(**options).fit_predict(cloud)) / 255)
            axis.set_title(f"{estimator.__name__}\n{written(options)}", fontsize=8.5, family="monospace")
            axis.set(xticks=[], yticks=[])
    return figure


def multiples(row: str) -> list[float]:
    """Return the speeds beside the peers in the first row of the benchmarks' page that has any and starts like this."""
    lines = (IMAGES.parent / "benchmarks.md").read_text(encoding="utf-8").splitlines()
    found = (re.findall(r"\| ([\d.]+)×", line) for line in lines if line.startswith(f"| {row} |"))
    return [float(number) for number in next(filter(None, found))]


def speed() -> Figure:
    opencv, skimage = multiples("4 MP")
    jobs = {
        "Felzenszwalb, 4 MP": {"OpenCV": opencv, "scikit-image": skimage},
        "Mean shift, 4 MP": {"OpenCV, filter only": multiples("Whole segmentation")[0]},
        "Normalized cut, 481 × 321": {"scikit-image": multiples("`normalized_cut(image, 8)`, 481 × 321")[0]},
    }
    figure = Figure((3 * PANEL_INCHES, 2.1), layout="constrained")
    figure.supxlabel("Time on two CPU cores, as a multiple of gpuseg's. Shorter is better.", fontsize=10)
    for axis, (title, peers) in zip(figure.subplots(1, 3), jobs.items(), strict=True):
        times = {"gpuseg": 1.0} | peers
        bars = axis.barh(list(times), list(times.values()), 0.6, color=[COLOURS[0] / 255] + ["0.7"] * len(peers))
        axis.bar_label(bars, fmt="%g×", padding=3)
        axis.set(title=title, xticks=[], xlim=(0, 1.2 * max(times.values())), ylim=(2.5, -0.5))
        axis.spines[["top", "right", "bottom"]].set_visible(False)
    return figure


#: Each file in docs/images, but for the photograph.
FIGURES: dict[str, Callable[[], Figure]] = {
    "methods.jpg": methods,
    "speed.png": speed,
    "defaults.jpg": defaults,
    "felzenszwalb.jpg": felzenszwalb,
    "mean-shift.jpg": mean_shift,
    "mean-shift-filter.jpg": mean_shift_filter,
    "normalized-cut.jpg": normalized_cut,
    "hierarchy.jpg": hierarchy,
    "baseline.png": baseline,
    "points.png": points,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=IMAGES)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, draw in FIGURES.items():
        draw().savefig(folder / name, dpi=DPI, pil_kwargs={"quality": 85, "optimize": True})


if __name__ == "__main__":
    main()
