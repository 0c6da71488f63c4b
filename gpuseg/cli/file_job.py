"""A batch job that goes from files to files, and leaves alone what is done or is not its own."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuseg import __version__, draw
from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.threads import get_threads, stream_on_threads
from gpuseg.batch.job import Job, Work
from gpuseg.cli.masks import read_mask
from gpuseg.cli.outputs import (
    LABELS,
    MEAN_COLOR,
    MEASURED,
    OVERLAY,
    POLYGONS,
    TABLE,
    Layout,
    Output,
    check_replaceable,
    is_done,
)
from gpuseg.cli.provenance import Provenance
from gpuseg.cli.tables import Table, table_of
from gpuseg.inputs.axes import MOST_COLOURS, find_channel_axis, spatial_shape
from gpuseg.inputs.files import leading_choice, unwrap
from gpuseg.inputs.picture import check_image_room
from gpuseg.inputs.ranges import Range
from gpuseg.inputs.sampling import Sample
from gpuseg.io import Image, open_image, write_image, write_labels, write_polygons, write_table
from gpuseg.io.choice import Choice
from gpuseg.io.errors import file_errors, printable
from gpuseg.io.read import Paths, frames_of, in_memory, made_of
from gpuseg.io.stamps import list_store
from gpuseg.io.stores import is_store
from gpuseg.io.temporary import checked_before_replacing
from gpuseg.shared_range import pooled_range, sample_image
from gpuseg.tiled.job import METHODS as TILED

#: Raise it with each change to the results of unchanged options, so that older outputs do not count as done.
_REVISION = 4
_DRAWINGS: dict[str, Any] = {OVERLAY.name: draw.boundaries, MEAN_COLOR.name: draw.mean_color}


class FileOptions(NamedTuple):
    layout: Layout
    choice: Choice
    volume: bool
    mask: Path | None
    overwrite: bool
    #: Outputs that are up to date are kept, unless ``overwrite`` is set.
    resume: bool
    tile: int | None = None
    scratch: Path | None = None


class NeedsTiles(ValueError):
    """A file is not to be segmented whole."""


class NeedsFrames(ValueError):
    """A file is a time series."""


class Target(NamedTuple):
    kind: str
    #: Its position among the files of its kind.
    number: int
    path: Path
    provenance: Provenance


@dataclass
class Task:
    path: Path
    #: The input's place in the tree that the outputs mirror.
    relative: Path
    outputs: list[Path] = field(default_factory=list)
    #: The outputs that are missing or out of date.
    due: list[Target] = field(default_factory=list)
    #: The files of further bands.
    stacked: list[Path] = field(default_factory=list)
    #: Every file that is read for it.
    inputs: list[Path] = field(default_factory=list)

    @property
    def source(self) -> Paths:
        return [self.path, *self.stacked] if self.stacked else self.path


class Outcome(NamedTuple):
    #: One count for each label file.
    regions: list[int]
    shape: tuple[int, ...]
    data_range: Range
    device: str
    #: Of a time series, whose regions are those of all frames, and whose shape and range are those of the first.
    frame_ranges: tuple[Range, ...] = ()


class FileJob(Job):
    """A method that writes more than labels lists those :attr:`outputs`, and overrides :meth:`compute`.

    That then returns a dictionary: for each kind, a list of host arrays, one for each of its :meth:`parts`.
    """

    outputs: tuple[Output, ...] = ()

    def __init__(self, method: str, options: dict[str, Any], files: FileOptions) -> None:
        super().__init__(method, options)
        self.files, self.mask = files, read_mask(files.mask) if files.mask else None
        reading = self.channel_axis, files.choice, files.volume, files.mask and _digest(files.mask)
        self._recipe = repr((__version__, _REVISION, method, sorted(self.options.items()), reading))

    def share_range(self, sources: Sequence[Paths]) -> None:
        """Fit one data range to all these files. One that cannot be read is left to fail at its own turn."""

        def sample(source: Paths) -> list[tuple[Sample, np.dtype]]:
            with suppress(OSError, ValueError, TypeError), self.opened(source) as image:
                frames = frames_of(image) if self._is_time_series(image) else [image]
                return [sample_image(self.one_picture(frame), self.channel_axis, self.mask) for frame in frames]
            return []

        with closing(stream_on_threads(sample, sources, ahead=get_threads() + 1)) as samples:
            readable = chain.from_iterable(samples)
            first = next(readable, None)
            self.data_range = pooled_range(chain([first], readable)) if first else None

    def opened(self, source: Paths) -> AbstractContextManager[Image]:
        return open_image(source, **self.files.choice._asdict())

    def parts(self, kind: str) -> list[str]:
        """Return what tells apart the files of one kind. Drawings, tables and polygons go with the labels."""
        return [""]

    def wants(self, output: Output) -> bool:
        return output.name in self.files.layout.places

    @property
    def needs_only_labels(self) -> bool:
        return not any(map(self.wants, self.outputs))

    def _places(self, task: Task) -> Iterator[tuple[str, int, str, Path]]:
        """Yield each output's kind, number, part and path."""
        for kind in self.files.layout.places:
            for number, part in enumerate(self.parts(LABELS if kind in (*_DRAWINGS, *MEASURED) else kind)):
                yield kind, number, part, self.files.layout.target(kind, task.relative, part)

    def claim(self, task: Task, taken: set[str]) -> None:
        """Refuse an output that is, or links to, one of the run's earlier ones. Their real paths are in ``taken``."""
        for *_, path in self._places(task):
            if (real := os.path.realpath(path)) in taken:
                raise ValueError(f"two outputs are the same file, {printable(path)}; give each its own name")
            taken.add(real)

    def load(self, work: Work) -> None:
        task: Task = work.task
        # This comes before the reading, so that a change meanwhile counts as a newer input.
        task.inputs = made_of(task.source)
        content = " ".join(map(_digest, task.inputs))
        for kind, number, part, path in self._places(task):
            recipe = self._recipe, self.data_range, kind, part
            target = Target(kind, number, path, Provenance.of(recipe, content, task.path, path))
            task.outputs.append(path)
            if self.files.overwrite or not (self.files.resume and is_done(path, target.provenance)):
                self._check_replaceable(task, target)
                task.due.append(target)
        if not task.due:
            return work.settle()
        with self.opened(task.source) as image:
            self.load_opened(work, image)

    def load_opened(self, work: Work, image: Image) -> None:
        if self._is_time_series(image):
            raise NeedsFrames
        image = self.one_picture(image)
        self._check_flat(work.task, image)
        self._check_whole(image)
        work.source, work.mask = in_memory(image, work.task.source), self.mask

    def _check_replaceable(self, task: Task, target: Target) -> None:
        # A file that the user names may come from any input. One that is named after its input may not.
        owner = target.provenance if target.kind in self.files.layout.endings else None
        check_replaceable(target.path, self.files.overwrite, filter(None, (*task.inputs, self.files.mask)), owner)

    @contextmanager
    def writing(self, task: Task, target: Target) -> Iterator[str]:
        """Give the stamp to write an output with. What it replaces is checked again, at the last moment."""
        with file_errors("write", target.path):
            target.path.parent.mkdir(parents=True, exist_ok=True)
        with checked_before_replacing(lambda: self._check_replaceable(task, target)):
            yield target.provenance.digest

    def _check_flat(self, task: Task, image: Image) -> None:
        if any(target.kind == POLYGONS.name for target in task.due):
            axis = find_channel_axis(image.shape, unwrap(image, self.channel_axis).channel_axis)
            if len(shape := spatial_shape(image.shape, axis)) != 2:
                raise ValueError(f"its labels have shape {shape}, and polygons are flat; leave out --polygons")

    def _check_whole(self, image: Image) -> None:
        """Turn to tiles before any pixel is read, if the request or the file's header calls for them."""
        if self.files.tile:
            raise NeedsTiles
        if self.method not in TILED or type(image.pixels) is np.ndarray:
            return
        shape, backend = image.shape, select_backend(self.device)
        axis = find_channel_axis(shape, unwrap(image, self.channel_axis).channel_axis)
        spatial = spatial_shape(shape, axis)
        need = TILED[self.method].whole_bytes(len(spatial), 1 if axis is None else shape[axis])
        try:
            with backend.active():
                check_image_room(backend, spatial, need)
        except ValueError as error:  # more pixels than one call can number
            raise NeedsTiles(str(error)) from error

    def _is_time_series(self, image: Image) -> bool:
        leading = image.tags["axes"].rstrip("SC")[:-2]
        return self.channel_axis == "auto" and (leading in ("TZ", "ZT") or (leading == "T" and not self.files.volume))

    def one_picture(self, image: Image) -> Image:
        """Refuse a file of several pages, unless they make a volume."""
        axes, shape = image.tags["axes"], image.pixels.shape
        if self.files.volume and image.channel_axis == "auto":  # an array, which has no pages of its own
            has_colours = shape[-1] <= MOST_COLOURS
            if len(shape) - has_colours == 3:
                tags = image.tags | {"axes": "ZYX" + "S" * has_colours}
                return image._replace(channel_axis=-1 if has_colours else None, tags=tags)
        pages = shape[: max(axes.find("YX"), 0)]
        if not pages or axes.startswith("ZYX") or self.channel_axis != "auto":
            return image
        if self.files.volume and len(pages) == 1:  # an axis that has a name keeps it
            return image._replace(tags=image.tags | {"axes": axes.replace("I", "Z"), "volume": True})
        volume = ", or pass --volume to segment them as one" if len(pages) == 1 else ""
        count, things, option = leading_choice(image)
        raise ValueError(f"it holds {count} {things}; choose one with --{option} N, from 0{volume}")

    def like(self, image: Image) -> Image:
        """Return the image whose tags the outputs get. A volume whose file states no spacing has the command's."""
        spacing = self.options.get("spacing") or ()
        return image._replace(spacing=tuple(spacing)) if image.spacing is None and len(spacing) == 3 else image

    def finish(self, work: Work) -> None:
        for target, array in self.results(work):
            self.write(work.task, target, array, work.source)
        work.settle(self.outcome(work))

    def results(self, work: Work) -> Iterator[tuple[Target, Any]]:
        """Yield what goes into each output that is due: an array, or else labels and their table."""
        made, picture = _made(work), work.picture
        tables: dict[int, Table] = {}
        assert picture
        for target in work.task.due:
            kind, number, path, _ = target
            if kind in MEASURED:
                tables[number] = tables.get(number) or table_of(picture, made[LABELS][number], self.options)
                array: Any = made[LABELS][number], tables[number]
            elif kind in _DRAWINGS:
                picture = picture if picture.backend is CPU else self.open_image(work.source, work.mask, "cpu")
                array = _DRAWINGS[kind](picture, made[LABELS][number], as_rgb8=True)
            else:
                array = made[kind][number]
                if any(output.levels for output in self.outputs if output.name == kind):
                    array = _levels_for(path, array)
                if kind != LABELS and array.shape == picture.shape and path.suffix.lower() != ".npy":
                    array = array[..., None]  # so that a grey volume's last axis is not taken for bands
            yield target, array

    def write(self, task: Task, target: Target, array: Any, image: Image) -> None:
        like = self.like(image)
        with self.writing(task, target) as stamp:
            if target.kind == TABLE.name:
                return write_table(target.path, array[1], stamp=stamp)
            if target.kind == POLYGONS.name:
                return write_polygons(target.path, array[0], table=array[1], like=like, stamp=stamp)
            if target.kind != LABELS:
                return write_image(target.path, array, like=like, stamp=stamp)
            missing = self.options["start_label"] - 1
            write_labels(target.path, array, like=like, nodata=missing if array.min() == missing else None, stamp=stamp)

    def outcome(self, work: Work) -> Outcome:
        assert work.picture
        regions = [int(labels.max()) - self.options["start_label"] + 1 for labels in _made(work)[LABELS]]
        return Outcome(regions, work.picture.shape, work.picture.data_range, select_backend(self.device).name)


def _made(work: Work) -> dict[str, list[Any]]:
    return work.result if isinstance(work.result, dict) else {LABELS: [work.result]}


def _levels_for(path: Path, values: np.ndarray) -> np.ndarray:
    """Return grey values from 0 to 1 in the finest type that a file's format holds."""
    dtype = {".tif": None, ".tiff": None, ".npy": None, ".png": np.uint16}.get(path.suffix.lower(), np.uint8)
    return values if dtype is None else np.rint(values * np.iinfo(dtype).max).astype(dtype)


def _digest(path: Path) -> str:
    """Return a hash of a file's content, which unlike its date cannot stay the same when it is replaced."""
    with file_errors("read", path):
        if is_store(path):
            return hashlib.sha256(list_store(path)).hexdigest()
        if path.exists() and not path.is_file():
            return ""  # reading the picture says what it is instead
        with path.open("rb", buffering=0) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
