"""Calls of gpuseg that take more than one step. A cold start imports this, so it imports little."""

from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

from gpuseg import io


def exhaust(function, *arguments, **options):
    return list(function(*arguments, **options))


def read_whole(path):
    with io.open_image(path) as image:
        return image.pixels[tuple(slice(0, length) for length in image.pixels.shape)]


def run_command(*arguments):
    from gpuseg.cli import main

    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        main(arguments, standalone_mode=False)
