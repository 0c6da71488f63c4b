"""The kinds of file that a command writes, where each goes, and what it may replace."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuseg.cli.provenance import Provenance
from gpuseg.io import check_output
from gpuseg.io.blocks import check_block_output
from gpuseg.io.errors import file_errors
from gpuseg.io.polygons import DRIVERS
from gpuseg.io.stamps import is_unchanged, read_stamp, replace_digest
from gpuseg.io.stores import is_store
from gpuseg.io.tables import TABLE_SUFFIXES, check_name


class Output(NamedTuple):
    """A kind of file that is written on request. Its name is that of the option that asks for it."""

    name: str
    help: str
    #: Its extension, unless the user names the file. By default, that of ``--picture-format``.
    suffix: str | None = None
    #: Its values run from 0 to 1. TIFF and NPY keep them, and other formats get black to white.
    levels: bool = False
    #: The extensions that it may have, if it is no picture.
    formats: tuple[str, ...] = ()


LABELS = "labels"
OVERLAY = Output("overlay", "Also write the picture with its regions outlined.")
MEAN_COLOR = Output("mean_color", "Also write the picture with each region in its mean colour.")
TABLE = Output("table", "Also write each region's measurements, as .csv or .parquet.", ".csv", formats=TABLE_SUFFIXES)
POLYGONS = Output(
    "polygons", "Also write the regions and their table, as .gpkg or .geojson.", ".gpkg", formats=(*DRIVERS,)
)
#: The kinds that need a table of the regions.
MEASURED = (TABLE.name, POLYGONS.name)
_FILE_SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".npy", *TABLE.formats, *POLYGONS.formats)


class Layout(NamedTuple):
    """Where each wanted kind of output goes: to a file, or into a folder that mirrors the inputs' tree."""

    #: For each kind, its file or folder.
    places: dict[str, Path]
    #: For each kind that goes into a folder, what is added to an input's name.
    endings: dict[str, str]

    def target(self, kind: str, relative: Path, part: str = "") -> Path:
        """Return the file for an input. ``part`` tells apart several files of one kind."""
        path = self.places[kind]
        if kind in self.endings:  # the input's own extension stays, which keeps a.png and a.jpg apart
            path = path / relative.with_name(relative.name + self.endings[kind])
        return path.with_stem(f"{path.stem}.{part}") if part else path


def lay_out(output: str, wanted: dict[Output, str], one_file: bool, label_format: str, picture_format: str) -> Layout:
    """Decide the places. In ``wanted``, an empty place means beside the labels."""
    layout = Layout({}, {})

    def add(kind: str, place: str, ending: str, formats: tuple[str, ...] = ()) -> None:
        path = layout.places[kind] = Path(place)
        if path.suffix.lower() == ".zarr" and kind == LABELS:
            if not one_file:
                raise ValueError(f"{place!r} names one store, and there may be many inputs; give a folder")
            check_block_output(path)
        elif one_file and path.suffix and not path.is_dir() and not place.endswith(("/", "\\")):
            if formats:
                check_name(path, formats)
            else:
                check_output(path, "labels" if kind == LABELS else "image")
        elif path.exists() and not path.is_dir():
            raise ValueError(f"{place!r} is a file; give a folder for the outputs")
        elif not one_file and not path.exists() and path.suffix.lower() in _FILE_SUFFIXES:
            raise ValueError(f"{place!r} names one file, and there may be many inputs; give a folder")
        else:
            layout.endings[kind] = ending

    add(LABELS, output, f".{label_format}")
    for kind, place in wanted.items():
        ending = f".{kind.name.replace('_', '-')}{kind.suffix or '.' + picture_format}"
        beside = output if LABELS in layout.endings else str(Path(output).with_suffix(ending))
        add(kind.name, place or beside, ending, kind.formats)
    files = [os.path.realpath(path) for kind, path in layout.places.items() if kind not in layout.endings]
    if len(set(files)) < len(files):
        raise ValueError("two outputs are the same file; give each its own name")
    return layout


def is_done(path: Path, wanted: Provenance) -> bool:
    """Return whether an output is up to date and intact. If its input has moved, it learns the new place."""
    stamp = read_stamp(path)
    if not (stamp and (found := Provenance.from_digest(stamp.digest)) and found.recipe == wanted.recipe):
        return False
    with file_errors("read", path):
        if not is_unchanged(path, stamp):
            return False
    if not found.has_place_of(wanted):
        with suppress(OSError):  # finished outputs may be read-only
            replace_digest(path, stamp, wanted.digest)
    return True


def check_replaceable(
    path: Path, overwrite: bool, inputs: Iterable[Path] = (), owner: Provenance | None = None
) -> None:
    """Refuse an output that would cost the user a file. With an ``owner``, another input's output counts as one."""
    if not os.path.exists(path):  # noqa: PTH110
        return
    with file_errors("write", path):
        if path.is_dir() and not is_store(path):
            raise ValueError("it is a folder")
        if overwrite:
            return
        if any(map(path.samefile, inputs)):
            cause = "it is an input"
        elif not (stamp := read_stamp(path)):
            cause = "it exists, and gpuseg did not write it"
        elif not is_unchanged(path, stamp):
            cause = "it has been edited or damaged since gpuseg wrote it"
        elif owner and (found := Provenance.from_digest(stamp.digest)) and not found.has_input_of(owner):
            raise ValueError(
                "it was made from another input of the same name; choose another folder, "
                "give both inputs' folders in one command, or pass --overwrite"
            )
        else:
            return
        raise ValueError(f"{cause}; choose another name, or pass --overwrite")
