"""A file of text whose fields are separated by commas, semicolons, tabs or bars."""

import mmap
import os
import pathlib
from collections.abc import Sequence
from itertools import islice
from typing import Any

from batten.data.arrow import pa
from batten.data.files.cells import Decimals, decimal_mark
from batten.data.files.layout import HEAD_ROWS, column_names, find_layout
from batten.data.files.sheet import Sheet, empty_file
from batten.errors import BattenError, import_extra


def read_delimited(path: pathlib.Path, needed: Sequence[str]) -> Sheet:
    with path.open(encoding="utf-8", newline="") as text:
        lines = list(islice(text, HEAD_ROWS))
    if not "".join(lines).strip("\ufeff \t\r\n,;"):
        raise empty_file(path)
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
    return Sheet(column_names(layout.header, needed), cells, _decimals(cells, layout.separator))


def _decimals(cells: Any, separator: str) -> Decimals:
    shown = decimal_mark(cells.columns)
    if shown == ".":
        return Decimals.POINT
    if shown == "," and separator != ",":
        return Decimals.COMMA
    # Semicolons are what spreadsheets save where the comma is decimal, so there 1.234 may be a thousand.
    return Decimals.UNKNOWN if separator == ";" else Decimals.LIKELY_POINT


def _read_cells(path: pathlib.Path, start: int, separator: str, fields: list[str]) -> Any:
    reader = import_extra("pyarrow.csv", "files")
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        return "skip"

    # Only quotes can put a line break in a value. Without them, the threads need not wait for a scan.
    with path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as content:
        quoted = content.find(b'"', start) >= 0
    with pa.OSFile(os.fsencode(path)) as file:
        file.seek(start)
        try:
            return reader.read_csv(
                file,
                reader.ReadOptions(column_names=fields, block_size=2**22),
                reader.ParseOptions(
                    delimiter=separator, newlines_in_values=quoted, invalid_row_handler=on_ragged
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
