"""Which rows a model is fitted to, and with what weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from batten.arrays import Array, Mask
from batten.data import ROW, Columns, Factor, Source
from batten.design.values import (
    LARGEST_VALUE,
    any_of,
    as_numbers,
    column_of,
    gaps,
    incomplete,
    not_finite,
    take,
    too_large,
)
from batten.errors import BattenError
from batten.formula import Call, Constant, Expr, freeze, pending
from batten.formula.functions import HELD
from batten.formula.lags import Lag
from batten.surveys import survey


class NoRowsError(BattenError):
    """The selection keeps no row. Whoever has the data says why."""


class Selected(NamedTuple):
    columns: Columns
    weights: Array | None
    frequencies: Array | None

    def without(self, rows: Mask | None) -> "Selected":
        if rows is None or not rows.any():
            return self
        kept = ~rows
        return Selected(
            take(self.columns, kept), *(None if each is None else each[kept] for each in self[1:])
        )


@dataclass(frozen=True)
class Selection:
    """Keeps the rows that are in the subset, and whose weight and frequency are neither missing nor zero.

    `names` are the columns that the model reads, besides those of the subset.
    """

    names: tuple[str, ...] = ()
    subset: Expr | None = None
    weights: Expr | None = None
    frequencies: Expr | None = None
    lags: tuple[Lag, ...] = ()
    """What is looked up in other rows, before any row is left out."""

    def __call__(self, columns: Columns) -> Selected:
        columns = self.in_subset(columns)
        if self.weights is None and self.frequencies is None:
            return Selected(columns, None, None)
        rows, masks = self.weighed(columns), []
        for expr, values in zip((self.weights, self.frequencies), rows[1:], strict=True):
            if expr is not None and values is not None and not values.min(initial=1) > 0:
                masks += [values == 0, gaps(expr, values, columns)]
        return rows.without(any_of(masks))

    def in_subset(self, columns: Columns) -> Columns:
        if self.subset is None:
            return columns
        chosen = column_of(self.subset, columns)
        if isinstance(chosen, Factor) and chosen.logical:
            return take(columns, chosen.codes == 1)
        raise BattenError(
            f"The subset `{self.subset.label}` is not true or false. Write a condition such as `age > 40`."
        )

    def weighed(self, columns: Columns) -> Selected:
        """All these rows, with their weights and frequencies."""
        weights, frequencies = (
            None if expr is None else as_numbers(column_of(expr, columns), expr.label, role)
            for expr, role in ((self.weights, "weights"), (self.frequencies, "frequencies"))
        )
        return Selected(columns, weights, frequencies)

    def check(self, rows: Selected) -> None:
        """Refuse weights and frequencies that are negative, too large or not finite."""
        if self.weights is not None and rows.weights is not None:
            _check_weights(self.weights, rows.weights, rows.columns, "weights")
        if self.frequencies is not None and rows.frequencies is not None:
            _check_weights(self.frequencies, rows.frequencies, rows.columns, "frequencies")

    def frozen(self, source: Source[Columns]) -> "Selection":
        """With calls such as `median(x)` learnt: the subset's from all rows, the weights' from the subset."""
        if self.subset is None and self.weights is None and self.frequencies is None:
            return self
        (subset,) = Selection().learn([self.subset], source)
        weights, frequencies = Selection(subset=subset).learn([self.weights, self.frequencies], source)
        return replace(self, subset=subset, weights=weights, frequencies=frequencies)

    def learn(self, exprs: list, source: Source[Columns]) -> list:
        """The expressions, any of which may be None, with their learned calls frozen.

        A call learns from each row that has its argument, within the user's own subset and with a positive
        weight and frequency. So what it learns does not depend on the model's other terms.
        """
        while waiting := pending([each for each in exprs if each is not None]):
            labels = [each.label for each in waiting]
            own = replace(self, subset=released(self.subset)[0])
            found = survey(source.map(_Arguments(own, waiting)), labels, counted=labels)
            if not found.rows:
                raise NoRowsError
            exprs = [None if each is None else freeze(each, found.columns) for each in exprs]
        return exprs


def held(subset: Expr | None, needed: Sequence[Expr]) -> Expr | None:
    """The subset, less the rows that lack any of `needed`. It keeps a submodel to its parent's rows."""
    own, before = released(subset)
    needed = list({each.label: each for each in (*before, *needed)}.values())
    if not needed:
        return own
    conditions = [] if own is None else [f"({own.label})"]
    conditions += [f"!is.na({each.label})" for each in needed]
    return Call(HELD, (own or Constant(True), *needed), label=" & ".join(conditions))


def released(subset: Expr | None) -> tuple[Expr | None, tuple[Expr, ...]]:
    """The arguments of `held`: the user's own subset, and what else must not be missing."""
    if not (isinstance(subset, Call) and subset.function == HELD):
        return subset, ()
    return None if subset.args[0] == Constant(True) else subset.args[0], subset.args[1:]


@dataclass(frozen=True)
class _Arguments:
    """The values to learn from. A bad value or weight is skipped if the fit may leave its row out."""

    selection: Selection
    exprs: tuple[Expr, ...]

    def __call__(self, columns: Columns) -> tuple[Columns, Array | None]:
        rows = self.selection(columns)
        bad = any_of(~((each > 0) & (each <= LARGEST_VALUE)) for each in rows[1:] if each is not None)
        if bad is not None and bad.any():
            self.selection.check(rows.without(incomplete(rows.columns.values())))
            rows = rows.without(bad)
        values = {each.label: column_of(each, rows.columns) for each in self.exprs}
        for label, column in values.items():
            if not isinstance(column, Factor) and (infinite := np.isinf(column)).any():
                absent = incomplete(rows.columns.values())
                certain = column if absent is None else np.where(absent, 0.0, column)
                if np.isinf(certain).any():
                    raise not_finite(label, certain, rows.columns)
                values[label] = np.where(infinite, np.nan, column)
        return values | {ROW: rows.columns[ROW]}, rows.frequencies


def _check_weights(expr: Expr, values: Array, columns: Columns, role: str) -> None:
    if len(values) and not (values.min() >= 0 and values.max() <= LARGEST_VALUE):
        if not np.isfinite(values).all():
            raise not_finite(expr.label, values, columns)
        if values.min() >= 0:
            raise too_large(expr.label.strip("`"), values.max())
        raise BattenError(
            f"The {role} `{expr.label.strip('`')}` include the negative value {values.min():g}. "
            "They must be 0 or more."
        )
