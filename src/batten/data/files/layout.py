"""Where the table is in a file that a person saved: its separator, its header and its rows."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from batten.errors import BattenError

HEAD_ROWS = 60
"""The header is looked for in this many rows."""

# In order of preference: a comma is the likeliest to be something other than a separator.
_SEPARATORS = "\t;|,"

Row = Sequence[str]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _is_numeric(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?", cell.strip()) is not None


def find_header(rows: Sequence[Row], needed: Sequence[str]) -> tuple[int, int]:
    """The position of the header among the first rows, and how many of the `needed` names it has.

    It is the row with the most of those names, and of such rows the first that spans the table.
    """
    filled = list(map(_filled, rows))
    used = [position for position, count in enumerate(filled) if count]
    if not used:
        return 0, -1
    wanted = set(map(_folded, needed))
    widths = Counter(filled[position] for position in used[len(used) // 2 :])
    width = max(widths, key=lambda each: (widths[each], each))

    def rank(order: int) -> tuple[int, bool, int]:
        row, below = rows[used[order]], rows[used[min(order + 1, len(used) - 1)]]
        # A header may leave one column unnamed, as R does its row names.
        one_short = filled[used[order]] == width - 1 and any(map(_is_numeric, below))
        spans = filled[used[order]] >= width or (one_short and (width > 2 or not row[0].strip()))
        return len(wanted.intersection(map(_folded, row))) if wanted else 0, spans, -order

    first = rank(0)
    # Usually no later row can do better, and to fold each cell of a wide table is slow.
    found, _, order = first if first == (len(wanted), True, 0) else max(map(rank, range(len(used))))
    return used[-order], found


def column_names(header: Row, needed: Sequence[str]) -> list[str]:
    """The header's names, trimmed. One that differs from a needed name only in case or spacing takes it."""
    names = [unicodedata.normalize("NFC", name.strip()) for name in header]
    for name in needed:
        alike = [position for position, each in enumerate(names) if _folded(each) == _folded(name)]
        if name not in names and len(alike) == 1 and names[alike[0]] not in needed:
            names[alike[0]] = name
    return names


@dataclass(frozen=True)
class Layout:
    """`header` has a name, perhaps empty, for each field of the rows that follow the first `lines` lines."""

    separator: str
    header: Row
    lines: int
    row_names: bool


def find_layout(lines: Sequence[str], needed: Sequence[str]) -> Layout:
    """The separator that gives the best header, and then the most rows that are as wide as it."""
    return max((_layout(lines, separator, needed) for separator in _SEPARATORS), key=lambda each: each[0])[1]


def _layout(lines: Sequence[str], separator: str, needed: Sequence[str]) -> tuple[tuple[int, ...], Layout]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    position, found = find_header(rows, needed)
    header, body = list(rows[position]), [row for row in rows[position + 1 :] if _filled(row)]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(header)
    row_names = False
    if len(header) > 1 and width != len(header):
        if not any(_filled(row[min(width, len(header)) :]) for row in [header, *body]):
            header = (header + [""] * width)[:width]
        elif width == len(header) + 1:
            header, row_names = ["", *header], True
    regular = sum(len(row) == len(header) for row in body)
    return (found, len(header) > 1, regular), Layout(separator, header, ends[position], row_names)


def refuse_other_rows(rows: Sequence[Row]) -> None:
    """Refuse a row of units under the header or of totals at the foot, which would pass for data.

    `rows` are the table's first few, and its last.
    """
    first, second, last, earlier = rows[0], rows[1], rows[-1], rows[:-1]
    words = [
        cell
        for cell, below in zip(first, second, strict=True)
        if _is_numeric(below) and not re.fullmatch(r"(?i)|#?n/?a|nan|null|none|[-+]?inf|\.", cell.strip())
    ]
    if len(words) > 1 and not any(re.match(r"\W?\d", cell.strip()) for cell in first):
        raise BattenError(
            f"The row under the header has `{words[0]}` above numbers. If it holds units, delete it."
        )
    for position, cell in enumerate(last):
        label = re.fullmatch(r"(?i)(grand )?(totals?|sum):?", cell.strip())
        if label and not _filled(last[:position]) and all(row[position] != cell for row in earlier):
            raise BattenError(f"The last row starts with `{cell}`. A row of totals is not data: delete it.")
