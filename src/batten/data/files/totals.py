"""A row of totals, which is known by its label or by its sums."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from batten.data.arrow import pa
from batten.data.files.cells import interpret
from batten.data.files.numerals import Decimals
from batten.errors import BattenError, warn

_LABEL = re.compile(r"(?i)(\w+ |sub-?)?(totals?|sum)\W*(\(.*\))?")
_ORNAMENT = {point: re.compile(rf"[^\de/:{point}-]") for point in ".,"}
_SAMPLE_ROWS = 24
_FEW_CELLS = 20_000


def without_totals(cells: Any, decimals: Decimals) -> Any:
    """The table without a first or last row that is surely totals. One that may be is an error."""
    if (count := cells.num_rows) < 2:
        return cells
    # Means and the like may stand under the totals.
    rows = sorted({0, *range(max(count - 3, 0), count)})
    spread = range(1, count - 3, max(1, count // _SAMPLE_ROWS))
    columns = [each.to_pylist() for each in _rows(cells, [*rows, *spread]).columns]
    sums: Any = sum(
        _are_sums(whole, rows, few, decimals, count * len(columns) <= _FEW_CELLS)
        for whole, few in zip(cells.columns, columns, strict=True)
    )
    for place, row in reversed(list(enumerate(rows))):
        label = next((each[place].strip() for each in columns if each[place].strip()), "")
        named = _LABEL.fullmatch(label) and sum(each.count(label) for each in columns) == 1
        if row in (0, count - 1) and sums[place] + bool(named) > 1:
            warn(f"The {'last' if row else 'first'} row (`{label}` ...) is left out as totals.")
            return cells[:row] if row else cells[1:]
        if sums[place] or (named and row == count - 1):
            raise BattenError(
                f"Row {row + 1} under the header, which starts with `{label}`, seems to hold totals. "
                "Delete it, or move it to the middle of the table if it is data."
            )
    return cells


def _rows(cells: Any, rows: list[int]) -> Any:
    # Arrow's `take` would first join the chunks of each column.
    return pa.concat_tables(cells[row : row + 1] for row in rows).combine_chunks()


def _size(cell: str, point: str | None) -> float:
    """A cell's magnitude, read quickly and roughly."""
    try:
        return abs(float(_ORNAMENT[point or "."].sub("", cell).replace(",", ".")))
    except ValueError:
        return 0.0


def _are_sums(column: Any, rows: list[int], few: list[str], decimals: Decimals, small: bool) -> Any:
    """For each of the `rows`, whether its cell adds up those above it or, for the first, those below."""
    sizes = [_size(cell, decimals.shown) for cell in few]
    found = np.zeros(len(rows), dtype=int)
    # A long column is read only if one of the rows stands out among a `few` of its cells.
    if not any(sizes) or not (small or max(sizes[: len(rows)]) > 4 * np.mean(sizes[len(rows) :] or 0)):
        return found
    with suppress(BattenError), np.errstate(all="ignore"):
        values, kind = interpret(column, "", decimals, "number")
        for place, row in enumerate(rows if kind == "number" else ()):
            parts, total = (
                np.nan_to_num(np.asarray(values)[slice(row) if row else slice(1, None)]),
                np.asarray(values)[row],
            )
            gap, largest = abs(parts.sum() - total), np.abs(parts).max()
            # The cells may be rounded. Chance gives small whole sums, and so does a series that doubles.
            rounded = gap <= 1e-4 * abs(total) and abs(total) > largest and abs(total) != 2 * largest
            exact = gap <= 1e-9 * abs(total) and round(total, 2) != total
            # Data sorted by a small count often starts with as many as the other rows have together.
            rounded = rounded and (row > 0 or abs(total) >= 100)
            found[place] = (rounded or exact) and np.isfinite(total) and np.count_nonzero(parts) > 3
    return found
