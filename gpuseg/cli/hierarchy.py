"""``gpuseg hierarchy``."""

from typing import Any

from gpuseg.cli.file_job import FileJob
from gpuseg.cli.method import method_command
from gpuseg.cli.options import number, option, several, whole_number
from gpuseg.cli.outputs import LABELS, Output
from gpuseg.methods.hierarchy import hierarchy

CONTOURS = Output("contours", "Also write the map of boundary strengths, with 0 to 1 as black to white.", levels=True)


class HierarchyJob(FileJob):
    outputs = (CONTOURS,)

    @property
    def cuts(self) -> dict[str, dict[str, Any]]:
        """Each cut's arguments, by what its file's name gains if there are several."""
        cuts = {f"n{count}": {"n_segments": count} for count in self.options["n_segments"] or ()}
        return cuts | {f"t{level}": {"threshold": level} for level in self.options["threshold"] or ()} or {"": {}}

    def parts(self, kind: str) -> list[str]:
        return list(self.cuts) if kind == LABELS and len(self.cuts) > 1 else [""]

    def compute(self, picture: Any) -> Any:
        tree = hierarchy(picture, **{name: self.options[name] for name in ("min_size", "spacing", "start_label")})
        labels = [tree.cut(**arguments) for arguments in self.cuts.values()]
        return {LABELS: labels, CONTOURS.name: [tree.contours()] if self.wants(CONTOURS) else []}


command = method_command(
    "hierarchy",
    option(
        "n_segments", type=several(whole_number(least=1)), help="Cut into this many regions; several give a file each."
    ),
    option("threshold", type=several(number(most=1)), help="Cut at this strength, from 0 to 1; several likewise."),
    option("min_size", type=whole_number(), help="The smallest object to keep, in pixels. Raise it for speed."),
    job=HierarchyJob,
)
