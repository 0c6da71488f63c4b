"""Write tables, through Arrow."""

import codecs
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.backend.dlpack import to_host

from .errors import file_errors
from .replacing import atomic_path, check_folder

TABLE_SUFFIXES = (".csv", ".parquet")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")  # how a cell starts that a spreadsheet would run


def write_table(path: str | os.PathLike[str], table: Mapping[str, Any], *, stamp: str | None = None) -> None:
    """Write a table, such as that of `gpuseg.regions.measure`. The file appears whole or not at all.

    Parameters
    ----------
    path : str or path
        ``.csv`` or ``.parquet``. In a CSV, NaN is an empty cell, and text that a spreadsheet would take for a formula
        gets an apostrophe before it.
    table : dict of columns, or pandas.DataFrame
        Numbers or text, as lists or as NumPy, CuPy or PyTorch arrays.
    stamp : str, optional
        As for `write_labels`. It goes into a hidden file beside the table.
    """
    path = check_name(path, TABLE_SUFFIXES)
    columns = host_columns(table)
    with file_errors("write", path), atomic_path(path, stamp) as temporary, temporary.open("wb") as file:
        if path.suffix.lower() == ".csv":
            return _write_csv(file, columns)
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_batches([record_batch(columns)]), file)


def check_name(path: str | os.PathLike[str], suffixes: Collection[str]) -> Path:
    """Refuse a file to be written that has none of these extensions, or no folder."""
    with file_errors("write", path):
        if Path(path).suffix.lower() not in suffixes:
            raise ValueError(f"its extension is unknown; use {' or '.join(suffixes)}")
        check_folder(Path(path))
    return Path(path)


def host_columns(table: Any) -> dict[str, np.ndarray]:
    """Return a table's columns as NumPy arrays of one length."""
    if not hasattr(table, "items"):
        raise TypeError(f"table is a {type(table).__name__}; give a dictionary of columns")
    columns = {str(name): _on_host(column) for name, column in table.items()}
    shapes = {column.shape: name for name, column in columns.items()}
    if len(shapes) != 1 or len(next(iter(shapes))) != 1:
        found = " and ".join(f"{name!r} of shape {shape}" for shape, name in shapes.items()) or "no column"
        raise ValueError(f"table has {found}; give columns with one axis, and of one length")
    return columns


def off_device(value: Any) -> Any:
    """Return a CuPy array or a tensor as a NumPy array, and anything else as it is."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return value
    return value.get() if hasattr(value, "get") else to_host(value)


def _on_host(column: Any) -> np.ndarray:
    column = np.asarray(off_device(column))
    return column.astype(np.float32 if column.dtype == np.float16 else column.dtype.newbyteorder("="), copy=False)


def record_batch(columns: Mapping[str, np.ndarray], nan_is_null: bool = False) -> Any:
    import pyarrow

    def arrow(column: np.ndarray) -> Any:
        if column.dtype.kind not in "iuf":
            return pyarrow.array(column, from_pandas=True)
        # pyarrow.array would import pandas, which takes longer than writing most tables.
        valid = pyarrow.py_buffer(np.packbits(column == column, bitorder="little")) if nan_is_null else None
        values = pyarrow.py_buffer(np.ascontiguousarray(column))
        return pyarrow.Array.from_buffers(pyarrow.from_numpy_dtype(column.dtype), len(column), [valid, values])

    return pyarrow.RecordBatch.from_arrays(list(map(arrow, columns.values())), names=list(columns))


def _write_csv(file: Any, columns: Mapping[str, np.ndarray]) -> None:
    import pyarrow.csv

    def is_text(column: np.ndarray) -> bool:
        return column.dtype.kind in "USOT"

    def as_text(cell: Any) -> Any:
        cell = cell.decode() if isinstance(cell, bytes) else cell
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    columns = {
        name: np.array(list(map(as_text, column.tolist())), object) if is_text(column) else column
        for name, column in columns.items()
    }
    texts: list[Any] = [columns, *filter(is_text, columns.values())]
    if not all(str(cell).isascii() for each in texts for cell in each):
        file.write(codecs.BOM_UTF8)  # without it, Excel assumes the system's own encoding
    pyarrow.csv.write_csv(record_batch(columns, True).rename_columns(list(map(as_text, columns))), file)
