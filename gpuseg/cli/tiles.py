"""Files that the command segments in tiles: whatever is too large for the device's memory."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpuseg.batch.job import Work
from gpuseg.cli.file_job import FileJob, NeedsTiles, Outcome, Task
from gpuseg.cli.outputs import LABELS, MEASURED
from gpuseg.cli.tables import table_of_tiles
from gpuseg.io import Image
from gpuseg.io.blocks import check_block_output, write_blocks
from gpuseg.io.replacing import destination
from gpuseg.io.temporary import remove_abandoned
from gpuseg.tiled.job import METHODS, TiledJob


def wants_tiles(job: FileJob, work: Work) -> bool:
    """Return whether a file that was not segmented whole can still be segmented in tiles."""
    causes = work.error, getattr(work.error, "__cause__", None)
    too_large = any(isinstance(cause, MemoryError) for cause in causes)
    return job.method in METHODS and bool(work.task.due) and (too_large or isinstance(work.error, NeedsTiles))


def segment_in_tiles(job: FileJob, task: Task, client: Any) -> Work:
    return Work(None, task=task).attempt(lambda work: work.settle(_segment(job, task, client)))


def tiled_job(job: FileJob, task: Task, image: Image, client: Any) -> TiledJob:
    for target in task.due:
        if target.kind not in (LABELS, *MEASURED):
            raise ValueError(f"it goes in tiles, which give no pictures; leave out --{target.kind.replace('_', '-')}")
    shared = {"channel_axis": job.channel_axis, "mask": job.mask, "data_range": job.data_range, "device": job.device}
    return TiledJob(image, job.method, job.files.tile, client, sys.stderr.isatty(), job.options | shared)


def _segment(job: FileJob, task: Task, client: Any) -> Outcome:
    first = task.due[0]
    with ending_cleanly(), job.writing(task, first) as stamp, job.opened(task.source) as opened:
        image = job.one_picture(opened)
        tiled = tiled_job(job, task, image, client)
        if first.kind == LABELS:
            check_block_output(first.path)
        remove_abandoned(destination(first.path).parent)  # a killed run's output may take the room that this one needs
        with tiled.labels(job.files.scratch or first.path.parent) as labels:
            if first.kind == LABELS:
                nodata = tiled.start_label - 1 if tiled.source.has_missing else None
                write_blocks(first.path, labels, like=job.like(image), nodata=nodata, stamp=stamp)
            if measured := [target for target in task.due if target.kind in MEASURED]:
                labels.on_read = lambda pixels: None  # the progress bar counts one pass
                table = table_of_tiles(tiled, labels, job.options)
                for target in measured:
                    job.write(task, target, (labels, table), image)
    return Outcome([labels.regions], labels.shape, tiled.data_range, tiled.workers.backend.name)


@contextmanager
def ending_cleanly() -> Iterator[None]:
    """Take ``kill`` as Ctrl-C, so that a large output which is half written is removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
