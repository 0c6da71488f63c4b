"""``gpuseg superpixels``."""

from gpuseg.cli.method import method_command
from gpuseg.cli.options import number, option, whole_number
from gpuseg.methods.superpixels import LARGEST_COMPACTNESS

command = method_command(
    "superpixels",
    option("n_segments", type=whole_number(least=1), help="Exactly this many regions."),
    option("compactness", type=number(most=LARGEST_COMPACTNESS), help="Raise it for rounder, more even regions."),
)
