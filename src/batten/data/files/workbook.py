"""A spreadsheet's workbook."""

import datetime
import pathlib
import re
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from batten.data.arrow import pa
from batten.data.files.cells import UNCALCULATED
from batten.data.files.layout import HEAD_ROWS, column_names, count_notes, filled, find_header
from batten.data.files.numerals import Decimals
from batten.data.files.sheet import Sheet
from batten.errors import BattenError, import_extra


def read_workbook(path: pathlib.Path, needed: Sequence[str]) -> Sheet | None:
    """The first visible sheet that has as many of the needed names as any, and is more than a note."""
    calamine = import_extra("python_calamine", "files")

    def merit(sheet: Any) -> tuple[int, bool]:
        head = [list(map(_text, row)) for row in sheet.to_python(nrows=HEAD_ROWS)]
        return find_header(head, needed)[1], sheet.height > 2 and sheet.width > 1

    try:
        with path.open("rb") as file, calamine.load_workbook(file) as book:
            shown = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
            names = [each.name for each in book.sheets_metadata if (each.visible, each.typ) == shown]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
            sheet = max(sheets, key=merit, default=None)
    except calamine.CalamineError as error:
        raise BattenError(
            f"`{path}` cannot be read as an Excel workbook. Save it again. ({error})"
        ) from error
    if sheet is None or not sheet.height:
        return None
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    rows = [list(map(_text, row)) for row in values]
    merged = sheet.merged_cell_ranges
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    position = find_header(rows[:HEAD_ROWS], needed)[0]
    for (top, left), (bottom, right) in merged:
        # A title or a note that spans the table stays one cell.
        for row in rows[max(top, position + 1) : bottom + 1]:
            if filled(row) > 1:
                row[left : right + 1] = row[left : left + 1] * len(row[left : right + 1])
    if any(None in row[sheet.start[1] :] for row in values[position + 1 :]):
        _mark_uncalculated(path, sheet.name, values, rows)
    header, body = rows[position], rows[position + 1 :]
    body = body[: len(body) - count_notes(body[1:][-HEAD_ROWS:], [header, *body[:HEAD_ROWS]])]
    cells = pa.table({str(i): pa.array([row[i] for row in body], pa.string()) for i in range(len(header))})
    # True numbers have a point here in every country, so only a comma tells how text was written.
    comma = any(Decimals.of([column], None).shown == "," for column in cells.columns)
    return Sheet(path, column_names(header, needed), cells, Decimals("," if comma else None))


def _mark_uncalculated(path: pathlib.Path, name: str, values: list[list[Any]], rows: list[list[str]]) -> None:
    """To calamine, a formula that a program wrote and no spreadsheet has calculated is an empty cell."""
    with closing(import_extra("openpyxl", "files").load_workbook(path, read_only=True)) as book:
        written = book[name].iter_rows(max_row=len(rows), max_col=len(rows[0]))
        for cells, stored, row in zip(written, values, rows, strict=False):
            for position, cell in enumerate(cells):
                if cell.data_type == "f" and stored[position] is None:
                    row[position] = UNCALCULATED


def _text(value: Any) -> str:
    if isinstance(value, float):
        # A fourth decimal shows that the point of a true number does not group thousands.
        return f"{value}0" if re.fullmatch(r"-?\d+\.\d{3}", str(value)) else str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, datetime.timedelta):
        return _text(value / datetime.timedelta(days=1))
    # Of the kinds of cell, only an error such as #DIV/0! has a `value`.
    return "" if value is None else "#N/A" if hasattr(value, "value") else str(value)
