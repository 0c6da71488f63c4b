"""The tables of ``--table`` and ``--polygons``."""

from typing import Any

import numpy as np

from gpuseg.backend.devices import CPU
from gpuseg.boxes import Box
from gpuseg.inputs import Picture
from gpuseg.regions import measure
from gpuseg.regions.blocks import measure_in_blocks
from gpuseg.tiled.job import TiledJob
from gpuseg.tiled.labels import Labels

Table = dict[str, np.ndarray]


def table_of(picture: Picture, labels: np.ndarray, options: dict[str, Any]) -> Table:
    """Measure the regions of a picture, on its device."""
    pixels = picture.pixels[0] if picture.channel_axis is None else picture.pixels
    shared = {"spacing": options.get("spacing"), "start_label": options["start_label"], "device": picture.backend.name}
    table = measure(labels, pixels, "all", channel_axis=0, mask=picture.mask, **shared)
    return {name: CPU.adopt(column) for name, column in table.items()}


def table_of_tiles(tiled: TiledJob, labels: Labels, options: dict[str, Any]) -> Table:
    """Measure the regions of a file that was segmented in tiles, which is read once more."""

    def read(box: Box) -> tuple[np.ndarray, np.ndarray | None]:
        picture = tiled.source.read(box).open("cpu")
        return picture.pixels, picture.mask

    channels = None if tiled.source.channel_axis is None else tiled.source.channels
    return measure_in_blocks(
        labels, range(tiled.start_label, labels.largest + 1), read, channels, options.get("spacing")
    )


def series_table(tables: list[Table]) -> Table:
    """Join the tables of a time series' frames."""
    time = np.repeat(np.arange(len(tables)), [len(table["label"]) for table in tables])
    return {"time": time} | {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
