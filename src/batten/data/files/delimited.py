"""A file of text whose fields are separated by commas, semicolons, tabs or bars."""

import csv
import pathlib
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Any, NamedTuple

from batten.data.arrow import pa
from batten.data.files.layout import HEAD_ROWS, Row, column_names, count_notes, filled, find_header
from batten.data.files.numerals import Decimals
from batten.data.files.sheet import Sheet
from batten.errors import BattenError, import_extra

# In order of preference: a comma is the likeliest to be something other than a separator.
_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf-8", "windows-1252"]
"""What Excel saves, besides UTF-16, which has a byte-order mark."""
_FOOT = 2**16


class _Layout(NamedTuple):
    """`header` has a name, perhaps empty, for each field of the rows that follow the first `lines` lines."""

    merit: tuple[int, bool, int]
    separator: str
    header: Row
    body: list[list[str]]
    lines: int
    row_names: bool


def read_delimited(path: pathlib.Path, needed: Sequence[str]) -> Sheet | None:
    """None if the file is empty."""
    content = path.read_bytes()
    decoded = import_extra("bs4", "files").UnicodeDammit(content, user_encodings=_ENCODINGS)
    # If ours fail, it asks any detector that happens to be installed, whose guess would garble labels.
    guessed = not (decoded.original_encoding or "utf").startswith(("utf", *_ENCODINGS))
    if decoded.unicode_markup and (guessed or decoded.contains_replacement_characters):
        raise BattenError(f'`{path}` is not UTF-8, UTF-16 or Windows-1252 text. Save it as "CSV UTF-8".')
    text = decoded.unicode_markup or ""
    lines = [each[0] for each in islice(re.finditer(r"[^\r\n]*(\r\n?|\n|$)", text), HEAD_ROWS)]
    if not "".join(lines).strip(" \t\r\n,;"):
        return None
    layout = max((_layout(lines, each, needed) for each in _SEPARATORS), key=lambda each: each.merit)
    start = sum(map(len, lines[: layout.lines]))
    content = content if text.isascii() and len(text) == len(content) else text.encode()
    notes = _notes(text[max(start, len(text) - _FOOT) :], layout)
    body = slice(len(text[:start].encode()), len(content) - len(notes.encode()))
    del text, decoded
    cells = _read_cells(path, content, body, layout)
    if layout.row_names and len(cells.column(0).unique()) < cells.num_rows:
        raise BattenError(f"The rows of `{path}` have one field more than its header. Name every column.")
    if cells.num_rows and cells.columns[-1][-1].as_py().endswith("\n"):
        raise BattenError(f'`{path}` has a quote (") that is never closed. Close it or delete it.')
    return Sheet(
        path, column_names(layout.header, needed), cells, Decimals.of(cells.columns, layout.separator)
    )


def _layout(lines: Sequence[str], separator: str, needed: Sequence[str]) -> _Layout:
    """The best separator gives the best header, and then the most rows that are as wide as it."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    position, found = find_header(rows, needed)
    header, body = list(rows[position]), [row for row in rows[position + 1 :] if filled(row)]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(header)
    row_names = False
    if len(header) > 1 and width != len(header):
        if not any(filled(row[min(width, len(header)) :]) for row in [header, *body]):
            header = (header + [""] * width)[:width]
        elif width == len(header) + 1:
            header, row_names = ["", *header], True
    merit = found, len(header) > 1, sum(len(row) == len(header) for row in body)
    return _Layout(merit, separator, header, body, ends[position], row_names)


def _notes(foot: str, layout: _Layout) -> str:
    """The lines of notes at the end. A line with an odd quote may be the end of a value, and so is none."""
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", foot)[1:][-HEAD_ROWS:]
    lines = list(takewhile(lambda line: line.count('"') % 2 == 0, reversed(lines)))[::-1]
    rows = [next(csv.reader([line], delimiter=layout.separator)) for line in lines]
    return "".join(lines[len(lines) - count_notes(rows, [layout.header, *layout.body]) :])


def _read_cells(path: pathlib.Path, content: bytes, body: slice, layout: _Layout) -> Any:
    reader, separator = import_extra("pyarrow.csv", "files"), layout.separator
    types = {str(position): pa.string() for position in range(len(layout.header))}
    if body.start == body.stop:
        return pa.schema(types).empty_table()
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
            return "error"
        return "skip"

    # Only quotes can put a line break in a value. Without them, the threads need not wait for a scan.
    quoted = content.find(b'"', body.start) >= 0
    try:
        return reader.read_csv(
            pa.BufferReader(pa.py_buffer(content)[body]),
            reader.ReadOptions(column_names=list(types), block_size=2**22),
            reader.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, invalid_row_handler=on_ragged
            ),
            reader.ConvertOptions(column_types=types, check_utf8=False),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
    raise BattenError(
        f"The header of `{path}` has {len(types)} fields, and this row has {ragged[0].actual_columns}: "
        f"{ragged[0].text[:200]!r}. Mend or delete the row. A value that holds {separator!r} needs quotes, "
        "with no space before them."
    )
