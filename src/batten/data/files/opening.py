"""From a path to a table: which kind of file it is, and so which reader.

`needed` names some of the columns, which tells the header from a title and settles letter case. Those in
`labels` are read as text.
"""

import csv
import os
import pathlib
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from batten.data.arrow import pa
from batten.data.files.delimited import read_delimited
from batten.data.files.layout import column_names
from batten.data.files.sheet import Sheet
from batten.data.files.workbook import read_workbook
from batten.data.table import PARQUET_SUFFIXES, MemoryTable, Path, Table, open_table
from batten.errors import BattenError

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip", ".json", ".feather"),
    *(".rds", ".rda", ".rdata", ".dta", ".sav", ".sas7bdat"),
)


def open_file(path: Path, needed: Sequence[str] = (), labels: Collection[str] = ()) -> Table:
    """A CSV, TSV or Excel file as a table in memory; a Parquet file, folder or glob as a streamed one."""
    file = _local(path)
    pattern = not os.path.exists(file) and re.search(r"[*?[]", str(file))
    if pattern or os.path.isdir(file) or _is_parquet(file):
        from batten.data.large.parquet import ParquetTable

        return ParquetTable(file)
    table = MemoryTable(_read_sheet(file, needed, labels))
    table.origin = os.path.realpath(file)
    return table


def open_with_cells(path: Path, needed: Sequence[str], labels: Collection[str]) -> tuple[Table, Any]:
    """One file as a table in memory, and as an Arrow table of its cells as they were written."""
    file = _local(path)
    if os.path.isdir(file):
        raise BattenError(f"`{path}` is a folder. Give one file.")
    if not _is_parquet(file):
        sheet = _read_sheet(file, needed, labels)
        return MemoryTable(sheet), pa.table(sheet.cells, names=sheet.header.names)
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


def _is_parquet(path: pathlib.Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return path.suffix.lower() in PARQUET_SUFFIXES or file.read(5) == b"PAR1\x15"
    return False


def _read_sheet(path: pathlib.Path, needed: Sequence[str], labels: Collection[str]) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise BattenError(f"`{path}` is a {suffix} file. Save it as CSV, Excel (.xlsx) or Parquet.")
    try:
        sheet = read_workbook(path, needed) if suffix in _WORKBOOKS else read_delimited(path, needed)
    except OSError as error:
        raise BattenError(f"`{path}` cannot be read: {error.strerror or error}. Check the path.") from error
    except (UnicodeDecodeError, pa.ArrowInvalid, csv.Error) as error:
        cause = "it is not UTF-8 text" if re.search("(?i)utf-?8", str(error)) else error
        raise BattenError(f'`{path}` cannot be read: {cause}. Save it again as "CSV UTF-8".') from error
    sheet.labels = labels
    return sheet
