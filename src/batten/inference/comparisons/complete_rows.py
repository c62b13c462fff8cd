"""Keep the rows the same while terms with missing values enter and leave a model."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from batten.arrays import Array
from batten.data import Columns, missing
from batten.design.selection import Selection, held, released
from batten.design.values import column_of, gaps, incomplete
from batten.fitting.fit import Fit
from batten.fitting.revise import with_formula
from batten.formula import Call, Expr, Formula, Name, column_names
from batten.formula.lags import DLAG, dlag_variables
from batten.inference.comparisons.scope import by_variable
from batten.learning.request import Request
from batten.learning.training import raw_source, used_columns, used_lags

Gaps: TypeAlias = dict[str, list[Expr]]
"""By the label of each variable that has missing values, what is missing: its columns, or the call itself."""


def with_gaps(fit: Fit, whole: Formula) -> Gaps:
    """The variables of `whole` that have missing values."""
    request = with_formula(fit, whole)
    selection = replace(fit.frame.selection, names=used_columns(request), lags=used_lags(request))
    raw = raw_source(fit.training_data(), selection)
    variables = selection.learn(_variables(whole), raw)
    in_columns, counts = raw.sum(partial(_count_gaps, selection, variables))
    return {
        each.label: [each] if its_own else [Name(name) for name in column_names(each) if name in in_columns]
        for each, (count, its_own) in zip(variables, counts, strict=True)
        if count
    }


def lacking(formula: Formula, found: Gaps) -> list[Expr]:
    """What is missing in rows that the formula's own variables would not leave out."""
    own = {each.label for variable in _variables(formula) for each in found.get(variable.label, ())}
    return list({e.label: e for exprs in found.values() for e in exprs if e.label not in own}.values())


def holding_rows(request: Request, found: Gaps) -> Request:
    """The request with a subset that also leaves out the rows that have any of these gaps."""
    return replace(request, subset=held(request.subset, lacking(request.whole, found)))


def releasing_rows(request: Request, names: Collection[str]) -> Request:
    """The request without those conditions of `holding_rows` that read a column outside `names`."""
    own, needed = released(request.subset)
    return replace(
        request, subset=held(own, [each for each in needed if set(column_names(each)) <= set(names)])
    )


def _variables(formula: Formula) -> list[Expr]:
    exprs: list[Expr] = []
    for term in formula.terms:
        exprs += (
            term.variables
            if term.smooth is None
            else [*_smoothed(term.smooth), *by_variable(term.smooth).values()]
        )
        exprs += term.plain_variables
    return list({each.label: each for each in exprs}.values())


def _smoothed(smooth: Call) -> tuple[Expr, ...]:
    return dlag_variables(smooth)[:1] if smooth.function == DLAG else smooth.args


def _count_gaps(
    selection: Selection, variables: list[Expr], columns: Columns
) -> tuple[dict[str, int], Array]:
    """The columns that have gaps; and for each variable its gaps, and the rows where its columns' differ."""
    columns, counts = selection(columns).columns, np.zeros((len(variables), 2))
    for row, each in zip(counts, variables, strict=True):
        found = (
            gaps(each, column_of(each, columns), columns),
            incomplete(map(columns.__getitem__, column_names(each))),
        )
        own, given = (False if mask is None else mask for mask in found)
        row[:] = np.sum(own), np.sum(own != given)
    return {name: 1 for name in selection.names if missing(columns[name]) is not None}, counts
