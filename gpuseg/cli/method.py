"""The command that every method shares: files in, files out."""

import errno
import inspect
import warnings
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from gpuseg.backend import select_backend
from gpuseg.backend.notices import on_first_compile
from gpuseg.batch.calls import run
from gpuseg.batch.job import Work
from gpuseg.cli.errors import as_one_line
from gpuseg.cli.file_job import FileJob, FileOptions, NeedsFrames, Task
from gpuseg.cli.finding import Found, absolute, find_bands, find_pictures, is_one_file
from gpuseg.cli.frames import segment_frames
from gpuseg.cli.options import (
    CHANNEL_AXIS,
    DATA_RANGE,
    SHARED,
    THREADS,
    Command,
    option,
    positive_number,
    several,
    whole_number,
)
from gpuseg.cli.outputs import LABELS, MEAN_COLOR, OVERLAY, POLYGONS, TABLE, Output, lay_out
from gpuseg.cli.report import Report
from gpuseg.cli.tiles import segment_in_tiles, wants_tiles
from gpuseg.io.choice import Choice
from gpuseg.io.errors import one_line
from gpuseg.io.replacing import destination
from gpuseg.io.temporary import remove_abandoned
from gpuseg.methods import method_named
from gpuseg.tiled.job import METHODS as TILED

INTERRUPTED = 130  # the exit status that shells give to Ctrl-C
_COMPILING = "Compiling for this machine. Only a first run takes this long."
_USAGE = """

INPUT is files, folders and globs. OUTPUT is a label file for one input file, and else a folder, which mirrors
their tree. Run the same command again to finish what is left of a folder.
"""
_DATA_RANGE_HELP = (
    "The values of black and white; colons part those of each channel, as in 0:0,1:4095. fit and channels fit them "
    "to each image, or each of its channels, and shared to all inputs. By default, found from each image."
)
_SPACING = option("spacing", type=several(positive_number()), help="The distance between samples along each axis.")
_TILE_OPTIONS = [
    option("tile", type=whole_number(least=1), help="Work in tiles of this side. By default, only if memory is short."),
    option(
        "scratch",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="The folder for the temporary file of tiles. By default, that of the labels.",
    ),
]


def method_command(method: str, *own_options: click.Option, job: type[FileJob] = FileJob) -> click.Command:
    """Return a method's subcommand. Its own options get the function's defaults, and are passed on by name."""
    function = method_named(method)
    parameters = inspect.signature(function).parameters
    for each in own_options:
        if each.name in parameters and parameters[each.name].default is not None:
            each.default = parameters[each.name].default
    outputs = (OVERLAY, MEAN_COLOR, TABLE, POLYGONS, *job.outputs)

    def callback(**options: Any) -> None:
        wanted = {output: place for output in outputs if (place := options.pop(output.name)) is not None}
        _run_command(method, job, wanted, **options)

    return Command(
        method.replace("_", "-"),
        callback=callback,
        help=(function.__doc__ or "").partition("\n")[0] + _USAGE,
        params=[
            click.Argument(["inputs"], nargs=-1, required=True, metavar="INPUT..."),
            option("output", "-o", required=True, metavar="OUTPUT", help="A .tif, .png, .npy or .zarr, or a folder."),
            *own_options,
            *([_SPACING] if "spacing" in parameters else []),
            *(_output_option(output) for output in outputs),
            *(_TILE_OPTIONS if method in TILED else []),
            *_shared_options(),
        ],
    )


def _output_option(output: Output) -> click.Option:
    text = f"{output.help} PATH is a file or a folder; by default, beside the labels."
    return option(output.name, is_flag=False, flag_value="", default=None, metavar="[PATH]", help=text)


