"""A table of text as Markdown, LaTeX, HTML or aligned columns. Whatever a cell holds is shown as it is."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

_MARKDOWN = re.compile(r"[\\`*_\[\]{}|~$^@#]|:(?=\S)|(?<=www)\.")
"""What can begin emphasis, code, a link, an emoji, mathematics, a citation or another cell."""
_LATEX = {
    **{each: f"\\{each}" for each in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    # After the end of a row, these would be its options.
    "[": "{[}",
    "*": "{*}",
    "²": r"\textsuperscript{2}",
    "<": "$<$",
    ">": "$>$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "−": "$-$",
}


class Heading(NamedTuple):
    """A title over some columns, and their own titles."""

    title: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class TextTable:
    """Each row is a label and then a cell for each column of the headings. Rules part the blocks of rows."""

    headings: list[Heading]
    blocks: list[list[list[str]]]
    caption: str = ""
    note: str = ""

    def text(self) -> str:
        titles = [cell for title, columns in self.headings for cell in (title, *[""] * (len(columns) - 1))]
        blocks = [[["", *titles], ["", *self._columns]], *self.blocks]
        widths = _widths([row for block in blocks for row in block])
        lines = ["\n".join("  ".join(_padded(row, widths)).rstrip() for row in block) for block in blocks]
        rule = "\n" + "-" * (sum(widths) + 2 * len(widths) - 2) + "\n"
        return "\n\n".join(filter(None, [self.caption, rule.join(lines), self.note]))

    def markdown(self) -> str:
        """A pipe table has one row of headings, so each title goes before that of its first column."""
        titles = [cell for title, (first, *rest) in self.headings for cell in (f"{title}: {first}", *rest)]
        rows = [list(map(_markdown, row)) for block in [[["", *titles]], *self.blocks] for row in block]
        widths = [max(each, 3) for each in _widths(rows)]
        rows.insert(1, [":" + "-" * (widths[0] - 1), *("-" * (each - 1) + ":" for each in widths[1:])])
        table = "\n".join(f"| {' | '.join(_padded(row, widths))} |" for row in rows)
        caption = self.caption and f"Table: {_markdown(self.caption)}"
        return "\n\n".join(filter(None, [caption, table, _markdown(self.note)])) + "\n"

    def latex(self, label: str | None = None) -> str:
        """It needs the package booktabs. With a caption or a label, it floats."""
        titles, rules, last = [""], "", 1
        for title, columns in self.headings:
            titles.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{{_latex(title)}}}")
            rules += rf"\cmidrule(lr){{{last + 1}-{(last := last + len(columns))}}}"
        lines = [
            rf"\begin{{tabular}}{{l{'r' * (last - 1)}}}",
            r"\toprule",
            " & ".join(titles) + r" \\",
            rules,
        ]
        for block in [[["", *self._columns]], *self.blocks]:
            lines += [" & ".join(_escaped(row, _latex)) + r" \\" for row in block] + [r"\midrule"]
        lines[-1] = r"\bottomrule"
        if self.note:
            lines.append(rf"\multicolumn{{{last}}}{{l}}{{\footnotesize {_latex(self.note)}}} \\")
        lines.append(r"\end{tabular}")
        above = [rf"\caption{{{_latex(self.caption)}}}"] * bool(self.caption)
        above += [rf"\label{{{label}}}"] * bool(label)
        if above:
            lines = [r"\begin{table}", r"\centering", *above, *lines, r"\end{table}"]
        return "\n".join(lines) + "\n"

    def html(self) -> str:
        def cell(tag: str, text: str, align: str, more: str = "") -> str:
            return f'<{tag}{more} style="text-align:{align};padding:0.15em 0.6em">{text}</{tag}>'

        def row(label: str, *cells: str) -> str:
            first = cell("th", label, "left;font-weight:normal", ' scope="row"')
            return f"<tr>{first}{''.join(cell('td', each, 'right') for each in cells)}</tr>\n"

        titles = "".join(
            cell("th", html.escape(title), "center", f' colspan="{len(columns)}"')
            for title, columns in self.headings
        )
        columns = "".join(cell("th", html.escape(each), "right") for each in self._columns)
        parts = [f"<caption>{html.escape(self.caption)}</caption>"] * bool(self.caption)
        parts.append(f"<thead>\n<tr><td></td>{titles}</tr>\n<tr><td></td>{columns}</tr>\n</thead>")
        for block in self.blocks:
            rows = "".join(row(*_escaped(each, html.escape)) for each in block)
            parts.append(f'<tbody style="border-top:1px solid">\n{rows}</tbody>')
        if self.note:
            note = cell("td", html.escape(self.note), "left", f' colspan="{len(self._columns) + 1}"')
            parts.append(f'<tfoot style="border-top:1px solid"><tr>{note}</tr></tfoot>')
        # The classes keep MathJax from reading a label's dollar signs as mathematics.
        opening = (
            '<table class="batten-table tex2jax_ignore mathjax_ignore" style="border-collapse:collapse">'
        )
        return "\n".join([opening, *parts, "</table>\n"])

    @property
    def _columns(self) -> list[str]:
        return [name for each in self.headings for name in each.columns]


def _widths(rows: list[list[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


def _padded(row: list[str], widths: list[int]) -> list[str]:
    return [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]


def _escaped(row: list[str], escape: Callable[[str], str]) -> list[str]:
    """With true minus signs in the numbers."""
    return [escape(row[0]), *(escape(each.replace("-", "−")) for each in row[1:])]


def _markdown(text: str) -> str:
    """Not every reader takes a backslash before `<` or `&`, so those become entities."""
    return re.sub(r"<(?![\d ])", "&lt;", _MARKDOWN.sub(r"\\\g<0>", text).replace("&", "&amp;"))


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(each, each) for each in text))
