"""What the survey must be told of smoothed variables: which are matrices, and which are surveyed together."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from batten.data import Columns, Factor, Table
from batten.design.values import column_of
from batten.errors import BattenError
from batten.formula import Call, Expr, Formula, Name, Term
from batten.smooths import SmoothSpec
from batten.smooths.summed import check_matrices, row_sums_label

GLANCE = 256
"""The rows that show what a column holds."""


def with_widths(
    formula: Formula, specs: list[SmoothSpec], table: Table, names: list[str]
) -> tuple[Formula, list[SmoothSpec]]:
    """The formula and its smooths, in which each matrix among these columns knows how wide it is."""
    if not (matrices := [name for name in names if table.kind(name) == "matrix"]):
        return formula, specs
    sample = table.sample(matrices, GLANCE)[0]

    def widened(expr: Expr) -> Expr:
        if isinstance(expr, Name) and expr.name in matrices:
            return replace(expr, width=max(np.shape(np.asarray(sample[expr.name]))[1:], default=1))
        return expr.mapped(widened) if isinstance(expr, Call) else expr

    terms = tuple(Term(tuple(map(widened, term.variables)), term.label) for term in formula.terms)
    return replace(formula, terms=terms), [
        replace(spec, variables=tuple(map(widened, spec.variables)), by=spec.by and widened(spec.by))
        for spec in specs
    ]


def with_surfaces(spec: SmoothSpec, sample: Callable[[int], Columns]) -> SmoothSpec:
    """A term that may have a surface for each group learns which of its variables are numbers."""
    if len(spec.variables) < 3 or not spec.margins[0].kind.of_curves:
        return spec
    columns = sample(GLANCE)
    numbers = tuple(each.label for each in spec.variables if not isinstance(column_of(each, columns), Factor))
    return replace(spec, margins=(replace(spec.margins[0], surface=numbers),))


def surveyed_cells(specs: list[SmoothSpec], variables: Columns) -> Columns:
    """Each smoothed matrix as one long column, as knots follow all its cells; and a `by`'s row sums."""
    cells: Columns = {}
    for spec in specs:
        if spec.matrices:
            check_matrices(spec)
        for label in spec.matrices:
            column = variables[label]
            if isinstance(column, Factor):
                raise BattenError(f"{spec.text} needs numbers, and `{label}` is text or a factor.")
            cells[label] = column.ravel()
            if spec.by is not None and label == spec.by.label:
                cells[row_sums_label(label)] = column.sum(axis=1)
    return cells


def row_sum_labels(specs: list[SmoothSpec]) -> list[str]:
    return [row_sums_label(spec.by.label) for spec in specs if spec.by and spec.by.label in spec.matrices]
