"""Arrow tables as a sheet of an Excel workbook, in which text stays text."""

import datetime
import decimal
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from batten.data.arrow import pa
from batten.errors import BattenError, import_extra

openpyxl: Any = import_extra("openpyxl", "files")

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 2**20, 2**14, 2**15 - 1, 15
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
