"""A formula's variables, learnt from the rows: their frozen calls, levels and distinct values."""

from dataclasses import replace
from functools import partial

import numpy as np

from batten.arrays import Array
from batten.data import ROW, TIMES, Columns, Factor, Levels, Source
from batten.data.zones import refuse_mixed_zones
from batten.design.frame import Frame, Rows, check, labelled_response
from batten.design.selection import NoRowsError, Selection, released
from batten.design.variables import Variable, refuse_stray_words
from batten.errors import BattenError
from batten.families import Classes, Family
from batten.formula import Call, Expr, Formula, Name, Term, column_names
from batten.learning.matrices import row_sum_labels, surveyed_cells
from batten.learning.request import Data, Request
from batten.smooths import SmoothSpec
from batten.surveys import Survey, survey


def frozen_formula(
    request: Request, selection: Selection, source: Source[Columns]
) -> tuple[Formula, tuple[Expr, ...]]:
    """The formula with its learned calls frozen, and all the offsets."""
    formula = request.whole
    calls = {
        each.label: each for term in formula.terms for each in term.variables if not isinstance(each, Name)
    }
    response, offset, *rest = selection.learn(
        [formula.response, request.offset, *formula.offsets, *calls.values()], source
    )
    count = len(formula.offsets)
    offsets, frozen = tuple(rest[:count]), dict(zip(calls, rest[count:], strict=True))
    terms = formula.terms
    if calls:
        terms = tuple(
            Term(tuple(frozen.get(e.label, e) for e in term.variables), term.label) for term in terms
        )
    every_offset = offsets if offset is None else (*offsets, offset)
    return Formula(response, terms, formula.intercept, offsets), every_offset


def frame_of(
    formula: Formula, specs: list[SmoothSpec], selection: Selection, offsets: tuple[Expr, ...], family: Family
) -> Frame:
    assert formula.response is not None
    exprs = [each for term in formula.terms for each in term.plain_variables]
    exprs += [each for spec in specs for each in _spec_variables(spec)]
    grouping = tuple(label for spec in specs for label in spec.as_factor)
    variables = tuple({each.label: Variable(each) for each in exprs}.values())
    response, classes = Variable(formula.response), isinstance(family, Classes)
    return Frame(selection, response, variables, offsets, family.binomial, grouping, classes=classes)


def refuse_mixed_times(request: Request, data: Data) -> None:
    """One expression, such as `end - start`, must not read times both with and without a zone."""
    formula = request.whole
    exprs = [formula.response, *formula.offsets, request.weights, request.frequencies, request.offset]
    exprs.append(released(request.subset)[0])
    for term in formula.terms:
        if term.smooth is None or term.is_bar:
            exprs += term.plain_variables
        else:
            exprs += [each for _, each in term.smooth.arguments]
    for expr in exprs:
        if isinstance(expr, Call) and len(names := column_names(expr)) > 1:
            refuse_mixed_zones(
                {f"`{each}`": data.table.kind(each) for each in names if each not in data.extra}
            )


def refuse_numbers_as_groups(
    formula: Formula,
    specs: list[SmoothSpec],
    offsets: tuple[Expr, ...],
    grouping: tuple[str, ...],
    kinds: dict[str, str],
) -> None:
    """A random effect turns whole numbers into a factor, which must not change what another term means."""
    if not grouping:
        return
    plain = [each for term in formula.terms for each in term.plain_variables]
    curves = [each for spec in specs if spec.is_numeric for each in spec.variables]
    for expr in (*plain, *curves, *offsets):
        if expr.label in grouping and isinstance(expr, Name) and kinds[expr.name] in ("number", *TIMES):
            raise BattenError(
                f"`{expr.name}` is used both as a number and as the groups of a random effect. "
                f'Write that effect as `(1 | factor({expr.label}))` or `s(factor({expr.label}), bs = "re")`.'
            )


def _spec_variables(spec: SmoothSpec) -> tuple[Expr, ...]:
    return spec.variables if spec.by is None else (*spec.variables, spec.by)


