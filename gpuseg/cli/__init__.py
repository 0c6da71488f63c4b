"""The ``gpuseg`` command. Each subcommand is the ``command`` of the module of its name."""

import os
import sys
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


def run() -> None:
    """Run the installed command, and leave without taking Numba apart, which is a sixth of a small job's time.

    Every file and connection is closed by then. ``python -m gpuseg`` ends in the ordinary way, as profilers need.
    """
    try:
        main()
    except SystemExit as end:
        if not isinstance(end.code, int):
            raise
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(end.code)
