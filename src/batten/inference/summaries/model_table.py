"""Several fits side by side, rounded as a journal would print them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from batten.data.table import Path
from batten.errors import BattenError, methods_check_keywords, unknown, warn
from batten.fitting.fit import Fit
from batten.fitting.fit_warnings import separated
from batten.fitting.joint import JointFit
from batten.inference.arguments import require_choice, whole_number
from batten.inference.degrees_of_freedom import aic
from batten.inference.effects.scales import ratio_name
from batten.inference.mixed.effects import RandomTerm
from batten.inference.printing import printable
from batten.inference.summaries.summary import r_squared_of
from batten.inference.survival.concordance import concordance
from batten.output.text_tables import Heading, TextTable

KINDS = ("coefficient", "smooth", "random")
MOST_DECIMALS, LARGEST = 6, 1e9
"""A number that needs more decimals, or is larger, is written with a power of ten."""
_STARS = (0.05, 0.01, 0.001)
_MEASURES = {"Rows": 0, "Events": 0, "R²": 3, "Deviance explained": 3, "Concordance": 3, "AIC": 1}
"""The decimals of each. Counts of groups follow the rows."""


@dataclass(frozen=True)
class Column:
    """One model's part of the table."""

    terms: pd.DataFrame
    """As from `tidy`."""
    measures: dict[str, float]
    quantity: str
    """What its estimates are."""

    @staticmethod
    def of(name: str, fit: Fit, terms: pd.DataFrame, exponentiated: bool) -> "Column":
        """A table has no room for the summary's doubts, so the gravest are warnings."""
        if not fit.converged or separated(fit):
            warn(f"The estimates of `{name}` are not to be trusted: its `summary()` says why.")
        first, *further = fit.predictor_views
        names = {ratio_name(first), *(ratio_name(view) for view in further if view.design.needed())}
        ratio = (names.pop() if len(names) == 1 else None) or "exp(Estimate)"
        return Column(terms, _measures(fit), ratio if exponentiated else "Estimate")


def _measures(fit: Fit) -> dict[str, float]:
    measures = {"Rows": fit.total}
    measures |= {f"Groups: {each.effects.group_name}": len(each.columns) for each in RandomTerm.all_of(fit)}
    if fit.family.has_baseline:
        measures["Events"] = fit.informative_rows
    if fit.family.censored:
        measures["Concordance"] = concordance(fit)
    elif fit.request.kind == "lm":
        measures["R²"] = r_squared_of(fit)[0]
    elif not isinstance(fit, JointFit) and fit.null_deviance > 0:
        measures["Deviance explained"] = 1 - fit.deviance / fit.null_deviance
    return {name: value for name, value in (measures | {"AIC": aic(fit)}).items() if value == value}


