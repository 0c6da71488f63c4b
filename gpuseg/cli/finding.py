"""The pictures that a command's files, folders and globs stand for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpuseg.io.errors import one_line, printable
from gpuseg.io.stamps import read_stamp
from gpuseg.io.stores import is_store
from gpuseg.io.tiff_metadata import ome_files

SUFFIXES = frozenset(
    """
    .apng .bmp .btf .cin .dds .dib .dpx .exr .fits .gif .hdr .j2k .jfif .jp2 .jpe .jpeg .jpg .jxl .mpo .npy
    .pbm .pfm .pgm .png .pnm .ppm .psd .sgi .svs .tf8 .tga .tif .tiff .webp .avif .heic .heif .zarr
    .hif .ndpi .nitf .ntf .qptiff .vrt
    """.split()  # noqa: SIM905
)


@dataclass
class Found:
    #: The deepest folder that holds every input. The outputs mirror the tree under it.
    root: Path = field(default_factory=Path)
    #: Absolute and sorted. Plain strings, as there may be millions.
    files: list[str] = field(default_factory=list)
    #: The files whose bands join those of the one picture, in order.
    stacked: list[str] = field(default_factory=list)
    #: Files that are hidden, not pictures by their extension, written by gpuseg, or later ones of an OME-TIFF set.
    ignored: int = 0
    #: Each input that could not be looked through, and a line that says why.
    problems: list[tuple[str, str]] = field(default_factory=list)


def absolute(path: str | Path) -> Path:
    """Return a path without ``..``. Links stay, as they are part of the tree that the user sees."""
    return Path(os.path.abspath(path) if ".." not in Path(path).parts else os.path.realpath(path))  # noqa: PTH100


def is_one_file(inputs: Sequence[str]) -> bool:
    return len(inputs) == 1 and not _is_folder(Path(inputs[0])) and not _is_glob(inputs[0])


def find_pictures(inputs: Sequence[str]) -> Found:
    """List every picture before any is worked on, so that nothing written meanwhile is among them."""
    found, roots = Found(), []
    files: set[str] = set()
    candidates: Iterator[str]
    for text in inputs:
        path = absolute(text)
        if _is_glob(text):
            root = next(parent for parent in path.parents if parent.is_dir())  # its name may have brackets
            matches = glob.iglob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
            candidates = (file for match in matches for file in _walk(root / match, found))
        else:
            root, candidates = path if _is_folder(path) else path.parent, _walk(path, found)
        roots.append(root)
        pictures, named = 0, str(path)
        for file in candidates:
            # A shell turns * into names, so a file that is named among others is sifted too, if less strictly.
            if is_one_file(inputs) or _is_picture(file, named=file == named):
                files.add(file)
                pictures += 1
            else:
                found.ignored += 1
        if not pictures and _is_glob(text):
            found.problems.append((text, f"no picture matches {printable(text)}"))
    found.root, found.files = Path(os.path.commonpath(roots)), _first_of_each_set(sorted(files))
    found.ignored += len(files) - len(found.files)
    if not (found.files or found.problems):
        found.problems.append((inputs[0], f"there is no picture in {', '.join(map(printable, inputs))}"))
    return found


def find_bands(inputs: Sequence[str]) -> Found:
    """List the files of one scene in the order of the inputs, and those of a folder or a glob by name."""
    parts = [find_pictures([text]) for text in inputs]
    files = [file for part in parts for file in part.files]
    problems, ignored = [problem for part in parts for problem in part.problems], sum(part.ignored for part in parts)
    return Found(problems=problems) if problems else Found(parts[0].root, files[:1], files[1:], ignored)


def _first_of_each_set(files: list[str]) -> list[str]:
    """Keep one file of each OME-TIFF set, as any of them stands for the whole."""
    firsts: dict[str | frozenset[str], str] = {}
    for file in files:
        others = ome_files(Path(file)) if len(files) > 1 and _may_be_ome(file) else []
        members = frozenset(os.path.realpath(each) for each in [Path(file), *others] if others)
        firsts.setdefault(members if len(members) > 1 else file, file)
    return list(firsts.values())


def _may_be_ome(file: str) -> bool:
    return file.lower().endswith((".tif", ".tiff", ".tf8", ".btf")) and Path(file).is_file()


def _is_folder(path: Path) -> bool:
    """A Zarr store counts as one file."""
    return os.path.isdir(path) and not is_store(path)  # noqa: PTH112


def _is_glob(text: str) -> bool:
    return bool(re.search(r"[*?]|\[.+\]", text)) and not os.path.lexists(text)


def _is_picture(file: str, named: bool) -> bool:
    path = Path(file)
    if named and not os.path.lexists(file):
        return True  # so that it is reported
    hidden = path.name.startswith(("._", ".DS_Store") if named else ".")
    return not hidden and (path.suffix.lower() in SUFFIXES or (named and not path.suffix)) and not read_stamp(file)


def _walk(path: Path, found: Found, above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield a file, or all files under a folder. Links are followed, unless they lead back up."""
    if not _is_folder(path):
        yield str(path)
    elif (real := os.path.realpath(path)) not in above:
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    if not os.path.isdir(entry):  # noqa: PTH112
                        yield entry.path
                    elif not entry.name.startswith("."):
                        yield from _walk(Path(entry.path), found, above | {real})
        except OSError as error:
            found.problems.append((str(path), f"cannot read {printable(path)}: {one_line(error)}"))
