"""The files that GDAL reads besides the one it is given, and the check that they are all on this machine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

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
    """Return the files beside a picture that may hold its place, its mask, its no-data value or its overviews."""
    name = os.fspath(path)
    stem, suffix = os.path.splitext(name)  # noqa: PTH122 (this runs for every photograph)
    return [each for ending in _endings(suffix) if os.access(each := stem + ending, os.F_OK)]


@lru_cache
def _endings(suffix: str) -> list[str]:
    """Return what takes the place of a picture's extension in its sidecars' names."""
    own = (suffix[:2] + suffix[-1:] + "w", suffix + "w", ".wld", ".tab", ".aux", ".rpb", "_rpc.txt")
    endings = [("", end) for end in own] + [(suffix, end) for end in (".aux.xml", ".msk", ".ovr")]
    return sorted({start + case for start, end in endings for case in (end.lower(), end.upper())} - {suffix})


def with_companions(path: Path) -> list[Path]:
    """Return a file, and then the others that GDAL would read with it."""
    if not path.is_file():
        return [path]
    with path.open("rb", buffering=0) as file:
        return list(local_files(path, {})) if gdal_driver(file.read(1024)) else [path]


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
