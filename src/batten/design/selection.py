"""Which rows a model is fitted to, and with what weights."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data import ROW, Columns, Factor, Source, survey
from batten.design.values import LARGEST_VALUE, as_numbers, column_of, incomplete, not_finite, take, too_large
from batten.errors import BattenError
from batten.formula import Expr, freeze, pending


class NoRowsError(BattenError):
    """The selection keeps no row. Whoever has the data says why."""


class Selected(NamedTuple):
    columns: Columns
    weights: Array | None
    frequencies: Array | None


@dataclass(frozen=True)
class Selection:
    """Keeps the rows that are in the subset, complete in `names`, and of positive weight and frequency."""

    names: tuple[str, ...] = ()
    subset: Expr | None = None
    weights: Expr | None = None
    frequencies: Expr | None = None

    def __call__(self, columns: Columns) -> Selected:
        columns = self.in_subset(columns)
        absent = incomplete([columns[name] for name in self.names])
        if absent is not None:
            columns = take(columns, ~absent)
        if self.weights is None and self.frequencies is None:
            return Selected(columns, None, None)
        both = [
            _weights(self.weights, columns, "weights"),
            _weights(self.frequencies, columns, "frequencies"),
        ]
        counted = np.logical_and.reduce([each > 0 for each in both if each is not None])
        if counted.all():
            return Selected(columns, *both)
        return Selected(take(columns, counted), *(None if each is None else each[counted] for each in both))

    def in_subset(self, columns: Columns) -> Columns:
        if self.subset is None:
            return columns
        chosen = column_of(self.subset, columns)
        if isinstance(chosen, Factor) and chosen.logical:
            return take(columns, chosen.codes == 1)
        raise BattenError(
            f"The subset `{self.subset.label}` is not true or false. Write a condition such as `age > 40`."
        )

    def frozen(self, source: Source[Columns]) -> "Selection":
        """With calls such as `median(x)` learnt: the subset's from all rows, the weights' from the subset."""
        if self.subset is None and self.weights is None and self.frequencies is None:
            return self
        (subset,) = learn([self.subset], source.map(Selection()))
        weights, frequencies = learn(
            [self.weights, self.frequencies], source.map(Selection(self.names, subset))
        )
        return replace(self, subset=subset, weights=weights, frequencies=frequencies)


def learn(exprs: list, source: Source[Selected]) -> list:
    """The expressions, any of which may be None, with their learned calls frozen on these rows."""
    while waiting := pending([each for each in exprs if each is not None]):
        labels = [each.label for each in waiting]
        found = survey(source.map(_Arguments(waiting)), labels, counted=labels)
        if not found.rows:
            raise NoRowsError
        exprs = [None if each is None else freeze(each, found.columns) for each in exprs]
    return exprs


@dataclass(frozen=True)
class _Arguments:
    exprs: tuple[Expr, ...]

    def __call__(self, rows: Selected) -> tuple[Columns, Array | None]:
        values = {each.label: column_of(each, rows.columns) for each in self.exprs}
        for label, column in values.items():
            if not isinstance(column, Factor) and np.isinf(column).any():
                raise not_finite(label, column, rows.columns)
        return values | {ROW: rows.columns[ROW]}, rows.frequencies


def _weights(expr: Expr | None, columns: Columns, role: str) -> Array | None:
    if expr is None:
        return None
    values = as_numbers(column_of(expr, columns), expr.label, role)
    if len(values) and not (values.min() >= 0 and values.max() <= LARGEST_VALUE):
        if not np.isfinite(values).all():
            raise not_finite(expr.label, values, columns)
        if values.min() >= 0:
            raise too_large(expr.label.strip("`"), values.max())
        raise BattenError(
            f"The {role} `{expr.label.strip('`')}` include the negative value {values.min():g}. "
            "They must be 0 or more."
        )
    return values
