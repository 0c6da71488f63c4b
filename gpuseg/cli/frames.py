"""A time series in the command: each frame is segmented by itself, and the results stay one series."""

import tempfile
from contextlib import ExitStack
from typing import Any

import numpy as np

from gpuseg.batch.job import Work
from gpuseg.cli.file_job import FileJob, Outcome, Task
from gpuseg.cli.outputs import LABELS, POLYGONS, TABLE
from gpuseg.cli.tables import Table, series_table, table_of_tiles
from gpuseg.cli.tiles import ending_cleanly, tiled_job, wants_tiles
from gpuseg.io import Image
from gpuseg.io.blocks import in_raster_order
from gpuseg.io.errors import file_errors, printable
from gpuseg.io.read import frames_of


def segment_frames(job: FileJob, task: Task, client: Any) -> Work:
    return Work(None, task=task).attempt(lambda work: work.settle(_segment(job, task, client)))


class _Series:
    """One output's frames, which wait in a file with no name."""

    def __init__(self, file: Any) -> None:
        self._file, self._frames = file, 0

    def add(self, frame: Any) -> None:
        self._frames, self._shape, self._dtype = self._frames + 1, frame.shape, frame.dtype
        self._file.writelines(block.data for block in in_raster_order(frame))

    def stacked(self) -> np.ndarray:
        self._file.flush()
        return np.memmap(self._file, self._dtype, "r", shape=(self._frames, *self._shape))


class _Tables:
    """The tables of the frames. Each comes with its labels, as :meth:`FileJob.write` takes it."""

    def __init__(self) -> None:
        self._tables: list[Table] = []

    def add(self, frame: tuple[Any, Table]) -> None:
        self._tables.append(frame[1])

    def stacked(self) -> tuple[None, Table]:
        return None, series_table(self._tables)


def _segment(job: FileJob, task: Task, client: Any) -> Outcome:
    for target in task.due:
        if target.kind == POLYGONS.name:
            raise ValueError("it is a time series, and polygons are of one picture; pass --time N, or use --table")
        if target.kind != TABLE.name and target.path.suffix.lower() not in (".tif", ".tiff", ".npy", ".zarr"):
            fix = "write TIFF (.tif)" if target.kind == LABELS else "write TIFF (.tif, or --picture-format tif)"
            raise ValueError(
                f"it is a time series, which {printable(target.path)} cannot hold; {fix}, or pass --time N"
            )
    with ExitStack() as stack:
        stack.enter_context(ending_cleanly())
        image = stack.enter_context(job.opened(task.source))
        with file_errors("write", task.due[0].path):
            task.due[0].path.parent.mkdir(parents=True, exist_ok=True)
        folder = job.files.scratch or task.due[0].path.parent
        outputs: list[Any] = [
            _Tables() if target.kind == TABLE.name else _Series(stack.enter_context(tempfile.TemporaryFile(dir=folder)))
            for target in task.due
        ]
        outcomes = [_add_frame(job, task, frame, outputs, folder, client) for frame in frames_of(image)]
        for target, series in zip(task.due, outputs, strict=True):
            job.write(task, target, series.stacked(), image)
    regions = np.sum([each.regions for each in outcomes], axis=0).tolist()
    return outcomes[0]._replace(regions=regions, frame_ranges=tuple(each.data_range for each in outcomes))


def _add_frame(job: FileJob, task: Task, frame: Image, outputs: list[Any], folder: Any, client: Any) -> Outcome:
    def segment_whole(work: Work) -> None:
        job.load_opened(work, frame)
        job.open(work, job.device)
        job.segment(work)

    work = Work(None, task=task).attempt(segment_whole)
    if wants_tiles(job, work):
        tiled = tiled_job(job, task, job.one_picture(frame), client)
        with tiled.labels(folder) as labels:
            for target, series in zip(task.due, outputs, strict=True):
                series.add(labels if target.kind == LABELS else (labels, table_of_tiles(tiled, labels, job.options)))
        return Outcome([labels.regions], labels.shape, tiled.data_range, tiled.workers.backend.name)
    if work.error:
        raise work.error
    for series, (_, array) in zip(outputs, job.results(work), strict=True):
        series.add(array)
    return job.outcome(work)
