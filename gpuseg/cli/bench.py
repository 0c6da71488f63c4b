"""``gpuseg bench``."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU, usable_gpus
from gpuseg.bench.machine import describe_machine
from gpuseg.bench.measure import measure
from gpuseg.bench.pictures import synthetic_photograph
from gpuseg.bench.show import plot as plot_of
from gpuseg.bench.show import print_table
from gpuseg.cli.errors import as_one_line
from gpuseg.cli.finding import find_pictures
from gpuseg.cli.options import THREADS, Command, number, option, whole_number
from gpuseg.cli.outputs import check_replaceable
from gpuseg.inputs import open_picture
from gpuseg.io import ImageFileError, check_output, read_image, write_image
from gpuseg.io.errors import file_errors, one_line, printable
from gpuseg.io.replacing import check_folder
from gpuseg.methods import NAMES

BUILT_IN = 8  # pictures
MOST_BYTES = 1 << 29  # of the user's pictures are held in memory
_STAMP = "0"


def _bench(
    inputs: tuple[str, ...],
    method: tuple[str, ...],
    device: tuple[str, ...],
    size: tuple[int, int],
    seconds: float,
    json_file: str | None,
    plot: Path | None,
    overwrite: bool,
) -> None:
    from tqdm import tqdm

    with as_one_line():
        if plot:
            check_output(plot, "image")
            check_replaceable(plot, overwrite)
            if not find_spec("matplotlib"):
                raise RuntimeError('--plot needs Matplotlib; install gpuseg with the extra "plot"')
        if json_file not in (None, "-"):
            _check_json_file(Path(str(json_file)), overwrite)
        devices = [select_backend(each).name for each in device or ("cpu", "cuda")[: 1 + bool(usable_gpus().count)]]
        images = _read(inputs) if inputs else [synthetic_photograph(size[::-1], seed) for seed in range(BUILT_IN)]
        about = f"{len(images)} of your pictures" if inputs else f"synthetic pictures of {size[0]} × {size[1]}"
        measured = measure(images, [name.replace("-", "_") for name in method or NAMES], devices, seconds)
        rows, machine = list(tqdm(measured, unit="row", leave=False, disable=None)), describe_machine()
        if json_file != "-":
            click.echo("\n".join([about, *(f"{each}: {machine[each]}" for each in devices)]))
            print_table(rows)
        if json_file:
            with click.open_file(json_file, "w", atomic=True) as file:
                results = {"machine": machine, "pictures": about, "results": [row._asdict() for row in rows]}
                click.echo(json.dumps(results, indent=2), file)
        if plot:
            write_image(plot, plot_of(rows, f"{about}\n{machine[devices[-1]]}"), stamp=_STAMP)


def _check_json_file(path: Path, overwrite: bool) -> None:
    """JSON cannot carry a stamp, so earlier results are known by how they begin."""
    with file_errors("write", path):
        check_folder(path)
        if path.is_file():
            with path.open("rb") as file:
                if b"".join(file.read(64).split()).startswith(b'{"machine":{"gpuseg":'):
                    return
    check_replaceable(path, overwrite)


def _read(inputs: tuple[str, ...]) -> list[Any]:
    found, images, held = find_pictures(inputs), [], 0
    problems = [line for _, line in found.problems]
    for path in found.files:
        try:
            image = read_image(path)
            open_picture(image, "auto", None, None, CPU.name)
        except (ImageFileError, ValueError) as error:
            problems.append(str(error) if isinstance(error, OSError) else f"{printable(path)}: {one_line(error)}")
            continue
        images.append(image)
        if (held := held + image.pixels.nbytes) > MOST_BYTES:
            break
    if not images:
        raise ValueError(problems[0])
    for line in problems:
        click.echo(f"Left out: {line}", sys.stderr)
    return images


command = Command(
    "bench",
    callback=_bench,
    help="Measure throughput on this machine, beside the other libraries that are installed.\n\n"
    "INPUT is files, folders and globs. Without any, built-in pictures are used. Every library gets the same threads.",
    params=[
        click.Argument(["inputs"], nargs=-1, metavar="[INPUT]..."),
        option(
            "method",
            type=click.Choice([name.replace("_", "-") for name in NAMES]),
            multiple=True,
            help="May be repeated. By default, all.",
        ),
        option("device", multiple=True, help="May be repeated. By default, the CPU and a usable GPU."),
        option(
            "size",
            type=whole_number(least=16),
            nargs=2,
            default=(481, 321),
            metavar="WIDTH HEIGHT",
            help="Of the built-in pictures.",
        ),
        option("seconds", type=number(most=3600), default=2, help="About how long each row is measured."),
        THREADS,
        click.Option(
            ["--json", "json_file"],
            is_flag=False,
            flag_value="-",
            metavar="[FILE]",
            help="Write the results as JSON; without FILE, print that instead of the table.",
        ),
        option("plot", type=click.Path(path_type=Path), help="Write a bar chart to this picture file."),
        option("overwrite", is_flag=True, help="Also replace files that gpuseg did not write."),
    ],
)
