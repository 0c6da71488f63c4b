"""``gpuseg felzenszwalb``."""

import click

from gpuseg.cli.method import method_command
from gpuseg.cli.options import number, option, whole_number
from gpuseg.methods.forms import FORMS, LARGEST_SIGMA

command = method_command(
    "felzenszwalb",
    option("scale", type=number(), help="Raise it for larger regions."),
    option("sigma", type=number(most=LARGEST_SIGMA), help="The blur before segmenting, in pixels."),
    option("n_segments", type=whole_number(least=1), help="Merge the result down to exactly this many regions."),
    option("min_size", type=whole_number(), help="Regions with fewer pixels join a neighbour."),
    option("connectivity", type=whole_number(least=1, most=3), help="1 leaves out the diagonal neighbours."),
    option("form", type=click.Choice(FORMS), help="The graph: of pixels, of each channel, or of nearest features."),
    option("n_neighbors", type=whole_number(least=1), help="For features: how many points each is joined to."),
    option("pixels_per_level", type=number(), help="For features: the distance that equals one level of colour."),
    option("cut_at", type=number(), help="In place of --scale: join across all edges that are no heavier."),
)
