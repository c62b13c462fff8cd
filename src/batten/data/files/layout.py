"""Where the table is in a file that a person saved: under any title, and above any notes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from batten.data.files.text import NO_VALUE
from batten.errors import BattenError

HEAD_ROWS = 60
"""The header is looked for in this many rows, and notes in as many at the foot."""

_AMOUNT = re.compile(r"\s*[^\w\s]{0,2} ?\d[^a-zA-Z]*([eE][-+]?\d+|\w{1,3})?\s*$")
_REMARK = re.compile(r"(?i)[*†‡#©`]|(data )?(sources?|notes?)\b|.*:( |$)")

Row = Sequence[str]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def is_numeric(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?", cell.strip()) is not None


def find_header(rows: Sequence[Row], needed: Sequence[str]) -> tuple[int, int]:
    """The position of the header among the first rows, and how many of the `needed` names it has.

    It is the row with the most of those names, and of such rows the first that spans the table.
    """
    counts = list(map(filled, rows))
    used = [position for position, count in enumerate(counts) if count]
    if not used:
        return 0, -1
    wanted = set(map(_folded, needed))
    widths = Counter(counts[position] for position in used[len(used) // 2 :])
    width = max(widths, key=lambda each: (widths[each], each))

    def rank(order: int) -> tuple[int, bool, int]:
        row, below = rows[used[order]], rows[used[min(order + 1, len(used) - 1)]]
        # A header may leave one column unnamed, as R does its row names.
        one_short = counts[used[order]] == width - 1 and any(map(is_numeric, below))
        spans = counts[used[order]] >= width or (one_short and (width > 2 or not row[0].strip()))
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


def is_note(row: Row, detached: bool, sample: Sequence[Row]) -> bool:
    """Whether a row at the foot is a remark. It is `detached` if an empty row parts it from the table.

    `sample` is the header and the first rows under it.
    """
    position, text = next((position, cell.strip()) for position, cell in enumerate(row) if cell.strip())
    short, words = len(row) != len(sample[0]), not any(map(is_numeric, row))
    above = [each[position] for each in sample[1:] if position < len(each) and each[position].strip()]
    if re.match(NO_VALUE, text) or not re.search(r"[^\W\d_]{2}|```", text) or above.count(text) > 1:
        return False
    amid_numbers = not _AMOUNT.match(text) and 2 * sum(map(bool, map(_AMOUNT.match, above))) > len(above)
    marked = _REMARK.match(text) and not all(map(_REMARK.match, above))
    if short:
        return bool(detached or marked or (words and (amid_numbers or " " in text)))
    alone = filled(row) == 1 and (amid_numbers or (len(row) > 1 and (detached or text.count(" ") > 3)))
    return bool(alone or (marked and words and filled(row) <= 2))


def count_notes(last_rows: Sequence[Row], sample: Sequence[Row]) -> int:
    """How many of the last rows are notes or are empty."""
    for count, row in enumerate(reversed(last_rows)):
        # Notes stand a few lines under an empty row, with no numbers between that would be data.
        above = last_rows[: len(last_rows) - count - 1][::-1]
        gap = next((each for each in above if not filled(each) or any(map(is_numeric, each))), ["data"])
        if filled(row) and not is_note(row, not filled(gap), sample):
            return count
    return len(last_rows)


def refuse_units_row(first: Row, second: Row) -> None:
    """A row of units under the header would turn every column into labels."""
    words = [
        cell
        for cell, below in zip(first, second, strict=True)
        if is_numeric(below) and (cell == "-" or not re.match(rf"{NO_VALUE}|^$|^[-+]?inf$", cell.strip()))
    ]
    if len(words) > 1 and not any(re.match(r"\W{0,2}\d", cell.strip()) for cell in first):
        raise BattenError(
            f"The row under the header has `{words[0]}` above numbers. If it holds units, delete it."
        )
