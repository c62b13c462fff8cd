"""The variables of a model: expressions over columns, with the levels that the training rows gave them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from batten.arrays import Array, Mask
from batten.data import UNSEEN, Column, Columns, Factor, Levels, as_factor, as_logical
from batten.design.values import all_finite, as_numbers, column_of, not_finite
from batten.errors import BattenError, listing
from batten.formula import Expr, Name, column_suffixes
from batten.smooths.local import unheld
from batten.surveys import stray_words


@dataclass(frozen=True)
class Variable:
    """A number (or several) per row, or a factor if it has `levels`."""

    expr: Expr
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    open: bool = False
    """Whether a level that was not in training is allowed, as it is for a random effect."""

    @property
    def label(self) -> str:
        return self.expr.label

    def conform(self, column: Column, strict: bool = True) -> Column:
        """The column as numbers, or as codes into the training levels, which are matched by label."""
        if self.levels is None:
            if isinstance(column, Factor):
                return as_numbers(column, self.label, "its values, like those that the model was fitted to,")
            if column.ndim > 1 and column.shape[1] > 1 and not column_suffixes(self.expr):
                raise BattenError(f"`{self.label}` is a matrix, and the model takes one number in each row.")
            return column
        if not isinstance(column, Factor):
            if column.ndim > 1:
                raise BattenError(f"`{self.label}` is a matrix, and the model takes one label in each row.")
            logical = self.levels == ("FALSE", "TRUE") and np.isin(column[column == column], (0, 1)).all()
            column = as_logical(column == 1, np.isnan(column)) if logical else as_factor(column)
        codes = column.recode(self.levels)
        if not self.open and column.levels is not self.levels and len(codes) and codes.min() == UNSEEN:
            if not strict:
                return Factor(np.maximum(codes, -1), self.levels, self.ordered)
            unseen = [column.levels[code] for code in np.unique(column.codes[codes == UNSEEN])]
            raise BattenError(
                f"`{self.label}` has the level {listing(unseen, 5)}, which the model was not fitted to. "
                f"Its levels are {listing(self.levels)}. Correct those rows, or refit with them. "
                'To predict all the same, pass unseen="missing" or "average" (--unseen on the command line).'
            )
        return Factor(codes, self.levels, self.ordered)


def screened(label: str) -> str:
    """The key under which a chunk of new rows has a variable that is already read and conformed."""
    return f"(screened){label}"


def read(
    variables: tuple[Variable, ...], columns: Columns, strict: bool = True
) -> tuple[Columns, Mask | None]:
    """The variables for new rows, and the rows that have a missing value, which are filled in with zeros.

    Unless `strict`, an unseen level or an infinite value counts as missing.
    """
    values: Columns = {}
    absent: Any = None
    for variable in variables:
        column = columns.get(screened(variable.label))
        if column is None:
            column = variable.conform(column_of(variable.expr, columns), strict)
        elif (key := unheld(variable.label)) in columns:
            values[key] = columns[key]
        if isinstance(column, Factor):
            gaps = column.codes == -1 if len(column) and column.codes.min() < 0 else None
        else:
            column, gaps = filled(column, variable.label, columns, strict)
        if gaps is not None:
            absent = gaps if absent is None else absent | gaps
        values[variable.label] = column
    return values, absent


def filled(values: Array, label: str, columns: Columns, strict: bool = True) -> tuple[Array, Mask | None]:
    """The values with zeros for missing ones, and the rows that had any. If `strict`, infinity is refused."""
    if all_finite(values):
        return values, None
    if strict and np.isinf(values).any():
        raise not_finite(label, values, columns)
    gaps = ~np.isfinite(values)
    return np.where(gaps, 0.0, values), gaps if values.ndim == 1 else np.asarray(gaps.any(axis=1))


def refuse_stray_words(expr: Expr, levels: Levels) -> None:
    """A column of numbers that a few words have turned into text must not silently become a factor."""
    if isinstance(expr, Name) and (words := stray_words(levels)):
        raise BattenError(
            f"`{expr.name}` holds numbers, but as text, because of {listing(words, 5)}. Replace those with "
            f"numbers or missing values and convert the column, or write `factor({expr.label})` if each "
            "value is meant to be a level."
        )
