"""The files that GDAL reads besides the one it is given, and the check that they are all on this machine."""

import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .errors import as_damage, printable

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DRIVERS: dict[str, bytes | tuple[bytes, ...]] = {
    "GTiff": TIFF_MAGIC,
    "JPEG": b"\xff\xd8\xff",
    "PNG": b"\x89PNG",
    "JP2OpenJPEG": (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"),
    "GIF": (b"GIF87a", b"GIF89a"),
    "BMP": b"BM",
    "HFA": b"EHFA_HEADER_TAG",
    "NITF": (b"NITF0", b"NSIF0"),
}
#: The endings of sidecars, after a picture's name without its extension, and with it.
_OF_STEM, _OF_NAME = (".wld", ".tab", ".aux", ".rpb", "_rpc.txt"), (".aux.xml", ".msk", ".ovr")
_MOST_LISTED, _MOST_LISTINGS = 50_000, 4096
_SECONDS_PER_NAME = 5e-5  # a listing serves for about a hundred times as long as it took
#: The elements, attributes and keys with which a VRT names another file.
_REFERENCE = re.compile(
    r"(source(filename|dataset)|dataset_filename(_\d+)?|dempath|rpc_dem|[xy]_dataset|overview_file|root_path)$", re.I
)
#: GDAL also fetches a coordinate system that is given as a URL, but for OGC's own names.
_REMOTE = re.compile(r"\s*(ESRI::)?(/vsi|\w+://(?!(www\.)?opengis\.net/def/crs))", re.I)
#: GDAL's virtual file systems, URLs, a driver's prefix, and a dataset that is written out in place of a name.
_NOT_A_FILE = re.compile(r"^[/\\]vsi|://|^\w{2,}:|[<{]")


def gdal_driver(head: bytes) -> str | None:
    """Return the driver for a file's first bytes. None of these fetches anything itself, as GDAL's others may."""
    if b"<VRTDataset" in head.partition(b"\0")[0]:
        return "VRT"
    if head.startswith(b"RIFF") and head.startswith(b"WEBP", 8):
        return "WEBP"
    return next((driver for driver, magic in _DRIVERS.items() if head.startswith(magic)), None)


def sidecars(path: Path) -> list[str]:
    """Return the files beside a picture that may hold its place, its mask, its no-data value or its overviews.

    As in GDAL, their names may be in any case.
    """
    listed, is_complete = _listed(os.path.dirname(path))  # noqa: PTH120 (this runs for every photograph)
    if is_complete and not listed:
        return []
    names = _usual_names(path)
    found = {each for name in names for each in listed.get(name.lower(), ())}
    return sorted(each for each in (found if is_complete else found.union(names)) if os.access(each, os.F_OK))


def needs_listing(path: Path) -> bool:
    """Return whether GDAL must list a picture's folder. Without that, it tries only the usual names of sidecars."""
    found, usual = sidecars(path), _usual_names(path)
    return bool({each.lower() for each in found} - {each.lower() for each in found if each in usual})


def _usual_names(path: Path) -> list[str]:
    stem, suffix = os.path.splitext(path)  # noqa: PTH122
    return [stem + ending for ending in _endings(suffix)]


class _Listing(NamedTuple):
    #: The paths that may be sidecars, by their lower case.
    paths: dict[str, list[str]]
    #: The folder's device and inode, and then the times of its last change.
    version: tuple[int, ...]
    #: No file is left out, and any later change will show in the version.
    is_complete: bool
    #: Until then it serves even if the folder changes, so that one which is being filled is not listed for each file.
    expires: float


_listings: dict[str, _Listing] = {}


def _listed(folder: str) -> tuple[dict[str, list[str]], bool]:
    """List a folder once for all its pictures. Return what may be sidecars, and whether there can be no others."""
    state, last = os.stat(folder or "."), _listings.get(folder)  # noqa: PTH116
    version = state.st_dev, state.st_ino, state.st_mtime_ns, state.st_ctime_ns
    if last and last.is_complete and last.version == version:
        return last.paths, True
    if last and last.version[:2] == version[:2] and time.monotonic() < last.expires:
        return last.paths, False
    is_still = time.time() - state.st_mtime > 3  # a change within one tick of the disk's clock leaves the same time
    names: list[str] = []
    with suppress(OSError), os.scandir(folder or ".") as entries:
        names = [entry.name for entry in islice(entries, _MOST_LISTED)]
    paths: dict[str, list[str]] = {}
    for name in names:
        if name.lower().endswith(("w", *_OF_STEM, *_OF_NAME)):
            paths.setdefault((path := os.path.join(folder, name)).lower(), []).append(path)  # noqa: PTH118
    is_whole = 0 < len(names) < _MOST_LISTED
    if len(_listings) >= _MOST_LISTINGS:
        _listings.clear()
    expires = time.monotonic() + len(names) * _SECONDS_PER_NAME if len(names) < _MOST_LISTED else math.inf
    _listings[folder] = _Listing(paths, version, is_whole and is_still, expires)
    return paths, is_whole


@lru_cache
def _endings(suffix: str) -> list[str]:
    """Return what takes the place of a picture's extension in its sidecars' names."""
    world_files = (suffix[:2] + suffix[-1:] + "w", suffix + "w")
    endings = [("", end) for end in world_files + _OF_STEM] + [(suffix, end) for end in _OF_NAME]
    return sorted({start + case for start, end in endings for case in (end.lower(), end.upper())} - {suffix})


def local_files(path: Path, seen: dict[Path, str | None]) -> dict[Path, str | None]:
    """Add a raster and all that it is made of to ``seen``, each with its driver if it is a raster itself.

    GDAL would fetch a URL that a VRT names, and opens a mask or an overview with whichever driver knows it.
    """
    if path in seen:
        return seen
    if not path.is_file():
        raise ValueError(f"it needs {printable(path)}, which is not a file")
    with path.open("rb") as file:
        driver = seen[path] = gdal_driver(file.read(1024))
    if driver is None:
        raise ValueError(f"it needs {printable(path)}, which is not in a format that gpuseg reads through GDAL")
    for each in map(Path, sidecars(path)):
        is_raster = each.suffix.lower() in (".msk", ".ovr") and each.stat().st_size
        local_files(each, seen) if is_raster else seen.setdefault(each, None)
    if driver == "VRT":
        from xml.etree import ElementTree

        with as_damage():
            root = ElementTree.parse(path).getroot()
        for name, is_raw in _references(root):
            for each in resolve(name, path):
                seen.setdefault(each, None) if is_raw else local_files(each, seen)
    return seen


def resolve(name: str, beside: Path) -> list[Path]:
    """Return the files that a name in the file ``beside`` may stand for."""
    if _NOT_A_FILE.search(name):
        raise ValueError(f"it names {name!r:.200}, and only files on this machine are read; download that first")
    places = dict.fromkeys(
        Path(os.path.realpath(base / name)) for base in (beside.parent, beside.resolve().parent, Path())
    )
    if not (found := [place for place in places if place.exists()]):
        raise ValueError(f"it needs {printable(name)}, which is missing")
    return found


def _references(root: Any) -> Iterator[tuple[str, bool]]:
    """Yield each name in a VRT, and whether it is that of bare samples. GDAL takes attributes for elements."""
    for element in root.iter():
        is_raw = element.tag == "VRTRasterBand" and element.get("subClass") == "VRTRawRasterBand"
        fields = [(child.get("key") or child.get("name") or "", child.text) for child in element]
        for key, text in (*fields, *((child.tag, child.text) for child in element), *element.attrib.items()):
            if text and (
                _REFERENCE.search(key) or (key.lower().endswith(("srs", "projection")) and _REMOTE.match(text))
            ):
                yield text.strip(), is_raw
