"""Tables of estimates and tests as R prints them, for a terminal and for a notebook."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

MOST_ROWS = 60
"""A longer table is printed without its middle."""
FIRST_ROWS, LAST_ROWS = 25, 10
LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


@dataclass(frozen=True, eq=False)
class Section:
    """A titled table. `headers` maps its columns to their printed names; `p_value` gets stars."""

    title: str
    table: pd.DataFrame
    headers: Mapping[str, str]
    missing: str = "NA"
    """What is printed for NaN."""

    def cells(self) -> list[list[str]]:
        """The header, then the rows that are shown. Each row begins with its label."""
        count = len(self.table)
        shown = np.r_[:FIRST_ROWS, count - LAST_ROWS : count] if count > MOST_ROWS else np.arange(count)
        values = dict(zip(self.table.columns, self.table.to_numpy(float)[shown].T.tolist(), strict=True))
        columns = [["", *(printable(str(label)) for label in self.table.index[shown])]]
        for name, header in self.headers.items():
            cells = _column(name, values[name])
            columns.append([header, *(self.missing if cell == "NA" else cell for cell in cells)])
            if name == "p_value":
                columns.append(["", *map(stars, values[name])])
        rows = [list(row) for row in zip(*columns, strict=True)]
        if count > MOST_ROWS:
            rows.insert(1 + FIRST_ROWS, [f"... {count - len(shown):,} more"] + [""] * (len(columns) - 1))
        return rows

    def text(self) -> str:
        rows = self.cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            " ".join(
                cell.rjust(width) if header else cell.ljust(width)
                for cell, width, header in zip(row, widths, rows[0], strict=True)
            ).rstrip()
            for row in rows
        ]
        return "\n".join([f"{self.title}:", *lines])

    def html(self) -> str:
        headers, *rows = self.cells()

        def row_of(tag: str, cells: list[str]) -> str:
            return "".join(
                f'<{tag} style="text-align:{"right" if header else "left"};padding:0.15em 0.6em">'
                f"{escape(cell)}</{tag}>"
                for cell, header in zip(cells, headers, strict=True)
            )

        body = "".join(f"<tr>{row_of('td', row)}</tr>" for row in rows)
        return (
            f'<table><caption style="text-align:left;font-weight:bold">{escape(self.title)}</caption>'
            f"<thead><tr>{row_of('th', headers)}</tr></thead><tbody>{body}</tbody></table>"
        )


def printable(text: str) -> str:
    """The text with line breaks and a terminal's control characters spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def number(value: float, digits: int = 4) -> str:
    """To so many significant digits, but with every digit of a whole part that is not huge."""
    if value != value:
        return "NA"
    return f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def p_value(value: float) -> str:
    if value != value:
        return "NA"
    return "<2e-16" if value < 2e-16 else f"{value:.2e}" if value < 1e-4 else f"{value:#.3g}"


def stars(value: float) -> str:
    return next((mark for level, mark in _STARS if value < level), "")


def _column(name: str, values: list[float]) -> list[str]:
    """Estimates get the decimals that show four digits of the smallest, if that is not too wide."""
    if name == "p_value":
        return [p_value(value) for value in values]
    sizes = [abs(value) for value in values if value and math.isfinite(value)] or [1.0]
    estimated = name in ("estimate", "std_error", "variance", "std_dev")
    decimals = max(3 - math.floor(math.log10(min(sizes))), 0) if estimated else 1 if name == "df" else 3
    wide = decimals + max(math.log10(max(sizes)), 0) > (8 if estimated else 10)
    form = ".3e" if wide else f".{decimals}f"
    return [format(value, form) if value == value else "NA" for value in values]
