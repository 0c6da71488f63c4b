"""Send a file to the reader that its first bytes call for."""

import stat
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from . import gdal, photos
from .arrays import open_npy, open_zarr
from .choice import Choice
from .errors import check_index
from .oiio import open_oiio
from .raster import Raster
from .sidecars import TIFF_MAGIC, gdal_driver, local_files, sidecars
from .stores import is_store
from .tiff import open_tiff
from .tiff_metadata import ome_files

_AS_ARRAY = "and segment the array in Python"
_NIFTI = f"a NIfTI volume; load it with nibabel.load(path).get_fdata(), {_AS_ARRAY} with channel_axis=None"
_DICOM = f"a DICOM file; load it with pydicom.dcmread(path).pixel_array, {_AS_ARRAY}"
_BIO_FORMATS = "; convert it to OME-TIFF with Bio-Formats"
#: Valid files that are not read: where each has its mark, the mark, and what to do.
_OTHERS: list[tuple[int, bytes | tuple[bytes, ...], str]] = [
    (344, (b"n+1\0", b"ni1\0"), _NIFTI),
    (4, (b"n+2\0", b"ni2\0"), _NIFTI),
    (128, b"DICM", _DICOM),
    (0, (b"\x89HDF", b"CDF\1", b"CDF\2"), f"an HDF5 or netCDF file; open it with h5py or xarray, {_AS_ARRAY}"),
    (0, b"NRRD", f"an NRRD volume; load it with nrrd.read(path)[0], {_AS_ARRAY} with channel_axis=None"),
    (208, b"MAP ", f"an MRC file; load it with mrcfile.read(path), {_AS_ARRAY}"),
    (0, b"ZISRAWFILE", "a Zeiss CZI file" + _BIO_FORMATS),
    (0, b"\xda\xce\xbe\x0a", "a Nikon ND2 file" + _BIO_FORMATS),
    (0, b"\x70\0\0\0", "a Leica LIF file" + _BIO_FORMATS),
    (0, b"%PDF", "a PDF document; export its pages as PNG"),
    (0, (b"\x1f\x8b", b"PK\3\4"), "a compressed archive; unpack it first"),
    (4, b"ftyp", "a video, or a camera's raw file; export its pictures as PNG or TIFF"),
]
_HEIC = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")


def open_file(path: Path, choice: Choice, stack: ExitStack) -> list[Raster] | Any:
    """Return a file's series or pages, or else an array that says nothing of its axes."""
    mode, level = path.stat().st_mode, choice.level or 0
    if stat.S_ISDIR(mode) and is_store(path):
        return open_zarr(path, choice)
    if not stat.S_ISREG(mode):
        raise ValueError("it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
    file = stack.enter_context(path.open("rb"))
    head = file.read(1024)
    file.seek(0)
    if not head:
        raise ValueError("the file is empty")
    if head.startswith(TIFF_MAGIC):
        try:
            return open_tiff(path, file, choice, stack)
        except ValueError as error:  # a DICOM file may start as a TIFF does, without being one
            if head.startswith(b"DICM", 128):
                raise ValueError(f"it is {_DICOM}") from error
            raise
    driver = gdal_driver(head)
    is_photo = driver in photos.GDAL_DRIVERS
    if driver and (not is_photo or sidecars(path)):
        scene = gdal.Scene(path, file, driver, level, stack)
        if not is_photo or level or scene.adds_metadata:
            return [scene.raster()]
    check_index("level", level, 1)
    if head.startswith(b"\x93NUMPY"):
        return open_npy(path)
    if driver == "PNG":
        return photos.open_png(file)
    brands = head[8 : int.from_bytes(head[:4])] if head.startswith(b"ftyp", 4) else b""
    if (kind := "AVIF" if b"avif" in brands or b"avis" in brands else driver) in photos.PILLOW_NAMES:
        return photos.open_frames(file, kind)
    if any(brand in brands for brand in _HEIC):
        return photos.open_heic(file)
    return open_oiio(file, lambda: _other_kind(path, head))


def with_companions(path: Path) -> list[Path]:
    """Return a file or a Zarr store, and then the others that are read with it."""
    if not path.is_file():  # an array's group has its scale
        return [path, *filter(Path.is_file, (path.parent / "zarr.json", path.parent / ".zattrs"))]
    with path.open("rb", buffering=0) as file:
        driver = gdal_driver(file.read(1024))
    files = local_files(path, {}) if driver else [path]
    return list(dict.fromkeys([*files, *(ome_files(path) if driver == "GTiff" else ())]))


def _other_kind(path: Path, head: bytes) -> str | None:
    if path.name.lower().endswith(".nii.gz"):
        return _NIFTI
    return next((kind for offset, mark, kind in _OTHERS if head.startswith(mark, offset)), None)
