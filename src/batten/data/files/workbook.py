"""An Excel workbook."""

import datetime
import pathlib
import re
import zipfile
from collections.abc import Sequence
from typing import Any

import pandas as pd

from batten.data.arrow import pa
from batten.data.files.cells import Decimals
from batten.data.files.layout import HEAD_ROWS, column_names, find_header
from batten.data.files.sheet import Sheet, empty_file
from batten.errors import BattenError, import_extra


def read_workbook(path: pathlib.Path, needed: Sequence[str]) -> Sheet:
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
        raise empty_file(path)
    header, body = rows[position], rows[position + 1 :]
    cells = pa.table(
        {str(field): pa.array([row[field] for row in body], pa.string()) for field in range(len(header))}
    )
    return Sheet(column_names(header, needed), cells, Decimals.UNKNOWN)


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, datetime.timedelta):
        return repr(value / datetime.timedelta(days=1))
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", str(value)):
        # A fourth decimal shows that the point of a true number does not group thousands.
        return f"{value}0"
    return "NA" if value != value else str(value)