@methods_check_keywords
class Table:
    """Models side by side, from `batten.table`. Print it, show it in a notebook, or write it out."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        terms: Sequence[str] | None,
        labels: Mapping[str, str] | None,
        level: float,
        show: str,
        stars: bool,
        digits: int,
        caption: str | None,
    ) -> None:
        require_choice("choice for `show` called", show, ("interval", "std_error"))
        if labels is not None and not isinstance(labels, Mapping):
            raise BattenError('`labels` must map terms to their new names, as in {"sexM": "Male"}.')
        if whole_number(digits, "digits", 1) > 15:
            raise BattenError(f"`digits` must be at most 15, and is {digits}.")
        self._columns, self._labels, self._caption = dict(columns), dict(labels or {}), caption or ""
        self._show, self._stars, self._digits, self._level = show, stars, digits, level
        self._blocks = _term_blocks([each.terms for each in columns.values()], terms)
        measures = dict.fromkeys(name for each in columns.values() for name in each.measures)
        self._measures = sorted(
            measures, key=lambda name: [*_MEASURES, name].index(name) if name in _MEASURES else 0.5
        )
        known = [*(term for each in columns.values() for term in each.terms.index), *measures]
        for name in self._labels.keys() - known:
            raise unknown("row to label called", name, dict.fromkeys(known))

    def to_frame(self) -> pd.DataFrame:
        """The numbers in full, with a column for each model and quantity. Measures of fit are estimates."""
        rows = [*(term for block in self._blocks for term in block), *self._measures]
        parts = {}
        for name, column in self._columns.items():
            measures = pd.DataFrame({"estimate": column.measures}, dtype=float)
            own = pd.concat([column.terms.drop(columns=["kind", "statistic"]), measures])
            parts[name] = own[~own.index.duplicated()].reindex(rows).dropna(axis=1, how="all")
        return pd.concat(parts, axis=1).rename(index=self._labels).rename_axis("term")

    def to_markdown(self) -> str:
        """A pipe table, as GitHub, Quarto and Pandoc read it."""
        return self._text().markdown()

    def to_latex(self, label: str | None = None) -> str:
        """A `tabular` for the package booktabs. With a caption, or a `label` to refer to, it is a `table`."""
        if label is not None and not re.fullmatch(r"[\w:.\-]+", str(label), re.ASCII):
            raise BattenError("`label` may have only letters, digits and the marks : . - and _.")
        return self._text().latex(label)

    def to_html(self) -> str:
        """A `<table>` for a web page, or to paste into a word processor."""
        return self._text().html()

    def to_excel(self, path: Path) -> None:
        """Write `to_frame` to a workbook, in which numbers are numbers and labels are never formulas."""
        from batten.output.workbook import write_sheets

        frame = self.to_frame()
        estimates = {name: each.quantity.lower() for name, each in self._columns.items()}
        frame.columns = [f"{name}: {estimates[name] if what == 'estimate' else what}" for name, what in frame]
        write_sheets(path, {"models": frame.reset_index()})

    def __repr__(self) -> str:
        return self._text().text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def _text(self) -> TextTable:
        spread = f"{100 * self._level:g}% CI" if self._show == "interval" else "SE"
        headings = [
            Heading(printable(name), (f"{each.quantity} ({spread})", *["p"] * (not self._stars)))
            for name, each in self._columns.items()
        ]
        blocks = [[self._row(term, self._term_cells) for term in block] for block in self._blocks]
        blocks.append([self._row(name, _measure_cells) for name in self._measures])
        key = ", ".join(f"{'*' * count} p < {limit}" for count, limit in enumerate(_STARS, 1))
        return TextTable(headings, blocks, printable(str(self._caption)), key if self._stars else "")

    def _row(self, name: str, cells: Callable[[Column, str], tuple[str, float]]) -> list[str]:
        row = [printable(str(self._labels.get(name, name)))]
        for column in self._columns.values():
            text, p = cells(column, name)
            row += [text + "*" * sum(p < each for each in _STARS)] if self._stars else [text, p_text(p)]
        return row

    def _term_cells(self, column: Column, term: str) -> tuple[str, float]:
        if term not in column.terms.index:
            return "", math.nan
        row = column.terms.loc[[term]].iloc[0]
        estimate, se, p = row["estimate"], row["std_error"], row["p_value"]
        if row["kind"] == "smooth":
            return f"edf {row['edf']:.1f}", p
        if estimate != estimate:
            return "aliased" if row["kind"] == "coefficient" else "NA", p
        others = [] if se != se else [row["lower"], row["upper"]] if self._show == "interval" else [se]
        ratio = column.quantity != "Estimate" and row["kind"] == "coefficient"
        first, *rest = rounded([estimate, *others], se, self._digits, ratio)
        return first + f" ({', '.join(rest)})" * bool(rest), p


def _measure_cells(column: Column, name: str) -> tuple[str, float]:
    value = column.measures.get(name)
    return "" if value is None else f"{value:z,.{_MEASURES.get(name, 0)}f}", math.nan


def _term_blocks(tables: list[pd.DataFrame], terms: Any) -> list[list[str]]:
    """The rows of each kind, as they first occur; or the user's own, in one block."""
    kinds = pd.concat([each["kind"] for each in tables])
    kinds = kinds[~kinds.index.duplicated()]
    if terms is None:
        kinds = kinds.sort_index(key=lambda names: names != "(Intercept)", kind="stable")
        return [block for kind in KINDS if (block := list(kinds.index[kinds == kind]))]
    chosen = list(terms) if pd.api.types.is_list_like(terms) else [terms]
    for each in chosen:
        require_choice("row", each, kinds.index)
    return [chosen] if chosen else []


def rounded(values: list[float], se: float, digits: int, ratio: bool = False) -> list[str]:
    """An estimate and its limits or error, to the same decimals.

    Those give `digits` significant digits to the estimate or its error, whichever is larger. They also give
    two to an error that is shown, or else one, so that the limits differ; and one to every ratio.
    """

    def needed(size: float, count: int) -> int:
        return count - 1 - int(f"{size:.{count - 1}e}".partition("e")[2]) if 0 < size < math.inf else 0

    sizes = [
        (max(abs(values[0]), se if se < math.inf else 0), digits),
        (se, 1),
        *((each, 1) for each in values if ratio),
    ]
    sizes += [(se, min(digits, 2))] * (len(values) == 2)
    decimals = max(0, *(needed(*each) for each in sizes))
    if decimals > max(MOST_DECIMALS, digits) or LARGEST <= max(map(abs, values)) < math.inf:
        return [f"{each:.{digits - 1}e}" for each in values]
    return [f"{each:.{decimals}f}" for each in values]


def p_text(p: float) -> str:
    """To three decimals, and never as 0 or 1."""
    return "" if p != p else "<0.001" if p < 0.001 else ">0.999" if p > 0.999 else f"{p:.3f}"
