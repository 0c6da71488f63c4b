"""The ``gpuseg`` command. Each subcommand is the ``command`` of one module."""

import click

from gpuseg import __version__
from gpuseg.cli import felzenszwalb, info


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110})
@click.version_option(__version__, prog_name="gpuseg")
def main() -> None:
    """Exact classical image segmentation, fast on a GPU or any CPU."""


for module in (felzenszwalb, info):
    main.add_command(module.command)
