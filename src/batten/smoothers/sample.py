"""The rows that a smoother is given, read and checked once, and the reading of new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import TIMES, Column, Factor, Table, in_memory, open_table
from batten.data.alignment import aligned
from batten.data.zones import refuse_mixed_zones, require_same_zoning
from batten.errors import BattenError, listing
from batten.formula import (
    Expr,
    Name,
    column_names,
    evaluate,
    freeze,
    parse_expression,
    parse_formula,
    pending,
)
from batten.surveys import survey

MOST_PREDICTORS = 4
LARGEST = 1e100
"""Beyond this size, a sum of weighted squares could overflow."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that are used, in their given order, with x as an n × d matrix.

    `used` marks them among all the rows. `idle` numbers the complete rows of weight zero, whose x and y
    are kept apart in `idle_values`. `dated` says which predictors are days since 1970, and `kinds`
    which kind of time each column of times held.
    """

    predictors: tuple[Expr, ...]
    names: tuple[str, ...]
    response: str
    dated: tuple[bool, ...]
    x: Array
    y: Array
    weights: Array
    weighted: bool
    used: Mask
    idle: Index
    idle_values: Array
    kinds: dict[str, str] = field(default_factory=dict)

    @cached_property
    def order(self) -> Index:
        """The order that sorts the rows by the first predictor."""
        return self.x[:, 0].argsort()

    @property
    def transformed(self) -> bool:
        """Whether the predictor is a function of one column, and not that column itself."""
        return len(_needed(self.predictors)) == 1 and not isinstance(self.predictors[0], Name)

    def unsorted(self, values: Array) -> Array:
        """Values that are in sorted order, put back in the rows' own."""
        result = np.empty(len(values))
        result[self.order] = values
        return result

    def spread_out(self, at_used: Array, at_idle: Array) -> Array:
        """One value for each row of the input, NaN where the row was incomplete."""
        if len(at_used) == len(self.used):
            return at_used
        values = np.full(len(self.used), np.nan)
        values[self.used], values[self.idle] = at_used, at_idle
        return values

    def read(self, new: Any) -> Array:
        """The predictors in a table of new rows, or in a vector of the one column that they use."""
        needed = _needed(self.predictors)
        if not (isinstance(new, Mapping | Table) or hasattr(new, "columns")):
            if len(needed) > 1:
                raise BattenError(f"This smoother uses {listing(needed)}. Pass a table with those columns.")
            new = {needed[0]: new}
        table = open_table(new, snapshot=False).expecting(dict.fromkeys(needed, "number"))
        for name, kind in self.kinds.items():
            require_same_zoning(name, kind, table.kind(name))
        return np.column_stack([_evaluated(each, table) for each in self.predictors])

    def given(self, name: str, values: Any) -> Array:
        """The user's value or values of one predictor, in its own units."""
        table = open_table({name: values if np.ndim(values) else [values]}, snapshot=False)
        if name in self.kinds:
            require_same_zoning(name, self.kinds[name], table.kind(name))
        return _numbers(table.columns([name])[name], name)


def sample_from_vectors(x: Any, y: Any, weights: Any = None) -> Sample:
    """Series are matched by index, and other vectors by position. They lend their names to the output."""
    given = {"x": x, "y": y} | ({} if weights is None else {"weights": weights})
    for role, values in given.items():
        if isinstance(values, str) or not hasattr(values, "__len__"):
            raise BattenError(f"`{role}` is {values!r:.40}. Give a vector, with one value for each row.")
    table = open_table(given, snapshot=False)
    columns = {role: _numbers(column, role) for role, column in table.columns(given).items()}
    name, response = (str(getattr(given[role], "name", None) or role) for role in "xy")
    dated = (table.kind("x") in TIMES,)
    sample = _sample(
        (Name(name),), (name,), response, dated, [columns["x"]], columns["y"], columns.get("weights")
    )
    return replace(sample, kinds={name: table.kind("x")}) if dated[0] else sample


