"""``gpuseg mean-shift``."""

from typing import Any

import click

from gpuseg.cli.file_job import FileJob
from gpuseg.cli.method import method_command
from gpuseg.cli.options import number, option, positive_number, whole_number
from gpuseg.cli.outputs import LABELS, Output
from gpuseg.methods.mean_shift import segment_and_filter

# TIFF holds every depth and number of bands.
FILTERED = Output("filtered", "Also write the filtered image, in the input's type.", ".tif")


class MeanShiftJob(FileJob):
    outputs = (FILTERED,)

    def compute(self, picture: Any) -> Any:
        if not self.wants(FILTERED):
            return super().compute(picture)
        channels_last = picture._replace(channel_axis=None if picture.channel_axis is None else len(picture.shape))
        labels, filtered = segment_and_filter(channels_last, **self.options)
        return {LABELS: [labels], FILTERED.name: [filtered]}


command = method_command(
    "mean_shift",
    option("spatial_radius", type=positive_number(), help="In pixels. Raise it to flatten coarser texture."),
    option("range_radius", type=positive_number(), help="With black to white as 255. Raise it for fewer regions."),
    option("n_segments", type=whole_number(least=1), help="Merge the result down to exactly this many regions."),
    option("min_size", type=whole_number(), help="Regions with fewer pixels join a neighbour."),
    option("color_space", type=click.Choice(["auto", "lab", "raw"]), help="auto is CIELAB for three channels."),
    option("tol", type=number(), help="A point stops after a step shorter than this many radii."),
    option("max_iter", type=whole_number(least=1), help="The most steps that a point takes."),
    job=MeanShiftJob,
)
