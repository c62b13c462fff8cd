"""CSV, TSV, Excel and Parquet files, as people save them."""

import csv
import datetime
import os
import pathlib
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from batten.data.arrow import from_arrow, pa
from batten.data.convert import Converted
from batten.data.files.cells import as_labels, decimal_mark, interpret, pc
from batten.data.files.layout import HEAD_ROWS, column_names, find_header, find_layout, refuse_other_rows
from batten.data.frames import Header
from batten.data.table import PARQUET_SUFFIXES, MemoryTable, Path, Table, open_table
from batten.data.threads import parallel_map
from batten.errors import BattenError, import_extra

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".gz", ".zip", ".json", ".rds", ".rdata", ".feather")


class Sheet:
    """The cells of a file as text. A column is interpreted when it is used, so no other can be at fault."""

    def __init__(self, names: Sequence[str], cells: Any, points: str) -> None:
        cells = _without_empty_rows(cells)
        if cells.num_rows > 1:
            head, last = (
                _text_rows(cells[: min(HEAD_ROWS, cells.num_rows - 1)]),
                _text_rows(cells[cells.num_rows - 1 :])[0],
            )
            refuse_other_rows(head[0], [*head, last][1], last, head)
        self.header = Header(name for name in names if name)
        self.rows, self._points = cells.num_rows, points
        self.labels: Sequence[str] = ()  # the columns that are text, even if they look like numbers
        self.cells = [column for name, column in zip(names, cells.columns, strict=True) if name]

    def values(self, name: str) -> Any:
        cells = self.cells[self.header.position(name)]
        return as_labels(cells) if name in self.labels else interpret(cells, name, self._points)

    def read(self, name: str) -> Converted:
        return from_arrow(self.values(name), name)


def _text_rows(cells: Any) -> list[tuple[str, ...]]:
    return list(zip(*(column.to_pylist() for column in cells.columns), strict=True))


def _without_empty_rows(cells: Any) -> Any:
    empty = np.ones(cells.num_rows, dtype=bool)
    for column in cells.columns:
        empty &= np.asarray(pc.binary_length(pc.ascii_trim_whitespace(column))) == 0
        if not empty.any():
            return cells
    return cells.filter(~empty)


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
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return True
    with suppress(OSError), path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"
    return False


def open_file(path: Path, needed: Sequence[str] = ()) -> Table:
    """A CSV, TSV or Excel file as a table in memory; a Parquet file, folder or glob as a streamed one.

    `needed` names some of the columns, which tells the header from a title and settles letter case.
    """
    file = _local(path)
    pattern = not os.path.exists(file) and re.search(r"[*?[]", str(file))
    if pattern or os.path.isdir(file) or (os.path.exists(file) and _is_parquet(file)):
        from batten.data.large.parquet import ParquetTable

        return ParquetTable(file)
    table = MemoryTable(_read_sheet(file, needed))
    table.origin = os.path.realpath(file)
    return table


def open_with_cells(path: Path, needed: Sequence[str], labels: Sequence[str] = ()) -> tuple[Table, Any]:
    """One file as a table in memory, and as an Arrow table of its cells as they were written.

    The columns in `labels` are read as text, so that `007` stays apart from `7`.
    """
    file = _local(path)
    if os.path.isdir(file):
        raise BattenError(f"`{path}` is a folder. Give one file.")
    if os.path.isfile(file) and _is_parquet(file):
        cells = _read_parquet(file, needed)
        return open_table(cells), cells
    sheet = _read_sheet(file, needed)
    sheet.labels = labels
    return MemoryTable(sheet), pa.table(sheet.cells, names=sheet.header.names)


def _read_parquet(file: pathlib.Path, needed: Sequence[str]) -> Any:
    from batten.data.large.parquet import pq, reading

    with reading(file), pq.ParquetFile(file) as opened:
        table = opened.read()
    return table.rename_columns(column_names(table.schema.names, needed))


def read_file(path: Path, needed: Sequence[str] = ()) -> pd.DataFrame:
    """One CSV, TSV, Excel or Parquet file as a data frame.

    An ambiguous column is an error if it is `needed`, as all are if `needed` is empty or holds ".".
    Any other is left as text.
    """
    file = _local(path)
    if os.path.isfile(file) and _is_parquet(file):
        return _read_parquet(file, needed).to_pandas(ignore_metadata=True)
    sheet = _read_sheet(file, needed)

    def column(position: int) -> Any:
        name = sheet.header.names[position]
        try:
            return sheet.values(name)
        except BattenError:
            if not needed or name in needed or "." in needed:
                raise
            return sheet.cells[position]

    columns = parallel_map(column, range(len(sheet.cells)))
    return pa.table(columns, names=sheet.header.names).to_pandas(split_blocks=True).copy()


