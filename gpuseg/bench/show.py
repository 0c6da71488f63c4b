"""Measured rows as a table and as a plot."""

from collections.abc import Sequence

import numpy as np

from gpuseg.bench.measure import Row


def _rounded(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def print_table(rows: Sequence[Row]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    figures = (Column(title, justify="right") for title in ("images/s", "MP/s"))
    table = Table("method", "library", "device", *figures, "note", box=box.SIMPLE_HEAD)
    for method, library, device, images, megapixels, note in rows:
        table.add_row(method, library, device, _rounded(images), _rounded(megapixels), note)
    Console(markup=False).print(table)


def plot(rows: Sequence[Row], title: str) -> np.ndarray:
    """Return a bar chart as ``uint8`` RGB."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.3 + 0.35 * len(rows)), dpi=150, layout="constrained")
    axes, rates = figure.add_subplot(), [row.megapixels_per_second for row in rows]
    bars = axes.barh(
        range(len(rows)),
        rates,
        tick_label=[f"{row.method}: {row.library}, {row.device}" for row in rows],
        color=["tab:blue" if row.library == "gpuseg" else "tab:gray" for row in rows],
        log=True,
    )
    axes.bar_label(bars, list(map(_rounded, rates)), padding=3)
    axes.set(xlabel="megapixels a second", xlim=(min(rates) / 3, max(rates) * 3))
    axes.invert_yaxis()
    figure.suptitle(title, parse_math=False, fontsize="medium")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
