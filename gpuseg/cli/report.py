"""What a run tells its user: a line for each failure, progress, a summary, and JSON."""

import json
import math
import re
import sys
import time
from collections import Counter
from typing import Any

import click

from gpuseg.cli.file_job import Outcome, Task
from gpuseg.inputs.ranges import Range, range_text
from gpuseg.io import ImageFileError
from gpuseg.io.errors import one_line, printable

MOST_RANGES = 3  # that a summary lists


class Report:
    """It keeps only totals. JSON is one object, whose list of files is written as they finish."""

    def __init__(self, files: int, ignored: int, one_file: bool, as_json: bool) -> None:
        from tqdm import tqdm

        self.counts = Counter(done=0, skipped=0, failed=0)
        self._left, self._ignored, self._one_file, self._as_json = files, ignored, one_file, as_json
        self._pixels = self._regions = 0
        self._devices: set[str] = set()
        self._ranges: set[Range] = set()
        self._warnings: set[str] = set()
        self._start = time.perf_counter()
        self._bar = tqdm(total=files, unit="image", leave=False, disable=one_file or None)
        if as_json:
            click.echo('{"files": [', nl=False)

    def say(self, line: str) -> None:
        self._bar.write(line, file=sys.stderr)

    def warn(self, message: Warning | str, *place: Any, **more: Any) -> None:
        """Show a warning as one line, and only once."""
        if str(message) not in self._warnings:
            self._warnings.add(str(message))
            self.say(f"Warning: {message}")

    def problem(self, path: str, line: str) -> None:
        self.say(f"Error: {line}")
        self._record("failed", path, error=line)

    def add(self, task: Task, outcome: Outcome | None, error: Exception | None) -> None:
        self._bar.update()
        self._left -= 1
        outputs = list(map(str, task.outputs))
        if error is not None:
            line = re.sub(r"with (page|series|channels)=\[?N\]?", r"with --\1 N", str(error))
            if not isinstance(error, ImageFileError):
                line = f"cannot segment {printable(task.path)}: {one_line(error)}"
                line = re.sub(
                    r"channel_axis=(-?\d|None) if", lambda found: f"--channel-axis {found[1].lower()} if", line
                )
            self.problem(str(task.path), line)
        elif outcome is None:
            self._record("skipped", str(task.path), outputs=outputs)
        else:
            regions = outcome.regions[0] if len(outcome.regions) == 1 else outcome.regions
            facts = {name: value for name, value in outcome._asdict().items() if value != ()}
            self._record("done", str(task.path), outputs=outputs, **facts | {"regions": regions})
            self._pixels += math.prod(outcome.shape) * (len(outcome.frame_ranges) or 1)
            self._regions += outcome.regions[0]
            self._devices.add(outcome.device)
            if len(self._ranges) <= MOST_RANGES:
                self._ranges.update(outcome.frame_ranges or [outcome.data_range])
            if self._one_file and not self._as_json:
                click.echo(self._one_line(task, outcome))

    def close(self) -> None:
        self._bar.close()
        if self._as_json:
            totals = {**self.counts, "left": self._left, "ignored": self._ignored, "regions": self._regions}
            rest = json.dumps({**totals, "pixels": self._pixels, "seconds": round(self._seconds(), 3)})
            click.echo("\n], " + rest.removeprefix("{"))
        elif not self._one_file:
            click.echo(self._summary())

    def _record(self, status: str, path: str, **facts: Any) -> None:
        if self._as_json:
            separator = ",\n" if self.counts.total() else "\n"
            click.echo(separator + json.dumps({"input": path, "status": status, **facts}), nl=False)
        self.counts[status] += 1

    def _seconds(self) -> float:
        return time.perf_counter() - self._start

    def _one_line(self, task: Task, outcome: Outcome) -> str:
        regions = ", ".join(f"{count:,}" for count in outcome.regions)
        size = " × ".join(map(str, reversed(outcome.shape))) + " volume" * (len(outcome.shape) > 2)
        size = f"{len(outcome.frame_ranges):,} frames of {size}" if outcome.frame_ranges else size
        return (
            f"{printable(task.path)}: {regions} region{'s' * (outcome.regions != [1])} "
            f"({size}, {self._range_text()}) on {outcome.device} in {self._seconds():.2f} s"
        )

    def _range_text(self) -> str:
        if len(self._ranges) > MOST_RANGES:
            return "each image's own data range (--json lists them)"
        return "data range " + " or ".join(sorted(map(range_text, self._ranges)))

    def _summary(self) -> str:
        done, seconds = self.counts["done"], self._seconds()
        others = {"already done": self.counts["skipped"], "failed": self.counts["failed"], "left": self._left}
        others["ignored"] = self._ignored
        line = ", ".join([f"{done:,} segmented", *(f"{count:,} {name}" for name, count in others.items() if count)])
        if not done:
            return line
        return (
            f"{line}\n{self._regions:,} regions, {self._range_text()}, on {', '.join(sorted(self._devices))} "
            f"in {seconds:.2f} s ({done / seconds:,.1f} images/s, {self._pixels / 1e6 / seconds:,.1f} MP/s)"
        )