def _read_sheet(path: pathlib.Path, needed: Sequence[str]) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise BattenError(f"`{path}` is a {suffix} file. Save it as CSV, Excel (.xlsx) or Parquet.")
    try:
        return _read_workbook(path, needed) if suffix in _WORKBOOKS else _read_text(path, needed)
    except OSError as error:
        raise BattenError(f"`{path}` cannot be read: {error.strerror or error}. Check the path.") from error
    except (UnicodeDecodeError, pa.ArrowInvalid, csv.Error) as error:
        cause = "it is not UTF-8 text" if re.search("(?i)utf-?8", str(error)) else error
        raise BattenError(f'`{path}` cannot be read: {cause}. Save it again as "CSV UTF-8".') from error


def _empty(path: pathlib.Path) -> BattenError:
    return BattenError(f"`{path}` is empty. It needs a row of column names, and rows of data below.")


def _read_text(path: pathlib.Path, needed: Sequence[str]) -> Sheet:
    with path.open(encoding="utf-8", newline="") as text:
        lines = list(islice(text, HEAD_ROWS))
    if not "".join(lines).strip("\ufeff \t\r\n,;"):
        raise _empty(path)
    layout = find_layout([lines[0].removeprefix("\ufeff"), *lines[1:]], needed)
    fields = [str(position) for position in range(len(layout.header))]
    start = len("".join(lines[: layout.lines]).encode())
    if start == path.stat().st_size:
        cells = pa.table({field: pa.array([], pa.string()) for field in fields})
    else:
        cells = _read_cells(path, start, layout.separator, fields)
    if layout.row_names and len(cells.column(0).unique()) < cells.num_rows:
        raise BattenError(f"The rows of `{path}` have one field more than its header. Name every column.")
    if cells.num_rows and cells.columns[-1][-1].as_py().endswith("\n"):
        raise BattenError(f'`{path}` has a quote (") that is never closed. Close it or delete it.')
    # Semicolons are what spreadsheets save where the comma is decimal, so there 1.234 may be a thousand.
    points = decimal_mark(cells.columns) or ("" if layout.separator == ";" else ".?")
    if layout.separator == "," and points == ",":
        points = ".?"
    return Sheet(column_names(layout.header, needed), cells, points)


def _read_cells(path: pathlib.Path, start: int, separator: str, fields: list[str]) -> Any:
    reader = import_extra("pyarrow.csv", "files")
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        return "skip"

    with pa.OSFile(os.fsencode(path)) as file:
        file.seek(start)
        try:
            return reader.read_csv(
                file,
                reader.ReadOptions(column_names=fields, block_size=2**22),
                reader.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
                ),
                reader.ConvertOptions(column_types=dict.fromkeys(fields, pa.string())),
            )
        except pa.ArrowInvalid:
            if not ragged:
                raise
    raise BattenError(
        f"The header of `{path}` has {len(fields)} fields, and this row has {ragged[0].actual_columns}: "
        f"{ragged[0].text[:200]!r}. Mend or delete the row. A value that holds {separator!r} needs quotes, "
        "with no space before them."
    )


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, datetime.timedelta):
        return repr(value / datetime.timedelta(days=1))
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", str(value)):
        # A fourth decimal shows that the point of a true number does not group thousands.
        return f"{value}0"
    return "NA" if value != value else str(value)


def _read_workbook(path: pathlib.Path, needed: Sequence[str]) -> Sheet:
    """The first sheet that has as many of the needed names as any, and is more than a note."""
    import_extra("openpyxl", "files")
    try:
        book = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise BattenError(
            f"`{path}` cannot be read as an Excel workbook. Save it again. ({error})"
        ) from error
    sheets = [[list(map(_cell_text, row)) for row in frame.to_numpy().tolist()] for frame in book.values()]
    rows = max(
        sheets,
        key=lambda rows: (find_header(rows[:HEAD_ROWS], needed)[1], len(rows) > 2 and len(rows[0]) > 1),
    )
    position, found = find_header(rows[:HEAD_ROWS], needed)
    if found < 0:
        raise _empty(path)
    header, body = rows[position], rows[position + 1 :]
    cells = pa.table(
        {str(field): pa.array([row[field] for row in body], pa.string()) for field in range(len(header))}
    )
    return Sheet(column_names(header, needed), cells, "")
