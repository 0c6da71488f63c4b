"""The ``gpuseg`` command. Each subcommand is the ``command`` of the module of its name."""

from importlib import import_module

import click

from gpuseg import __version__
from gpuseg.methods import NAMES


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110})
@click.version_option(__version__, prog_name="gpuseg")
def main() -> None:
    """Exact classical image segmentation, fast on a GPU or any CPU."""


for name in (*NAMES, "bench", "info"):
    main.add_command(import_module(f"{__name__}.{name}").command)
