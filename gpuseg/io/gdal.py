"""Read georeferenced rasters, JPEG 2000 and VRT through GDAL."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpuseg.backend.threads import map_on_threads
from gpuseg.boxes import Box, box_shape

from .errors import as_damage, check_index, check_memory
from .limits import check_declared, count_tiles
from .oiio import unicode_name
from .photometric import to_eight_bits
from .raster import Raster, Samples, both, has_data, pick, without_nodata
from .sidecars import local_files, needs_listing, resolve

_SETTINGS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # look for each sidecar by name, as a folder may hold a million files
    "GDAL_PAM_ENABLED": "YES",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
    "GDAL_NUM_THREADS": "1",
    "GTIFF_IGNORE_READ_ERRORS": "NO",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
}
# Behind the check of every name, these make any request fail before it connects.
_OFFLINE = {"CPL_VSIL_CURL_ALLOWED_FILENAME": "none", "GDAL_HTTP_PROXY": "none://", "GDAL_HTTPS_PROXY": "none://"}
_LISTING = {"GDAL_DISABLE_READDIR_ON_OPEN": "FALSE", "GDAL_READDIR_LIMIT_ON_OPEN": "0"}
_IN_PARTS = ("GTiff", "JP2OpenJPEG", "VRT", "HFA", "NITF")
_TASK_PIXELS = 1 << 20
_PROBE, _PROBES = 32, 6  # the side of a window in which alpha is examined, and how many go along each axis


@contextmanager
def gdal_settings(**more: str) -> Iterator[Any]:
    """Yield rasterio, quiet and with settings that do not depend on the caller's environment."""
    import rasterio

    for category in (rasterio.errors.NotGeoreferencedWarning, rasterio.errors.NodataShadowWarning):
        warnings.filterwarnings("ignore", category=category, module=r"gpuseg\.io\.")
    with rasterio.Env(session=rasterio.session.DummySession(), **_SETTINGS | more):
        yield rasterio


def place_tags(dataset: Any) -> dict[str, Any]:
    """Return where a dataset lies, in plain values."""
    points, points_crs = dataset.gcps
    crs = dataset.crs or points_crs
    tags = {
        "crs": crs and crs.to_wkt(version="WKT2_2019"),
        "transform": not dataset.transform.is_identity and tuple(dataset.transform)[:6],
        "gcps": [(point.row, point.col, point.x, point.y, point.z) for point in points],
        "rpcs": dataset.tags(ns="RPC"),
    }
    return {name: value for name, value in tags.items() if value}