def survey_rows(
    source: Source[Rows], frame: Frame, specs: list[SmoothSpec], kinds: dict[str, str], family: Family
) -> Survey:
    """Check the rows, and summarise the factors and the smooths' variables."""
    smoothed = {each.label for spec in specs for each in _spec_variables(spec)}
    labels = [
        each.label
        for each in (frame.response, *frame.variables)
        if each.label in smoothed
        or (frame.classes and each is frame.response)
        or not isinstance(each.expr, Name)
        or kinds[each.expr.name] not in ("number", *TIMES)
    ]
    points = [each for spec in specs for each in spec.point_sets]
    counted = [
        label
        for spec in specs
        for each in spec.margins
        if (each.curve or each.kind).counted
        for label in each.variables
    ]
    found = survey(
        source.map(partial(_for_survey, family, frame.response.label, labels, smoothed, specs)),
        [*labels, *row_sum_labels(specs)],
        counted=counted + [frame.response.label] * frame.classes,
        points=points,
    )
    if not found.rows:
        raise NoRowsError
    for spec in specs:
        for margin in spec.margins:
            seen = found.columns[margin.variables[0]]
            if margin.kind.all_levels and isinstance(seen, Levels):
                found.columns[margin.variables[0]] = margin.kind.all_levels(spec.text, margin, seen)
    return found


def _for_survey(
    family: Family, response: str, labels: list[str], smoothed: set[str], specs: list[SmoothSpec], rows: Rows
) -> tuple[Columns, Array | None]:
    check(family, response, rows)
    for spec in specs:
        _refuse_unsmoothable(spec, rows.variables)
    columns = {ROW: rows.variables[ROW]}
    for label in labels:
        column = rows.variables[label]
        # Of a parametric variable it matters only whether it is a factor, so its numbers are not sorted.
        columns[label] = column if isinstance(column, Factor) or label in smoothed else np.zeros(0)
    return columns | surveyed_cells(specs, rows.variables), rows.frequencies


def _refuse_unsmoothable(spec: SmoothSpec, variables: Columns) -> None:
    for label in (each.label for each in _spec_variables(spec)):
        column = variables[label]
        if not isinstance(column, Factor):
            if column.ndim > 1 and column.shape[1] > 1 and label not in spec.matrices:
                raise BattenError(
                    f"{spec.text} needs one column for each variable, and `{label}` has {column.shape[1]}. "
                    "Give the variable itself."
                )
        elif any(label in each for each in spec.point_sets):
            raise BattenError(
                f"{spec.text} needs numbers, and `{label}` is text or a factor. For a curve at each level, "
                f'write `by = {label}`, or use bs = "fs".'
            )


def with_levels(
    frame: Frame,
    found: Survey,
    formula: Formula,
    specs: list[SmoothSpec],
    kinds: dict[str, str],
    family: Family,
) -> Frame:
    closed = {each.label for term in formula.terms for each in term.plain_variables}
    closed.update(e.label for spec in specs for e in _spec_variables(spec) if e.label not in spec.open_levels)
    # A graph vouches for its regions, though their codes be numbers with a few others, such as 2A.
    listed = {each.variables[0] for spec in specs for each in spec.margins if each.kind.all_levels}
    variables = []
    for variable in frame.variables:
        levels = found.columns.get(variable.label)
        if isinstance(levels, Levels):
            expr = variable.expr
            if variable.label in closed - listed and isinstance(expr, Name) and kinds[expr.name] == "text":
                refuse_stray_words(expr, levels)
            variable = Variable(expr, levels.levels, levels.ordered, variable.label not in closed)
        variables.append(variable)
    response, labels = frame.response, found.columns.get(frame.response.label)
    if isinstance(labels, Levels) and frame.classes:
        response = Variable(response.expr, labels.levels, labels.ordered)
    elif isinstance(labels, Levels) and not labels.logical:
        response = labelled_response(response.expr, labels, family)
    return replace(frame, response=response, variables=tuple(variables))
