"""Tables as the sheets of an Excel workbook, in which text stays text."""

import datetime
import decimal
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any

import pandas as pd

from batten.data.arrow import pa
from batten.data.table import Path
from batten.errors import BattenError, import_extra
from batten.output.replacing import has_content, replacing, suffix_of, taken, target_of

openpyxl: Any = import_extra("openpyxl", "files")

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 2**20, 2**14, 2**15 - 1, 15
_LONGEST_TITLE = 31
"""Excel's limits."""

_USE_PARQUET = "Write Parquet, or leave that column out."


@contextmanager
def workbook_writer(file: IO[bytes]) -> Iterator[Callable[[Any], None]]:
    """A function that appends a table. They are held to the end, so that too many are refused quickly."""
    tables: list[Any] = []

    def append(table: Any) -> None:
        tables.append(table)
        if sum(map(len, tables)) >= _MOST_ROWS or table.num_columns > _MOST_COLUMNS:
            raise BattenError(
                f"An Excel sheet holds {_MOST_ROWS - 1:,} rows of {_MOST_COLUMNS:,} columns, and this result "
                "is larger. Write CSV or Parquet."
            )

    yield append
    book = openpyxl.Workbook(write_only=True)
    sheet, names = book.create_sheet("predictions"), tables[0].column_names
    try:
        sheet.append([_cell(sheet, name, name) for name in names])
        for batch in pa.concat_tables(tables).to_batches(2**14):
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                sheet.append([_cell(sheet, *each) for each in zip(row, names, strict=True)])
    except BattenError:
        sheet.close()
        raise
    book.save(file)


def write_sheets(path: Path, sheets: Mapping[str, pd.DataFrame], decimals: int = 4) -> None:
    """A sheet for each frame, without its index. Numbers are kept in full, and shown to `decimals` places.

    It replaces only a workbook that it wrote itself.
    """
    target = target_of(path)
    if suffix_of(path) != ".xlsx":
        raise BattenError(f"`{path}` would be an Excel workbook. End the name with .xlsx.")
    if has_content(target) and not _is_ours(target):
        raise taken(path, "was not written by batten, or has been edited since")
    if any(len(each) >= _MOST_ROWS for each in sheets.values()):
        raise BattenError(f"An Excel sheet holds {_MOST_ROWS - 1:,} rows, and a table here is longer.")
    book = openpyxl.Workbook(write_only=True)
    book.properties.creator = "batten"
    try:
        for name, frame in sheets.items():
            _fill(book.create_sheet(_title(name, book.sheetnames)), frame, "#,##0." + "0" * decimals)
    except BattenError:
        for sheet in book.worksheets:
            sheet.close()
        raise
    with replacing(path) as temporary:
        book.save(temporary)


def _is_ours(target: Path) -> bool:
    """A spreadsheet program that saves the file adds who changed it last."""
    with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(target) as archive:
        properties = archive.read("docProps/core.xml")
        return b">batten</dc:creator>" in properties and b"lastModifiedBy" not in properties
    return False


def _title(name: str, used: list[str]) -> str:
    """The name as Excel allows it: short, without some marks, and unlike the others in more than case."""
    base = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", "_", name) or "_"
    title, count = base[:_LONGEST_TITLE], 1
    while title.casefold() in {"history", *map(str.casefold, used)}:
        count += 1
        title = f"{base[: _LONGEST_TITLE - 1 - len(str(count))]} {count}"
    return title


def _fill(sheet: Any, frame: pd.DataFrame, number_format: str) -> None:
    names, rows = list(map(str, frame.columns)), frame.astype(object).where(frame.notna()).to_numpy().tolist()
    sheet.freeze_panes = "A2"
    for j, name in enumerate(names):
        longest = max(len(each) for each in (name, *(row[j] for row in rows)) if isinstance(each, str))
        sheet.column_dimensions[openpyxl.utils.get_column_letter(j + 1)].width = min(
            max(longest, 12) + 2, 100
        )
    header = [_cell(sheet, name, name) for name in names]
    for cell in header:
        cell.font = openpyxl.styles.Font(bold=True)
    sheet.append(header)
    for row in rows:
        cells = [_cell(sheet, *each) for each in zip(row, names, strict=True)]
        for j, value in enumerate(cells):
            if isinstance(value, float):
                cells[j] = openpyxl.cell.WriteOnlyCell(sheet, value)
                cells[j].number_format = number_format
        sheet.append(cells)


def _cell(sheet: Any, value: Any, name: str) -> Any:
    """What Excel would alter or cannot hold, such as a long whole number or a time zone, goes as text."""
    if value is None or value != value:
        return None
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, int | decimal.Decimal) and sum(map(str.isdigit, str(value))) <= _MOST_DIGITS:
        return value
    if isinstance(value, datetime.date) and value.year >= 1900 and not getattr(value, "tzinfo", None):
        return value
    if isinstance(value, list | dict | bytes):
        raise BattenError(f"The column `{name}` holds what an Excel cell cannot. {_USE_PARQUET}")
    if len(text := str(value)) > _MOST_CHARACTERS:
        raise BattenError(f"The column `{name}` has text too long for an Excel cell. {_USE_PARQUET}")
    try:
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
    except openpyxl.utils.exceptions.IllegalCharacterError:
        raise BattenError(f"The column `{name}` has a control character. {_USE_PARQUET}") from None
    # Or text such as `=1+1` and `#N/A` would become a formula and an error.
    cell.data_type = "s"
    return cell