class Scene:
    """One level of a file, open in GDAL."""

    def __init__(self, path: Path, file: BinaryIO, driver: str, level: int, stack: ExitStack) -> None:
        files = local_files(path, {})
        if unicode_name(file) != file.name and len(files) > 1:
            raise ValueError("GDAL finds a file's sidecars only if its name is UTF-8; rename it")
        self._name, self._driver = str(Path(unicode_name(file)).absolute()), driver
        self._settings, self._lock = _OFFLINE if len(files) > 1 or level else {}, threading.Lock()
        if len(files) > 1 and any(needs_listing(each) for each, kind in files.items() if kind):
            self._settings = self._settings | _LISTING
        self._options: dict[str, Any] = {}
        with gdal_settings(**self._settings):
            if driver == "VRT" or level:
                _check_overview_files(files)
            self.dataset = stack.enter_context(self._open())
            if level:
                check_index("level", level, 1 + len(self.dataset.overviews(1)))
                self._options = {"overview_level": level - 1}
                self.dataset = stack.enter_context(self._open())
            self._describe(self.dataset)

    def _open(self) -> Any:
        from rasterio.io import DatasetReader

        with as_damage():
            return DatasetReader(self._name, driver=self._driver, **self._options)

    def _describe(self, dataset: Any) -> None:
        if not dataset.count or any("complex" in dtype for dtype in dataset.dtypes):
            raise ValueError("it holds no bands of real numbers; of complex ones, save the amplitude")
        # A VRT's own blocks say nothing of its sources', which are rarely larger than this.
        self._chunks = (1024, 1024) if self._driver == "VRT" else dataset.block_shapes[0]
        check_declared(pixels=math.prod(dataset.shape), tiles=count_tiles(dataset.shape, self._chunks))
        check_declared(channels=dataset.count)
        self.tags = place_tags(dataset)
        if declared := [value for value in dataset.nodatavals if value is not None]:
            self.tags["nodata"] = f"{declared[0]:.17g}"
        self._flags = [{flag.name for flag in flags} for flags in dataset.mask_flag_enums]
        self._has_mask = self._flags[0] in ({"per_dataset"}, {"per_dataset", "nodata"})
        #: A sidecar says more than the file alone does.
        self.adds_metadata = bool(self.tags) or self._has_mask

    def raster(self) -> Raster:
        dataset = self.dataset
        with gdal_settings(**self._settings):
            kinds = [kind.name for kind in dataset.colorinterp]
            self._alpha = kinds.index("alpha") + 1 if "alpha" in kinds[1:] else None
            if self._alpha and self._driver in _IN_PARTS and self._alpha_is_data():
                self._alpha = None
            self._bands = [band for band in dataset.indexes if band != self._alpha]
            self._dtype = np.result_type(*(dataset.dtypes[band - 1] for band in self._bands))
            self._bits = int(dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8))
            self._palette = self._colours() if kinds[0] == "palette" and len(self._bands) == 1 else None
        #: Its bands are the file's samples as they are, with one no-data value for all.
        self.is_as_stored = not {"alpha", "palette"} & set(kinds) and len(set(map(str, dataset.nodatavals))) == 1
        count = len(self._bands) if self._palette is None else self._palette.shape[1] - 1
        dtype = self._dtype if self._palette is None else self._palette.dtype
        if not (in_parts := self._driver in _IN_PARTS):
            check_memory(math.prod(dataset.shape) * count * dtype.itemsize)
        return Raster("YXS", (*dataset.shape, count), dtype, self._read, self.tags, self._chunks, in_parts)

    def _alpha_is_data(self) -> bool:
        """By default, GDAL tags the last of four 8-bit bands as alpha. True alpha is mostly clear or opaque."""
        rows, columns = (
            [(start, min(start + _PROBE, length)) for start in range(0, length, max(length // _PROBES, _PROBE))]
            for length in self.dataset.shape
        )
        with as_damage():
            windows = [self.dataset.read(self._alpha, window=(row, column)) for row in rows for column in columns]
        values = np.concatenate([window[window != 0] for window in windows])
        return bool(values.size and 2 * np.count_nonzero(values == values.max()) < values.size)

    def _colours(self) -> np.ndarray:
        """Return a row for each index: RGB and alpha, or grey and alpha for what GDAL made of a bilevel picture."""
        entries = self.dataset.colormap(1)
        colours = np.zeros((max(len(entries), 2 ** (8 * self._dtype.itemsize)), 4), np.uint8)
        colours[list(entries)] = list(entries.values())
        is_bilevel = self._bits == 1 and (colours[:, :3] == colours[:, :1]).all()
        return colours[:, 2:] if is_bilevel else colours

    def _read(self, box: Box, channels: list[int]) -> Samples:
        bands = self._bands if self._palette is not None else [self._bands[index] for index in channels]
        samples = np.empty((*box_shape(box), len(bands)), self._dtype)
        has_mask = self._alpha or self._has_mask or any("all_valid" not in self._flags[band - 1] for band in bands)
        valid = np.ones(samples.shape[:-1], bool) if has_mask else None

        def read_rows(dataset: Any, rows: slice) -> None:
            here = slice(rows.start - box[0].start, rows.stop - box[0].start)
            window = ((rows.start, rows.stop), (box[1].start, box[1].stop))
            with as_damage():
                self._read_window(dataset, bands, window, samples[here], None if valid is None else valid[here])

        def read_apart(rows: slice) -> None:
            """A dataset serves one thread, and closing it empties its part of GDAL's cache."""
            with gdal_settings(**self._settings), self._open() as dataset:
                read_rows(dataset, rows)

        if math.prod(samples.shape[:-1]) < _TASK_PIXELS or self._driver not in _IN_PARTS:
            with self._lock, gdal_settings(**self._settings):
                read_rows(self.dataset, box[0])
        else:
            map_on_threads(read_apart, self._row_blocks(box))
        if self._palette is None:
            return to_eight_bits(samples, self._bits), valid
        colours = self._palette[samples[..., 0]]
        return pick(colours[..., :-1], channels), both(valid, colours[..., -1] != 0)

    def read_mask(self, box: Box) -> np.ndarray | None:
        """Return a box of the mask that the file or a sidecar holds, if there is one."""
        if not self._has_mask:
            return None
        with self._lock, gdal_settings(**self._settings), as_damage():
            return self.dataset.read_masks(1, window=tuple((side.start, side.stop) for side in box)) != 0

    def _row_blocks(self, box: Box) -> list[slice]:
        """Divide rows where the file's tiles do, so that none is decoded twice."""
        (top, bottom), tall = (box[0].start, box[0].stop), self._chunks[0]
        step = tall * -(-_TASK_PIXELS // (tall * box_shape(box)[1]))
        return [slice(max(start, top), min(start + step, bottom)) for start in range(top - top % step, bottom, step)]

    def _read_window(
        self, dataset: Any, bands: list[int], window: Any, samples: np.ndarray, valid: np.ndarray | None
    ) -> None:
        if len(set(dataset.dtypes)) == 1:
            dataset.read(bands, out=samples.transpose(2, 0, 1), window=window)
        else:
            for index, band in enumerate(bands):
                samples[..., index] = dataset.read(band, window=window)
        if valid is None:
            return
        if self._has_mask:
            valid &= dataset.read_masks(1, window=window) != 0
        elif all(self._flags[band - 1] in ({"nodata"}, {"all_valid"}, set()) for band in bands):
            valid &= has_data(dataset.read_masks(bands, window=window) != 0, samples.dtype)
        if self._flags[0] == {"per_dataset"} and (kept := without_nodata(samples, self.tags.get("nodata"))) is not None:
            valid &= kept  # GDAL lets a mask hide the no-data value
        if self._alpha:
            valid &= dataset.read(self._alpha, window=window) != 0


def _check_overview_files(files: dict[Path, str | None]) -> None:
    """A raster's metadata, inside it or beside it, may name a file of overviews."""
    from rasterio.io import DatasetReader

    checked: set[Path] = set()
    while unchecked := [path for path, driver in files.items() if driver and path not in checked]:
        for path in unchecked:
            checked.add(path)
            with as_damage(), DatasetReader(str(path.absolute()), driver=files[path]) as dataset:
                names = [name for key, name in dataset.tags(ns="OVERVIEWS").items() if key.upper() == "OVERVIEW_FILE"]
            for name in names:
                for each in resolve(name.removeprefix(":::BASE:::"), path):
                    local_files(each, files)