def sample_from_formula(text: str, data: Any, weights: Any = None) -> Sample:
    """`weights` is a vector, a column's name or an expression over columns."""
    table = open_table(data, snapshot=False)
    table = table.expecting(dict.fromkeys(table.names, "number"))
    formula = parse_formula(text, table.names)
    variables = tuple(dict.fromkeys(variable for term in formula.terms for variable in term.variables))
    if formula.response is None or not 1 <= len(variables) <= MOST_PREDICTORS:
        raise BattenError(
            f"Loess takes a response and one to four predictors, as in `y ~ a + b`, not `{formula}`."
        )
    if formula.offsets or any(term.smooth for term in formula.terms):
        raise BattenError(
            f"Loess takes plain predictors, with no offset() or smooth term, unlike `{formula}`."
        )
    if isinstance(weights, str):
        named = Name(weights) if weights in table.names else parse_expression(weights)
        weights = _evaluated(_frozen((named,), table)[0], table)
    elif weights is not None:
        weights = aligned("weights", weights, table.index)
        weights = _evaluated(Name("weights"), open_table({"weights": weights}, snapshot=False))
        if len(weights) != table.rows:
            raise BattenError(
                f"There are {len(weights)} weights for {table.rows} rows. Give one for each row."
            )
    response, *predictors = _frozen((formula.response, *variables), table, weights)
    columns = [_evaluated(each, table) for each in predictors]
    dated = tuple(isinstance(each, Name) and table.kind(each.name) in TIMES for each in predictors)
    names = tuple(map(_shown, predictors))
    sample = _sample(
        tuple(predictors), names, _shown(response), dated, columns, _evaluated(response, table), weights
    )
    kinds = {name: str(table.kind(name)) for name in _needed(sample.predictors) if table.kind(name) in TIMES}
    return replace(sample, kinds=kinds) if kinds else sample


def positive(name: str, value: object) -> float:
    """An option that must be a finite number above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise BattenError(f"`{name}` is {value!r:.40}. Give a number above zero.")
    return float(value)


def whole(name: str, value: object, low: int, high: int) -> int:
    """An option that must be a whole number in a range."""
    if not isinstance(value, Real) or not low <= float(value) <= high or float(value) % 1:
        raise BattenError(f"`{name}` is {value!r:.40}. Give a whole number from {low} to {high}.")
    return int(float(value))


def _sample(
    predictors: tuple[Expr, ...],
    names: tuple[str, ...],
    response: str,
    dated: tuple[bool, ...],
    columns: list[Array],
    y: Array,
    weights: Array | None,
) -> Sample:
    complete = np.ones(len(y), dtype=bool)
    for name, values in zip((*names, response, "weights"), (*columns, y, weights), strict=True):
        if values is not None and not (plain := abs(values) <= LARGEST).all():
            if (huge := abs(values) > LARGEST).any():
                row = huge.argmax()
                size, remedy = (
                    ("infinite", "Remove such rows")
                    if np.isinf(values[row])
                    else (f"over {LARGEST:g}", "Rescale it")
                )
                raise BattenError(f"`{name}` is {size} in row {row}. {remedy}, or set it to NaN.")
            complete &= plain
    if weights is not None and (weights < 0).any():
        raise BattenError(
            f"The weight of row {(weights < 0).argmax()} is negative. Give weights of 0 or more."
        )
    used = complete if weights is None else complete & (weights > 0)
    if not len(y):
        raise BattenError("There are no rows to smooth. Give at least one.")
    if not used.any():
        raise BattenError(f"Every row has a missing value or no weight. Check {listing((*names, response))}.")
    idle = np.flatnonzero(complete & ~used)
    rows = slice(None) if used.all() else used
    return Sample(
        predictors,
        names,
        response,
        dated,
        x=np.column_stack([column[rows] for column in columns]),
        y=np.array(y[rows]),
        weights=np.ones(np.count_nonzero(used)) if weights is None else weights[used],
        weighted=weights is not None,
        used=used,
        idle=idle,
        idle_values=np.column_stack([column[idle] for column in (*columns, y)]),
    )


def _shown(expr: Expr) -> str:
    return expr.name if isinstance(expr, Name) else expr.label


def _needed(exprs: tuple[Expr, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in exprs for name in column_names(each)))


def _frozen(exprs: tuple[Expr, ...], table: Table, weights: Array | None = None) -> tuple[Expr, ...]:
    """The expressions, with calls such as `scale` frozen on the rows of positive weight."""
    counts = None if weights is None else (weights > 0).astype(np.float64)
    while waiting := pending(exprs):
        columns = table.columns(_needed(waiting))
        values = {each.label: evaluate(each, columns) for each in waiting}
        summaries = survey(in_memory([(values, counts)]), values, counted=values).columns  # type: ignore[list-item]
        exprs = tuple(freeze(each, summaries) for each in exprs)
    return exprs


def _evaluated(expr: Expr, table: Table) -> Array:
    names = column_names(expr)
    if len(names) > 1:
        refuse_mixed_zones({f"`{name}`": table.kind(name) for name in names})
    return _numbers(evaluate(expr, table.columns(names)), _shown(expr))


def _numbers(column: Column | float, name: str) -> Array:
    if isinstance(column, Factor):
        if not column.logical and (column.codes >= 0).any():
            raise BattenError(
                f"`{name}` holds labels ({listing(column.levels, 3)}), and a smoother needs numbers. "
                "Convert it, or use `gam`, which takes factors."
            )
        return np.where(column.codes < 0, np.nan, column.codes)
    if not isinstance(column, np.ndarray) or column.ndim != 1:
        raise BattenError(f"`{name}` does not give one number for each row, which is what a smoother needs.")
    return column
