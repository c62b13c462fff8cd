"""From what the user passed as data to a table. Each reader is imported only when it is needed."""

import csv
import os
import pathlib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from batten.data.frames import ArrowFrame, DictFrame, PandasFrame, PolarsFrame
from batten.data.table import MemoryTable, Path, Table, is_parquet
from batten.errors import BattenError

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip", ".json", ".feather"),
    *(".rds", ".rda", ".rdata", ".dta", ".sav", ".sas7bdat"),
)


def open_table(data: Any, *, snapshot: bool = True, needed: Collection[str] = ()) -> Table:
    """Open a frame, a dict of columns, a path, a Polars LazyFrame or a Dask frame.

    Later edits to data in memory do not reach the table. `snapshot=False` gives that up, and with it
    any copy, for a table that is used at once and not kept. `needed` names some of the columns,
    which in a file tells the header from a title and settles letter case.
    """
    if isinstance(data, pd.DataFrame):
        return MemoryTable(PandasFrame(data, snapshot))
    if isinstance(data, dict | Mapping):
        return MemoryTable(DictFrame(data, snapshot))
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return _open_file(data, list(needed))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return open_table({name: data[name] for name in data.dtype.names}, snapshot=snapshot)
    classes = {(each.__module__.partition(".")[0], each.__name__) for each in type(data).__mro__}
    if ("polars", "DataFrame") in classes:
        return MemoryTable(PolarsFrame(data, snapshot))
    if classes & {("pyarrow", "Table"), ("pyarrow", "RecordBatch")}:
        return MemoryTable(ArrowFrame(data, snapshot))
    if ("polars", "LazyFrame") in classes:
        from batten.data.large.lazy import LazyTable

        return LazyTable(data)
    if ("dask", "DataFrame") in classes:
        from batten.data.large.cluster import DaskTable

        return DaskTable(data)
    raise BattenError(
        f"The data is of type {type(data).__name__}, which has no named columns. Pass a pandas, Polars or "
        'Dask frame, an Arrow table, a dict such as {"x": x, "y": y}, or the path of a file.'
    )


def _open_file(path: Path, needed: Sequence[str]) -> Table:
    """A CSV, TSV or Excel file as a table in memory; a Parquet file, folder or glob as a streamed one."""
    file = _local(path)
    pattern = not os.path.exists(file) and re.search(r"[*?[]", str(file))
    if pattern or os.path.isdir(file) or is_parquet(file):
        from batten.data.large.parquet import ParquetTable

        return ParquetTable(file)
    from batten.data.files import delimited, workbook

    if (suffix := file.suffix.lower()) in _OTHER_FORMATS:
        raise BattenError(f"`{file}` is a {suffix} file. Save it as CSV, Excel (.xlsx) or Parquet.")
    try:
        sheet = (workbook.read_workbook if suffix in _WORKBOOKS else delimited.read_delimited)(file, needed)
    except OSError as error:
        raise BattenError(f"`{file}` cannot be read: {error.strerror or error}. Check the path.") from error
    except (csv.Error, delimited.pa.ArrowInvalid) as error:
        raise BattenError(
            f'`{file}` cannot be read as text. Save it again as "CSV UTF-8". ({error})'
        ) from error
    if sheet is None:
        raise BattenError(f"`{file}` is empty. It needs a row of column names, and rows of data below.")
    return sheet


def open_with_cells(path: Path, needed: Sequence[str]) -> tuple[Table, Any]:
    """One file as a table in memory, and as an Arrow table of its cells as they were written."""
    from batten.data.files.layout import column_names
    from batten.data.files.sheet import Sheet

    file = _local(path)
    if os.path.isdir(file):
        raise BattenError(f"`{path}` is a folder. Give one file.")
    if not is_parquet(file) and isinstance(sheet := _open_file(file, needed), Sheet):
        return sheet, sheet.cells
    from batten.data.large.parquet import pq, reading

    with reading(file), pq.ParquetFile(file) as opened:
        cells = opened.read()
    cells = cells.rename_columns(column_names(cells.schema.names, needed))
    return open_table(cells), cells


def _local(path: Path) -> pathlib.Path:
    if re.match(r"[A-Za-z][A-Za-z0-9+]+://", os.fspath(path)):
        raise BattenError(
            f"`{path}` is a URL. Download the file, or open it with Polars or Dask and pass the frame."
        )
    if not os.fspath(path) or "\0" in os.fspath(path):
        raise BattenError(f"{os.fspath(path)!r} is not the path of a file. Pass a path or a data frame.")
    file = pathlib.Path(os.path.abspath(os.path.expanduser(path)))
    if os.path.exists(file) and not (os.path.isfile(file) or os.path.isdir(file)):
        raise BattenError(f"`{path}` is a device or a pipe. Save the data as a file, and give its name.")
    return file