def _shared_options() -> list[click.Option]:
    label_formats = click.Choice(["tif", "ome.tif", "png", "npy", "zarr", "ome.zarr"])
    picture_formats = click.Choice(["png", "jpg", "tif"])
    return [
        option("format", type=label_formats, default="tif", help="Of the label files in a folder."),
        option("picture_format", type=picture_formats, default="png", help="Of pictures that are given no name."),
        option("page", type=whole_number(), help="The page or frame to read, counting from 0."),
        option("time", type=whole_number(), help="The time point to read, from 0. By default, each in turn."),
        option("channels", type=several(whole_number()), help="The channels or bands to read, counting from 0."),
        option("level", type=whole_number(), help="The level of a pyramid to read. 0 is the finest."),
        option("series", type=whole_number(), help="The image to read from a file of several, counting from 0."),
        option("stack", is_flag=True, help="Take the inputs, in this order, as the bands of one scene."),
        option("volume", is_flag=True, help="Take a file's pages, or an array's first axis, as a volume's slices."),
        option("mask", type=click.Path(path_type=Path), help="A picture that is black where pixels are left out."),
        option("data_range", type=DATA_RANGE, help=_DATA_RANGE_HELP),
        option("channel_axis", type=CHANNEL_AXIS, default="auto", help="For NPY files, which do not say."),
        option("start_label", type=whole_number(), default=1, help="The first region's label."),
        option("device", default="auto", help="auto, cpu, cuda or cuda:N."),
        THREADS,
        option("scheduler", metavar="ADDRESS", help="Run on this Dask cluster. Its workers must see the same files."),
        option("overwrite", is_flag=True, help="Redo every output, and replace any file in its way, inputs included."),
        click.Option(["--json", "as_json"], is_flag=True, help="Print the results as JSON."),
    ]


def _run_command(
    method: str,
    kind_of_job: type[FileJob],
    wanted: dict[Output, str],
    /,
    *,
    inputs: tuple[str, ...],
    output: str,
    format: str,
    picture_format: str,
    stack: bool,
    volume: bool,
    mask: Path | None,
    scheduler: str | None,
    overwrite: bool,
    as_json: bool,
    tile: int | None = None,
    scratch: Path | None = None,
    **options: Any,
) -> None:
    choice = Choice(*map(options.pop, Choice._fields))
    with ExitStack() as opened:
        with as_one_line():
            layout = lay_out(output, wanted, stack or is_one_file(inputs), format, picture_format)
            one_file = LABELS not in layout.endings
            client = None
            if scheduler:
                client = opened.enter_context(_connect(scheduler))
                layout = layout._replace(places={kind: path.absolute() for kind, path in layout.places.items()})
                mask = mask and mask.absolute()
            else:
                select_backend(options["device"])
            files = FileOptions(layout, choice, volume, mask, overwrite, not one_file, tile, scratch)
            job = kind_of_job(method, options, files)
            found = find_bands(inputs) if stack else find_pictures(inputs)
            if mask and len(found.files) > 1 and str(absolute(mask)) in found.files:
                found.files.remove(str(absolute(mask)))
            if options["data_range"] == SHARED:
                job.share_range([[*found.files, *found.stacked]] if found.stacked else found.files)
        report = opened.enter_context(closing(Report(len(found.files), found.ignored, one_file, as_json)))
        opened.enter_context(on_first_compile(lambda: report.say(_COMPILING)))
        opened.enter_context(warnings.catch_warnings())
        warnings.showwarning = report.warn
        try:
            _segment_files(job, found, client, report)
        except KeyboardInterrupt:
            report.say("Interrupted. The same command finishes the rest.")
            raise click.exceptions.Exit(INTERRUPTED) from None
    if report.counts["failed"]:
        raise click.exceptions.Exit(1)


def _segment_files(job: FileJob, found: Found, client: Any, report: Report) -> None:
    here = Path.cwd()
    folders: set[Path] = set()
    taken: set[str] = set()

    def work_for(path: Path) -> Work:
        shortest = path.relative_to(here) if client is None and path.is_relative_to(here) else path
        task = Task(shortest, path.relative_to(found.root), stacked=list(map(Path, found.stacked)))
        return Work(None, task=task).attempt(lambda work: job.claim(task, taken))

    for problem in found.problems:
        report.problem(*problem)
    with closing(run(job, map(work_for, map(Path, found.files)), client)) as works:
        for work in works:
            # A file in tiles can be too large for a disk that has room for all the others.
            disk_is_full = getattr(work.error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            if isinstance(work.error, NeedsFrames):
                work = segment_frames(job, work.task, client)
            elif wants_tiles(job, work):
                work = segment_in_tiles(job, work.task, client)
            report.add(work.task, work.result, work.error)
            folders.update(destination(path).parent for path in work.task.outputs)
            if disk_is_full:
                report.say("Stopped, as the disk is full. Once there is room, the same command finishes the rest.")
                break
    for folder in folders:
        remove_abandoned(folder)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise RuntimeError(f'--scheduler needs Dask ({one_line(error)}); install the extra "dask"') from error
    return Client(address, set_as_default=False)
