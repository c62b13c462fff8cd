"""Learn from the data what the formula leaves open: frozen calls, levels, knots and centring."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data import ROW, Columns, Factor, Levels, Source, Survey, in_memory, survey
from batten.design.design import Design
from batten.design.frame import Frame, Rows, check, labelled_response
from batten.design.layout import lay_out, refuse_hopeless
from batten.design.parametric import parametric_terms
from batten.design.selection import NoRowsError, Selection, learn
from batten.design.variables import Variable, refuse_stray_words
from batten.errors import BattenError, unknown, warn
from batten.families import Family
from batten.fitting.omissions import no_rows
from batten.fitting.request import Data, Request
from batten.fitting.sample import sample_of, sample_size
from batten.fitting.tails import ranges_of
from batten.formula import Call, Expr, Formula, Name, Term, column_names, with_terms
from batten.smooths import Smooth, SmoothSpec, draft_smooths, parse_smooth

FEW_ROWS = 40_000
"""Up to this many rows are held, and no sample is drawn."""


class Builder(NamedTuple):
    """How a caller with smoothers of its own reads their calls, and makes them once the data is surveyed."""

    parse: Callable[[Call], SmoothSpec]
    smooths: Callable[[Survey, Source[Rows]], list[Smooth]]


@dataclass(frozen=True)
class Training:
    """A design with the rows that it was learnt from."""

    formula: Formula
    """With its learned calls frozen, and with any main effect that a smooth's `by` brought in."""
    frame: Frame
    design: Design
    source: Source[Rows]
    sample: Rows
    """All the rows if they are few."""
    rows: int
    total: float
    """The rows, counting frequencies."""
    kinds: dict[str, str]
    """What each column of the data that is used held."""
    ranges: dict[str, Array] = field(default_factory=dict)
    """The ends of each smoothed variable, by its label."""


def used_columns(request: Request) -> tuple[str, ...]:
    """The columns that must be complete in a training row."""
    formula = request.formula
    exprs = [formula.response, *(each for term in formula.terms for each in term.variables), *formula.offsets]
    exprs += [request.weights, request.frequencies, request.offset]
    return tuple({name: None for expr in exprs if expr is not None for name in column_names(expr)})


def raw_source(data: Data, selection: Selection) -> Source[Columns]:
    """Chunks of the columns that the selection reads."""
    return data.table.source(_table_columns(data, selection), data.extra)


def train(
    request: Request, data: Data, specs: list[SmoothSpec] | None = None, build: Builder | None = None
) -> Training:
    """Make the passes that come before the fit: one per nesting of learned calls, a survey, and centring.

    `specs` takes the place of the formula's smooths, for a caller that chooses their bases itself.
    `build` makes the smooths, for a caller with smoothers of its own. The design then has no group block.
    """
    selection = Selection(used_columns(request), request.subset, request.weights, request.frequencies)
    try:
        return _train(request, data, selection, specs, build)
    except NoRowsError:
        raise no_rows(selection, raw_source(data, selection)) from None


def _train(
    request: Request,
    data: Data,
    selection: Selection,
    specs: list[SmoothSpec] | None,
    build: Builder | None,
) -> Training:
    raw = raw_source(data, selection)
    selection = selection.frozen(raw)
    formula, offsets = _frozen(request, raw.map(selection))
    if specs is None:
        parse = parse_smooth if build is None else build.parse
        specs = [parse(term.smooth) for term in formula.terms if term.smooth is not None]
    frame = _frame(formula, specs, selection, offsets, request.family)
    kinds = {name: str(data.table.kind(name)) for name in selection.names if name not in data.extra}
    _refuse_numbers_as_groups(formula, specs, offsets, frame.grouping, kinds)

    few = data.table.rows is not None and data.table.rows <= FEW_ROWS
    source = raw.map(frame.evaluate)
    if few:
        sample = frame.evaluate(sample_columns(data, selection, FEW_ROWS))
        source = in_memory([sample])
    found = _survey(source, frame, specs, kinds, request.family)
    frame = _with_levels(frame, found, formula, specs, kinds, request.family)
    if few:
        sample = frame.conform(sample)
        source = in_memory([sample])
    else:
        source = source.map(frame.conform)
        sample = sample_of(
            sample_columns(data, selection, sample_size(found.rows)), frame, source, found.rows
        )
    doubt = request.family.doubt(
        np.asarray(sample.y), np.ones(len(sample.y)) if sample.weights is None else sample.weights
    )
    if doubt:
        warn(doubt)

    variables = {each.label: each for each in frame.variables}
    formula = _with_main_effects(formula, specs, variables)
    terms: list[Any] = parametric_terms(
        [t for t in formula.terms if t.smooth is None], formula.intercept, variables
    )
    if specs and build is None:
        refuse_hopeless(terms, specs)
    terms += _smooths(request, specs, found, source) if build is None else build.smooths(found, source)
    eliminate = request.method != "LOOCV" and build is None
    design = lay_out(frame.variables, formula.intercept, terms, sample.variables, found.rows, eliminate)
    return Training(formula, frame, design, source, sample, found.rows, found.total, kinds, ranges_of(found))


def _table_columns(data: Data, selection: Selection) -> list[str]:
    names = (
        selection.names if selection.subset is None else (*selection.names, *column_names(selection.subset))
    )
    return [name for name in dict.fromkeys(names) if name not in data.extra]


def sample_columns(data: Data, selection: Selection, count: int) -> Columns:
    """About `count` rows from all over the data, before any are left out."""
    return data.table.sample(_table_columns(data, selection), count, data.extra)[0]


def _frozen(request: Request, source: Source) -> tuple[Formula, tuple[Expr, ...]]:
    """The formula with its learned calls frozen, and all the offsets."""
    formula = request.formula
    calls = {
        each.label: each for term in formula.terms for each in term.variables if not isinstance(each, Name)
    }
    response, offset, *rest = learn(
        [formula.response, request.offset, *formula.offsets, *calls.values()], source
    )
    offsets, frozen = (
        tuple(rest[: len(formula.offsets)]),
        dict(zip(calls, rest[len(formula.offsets) :], strict=True)),
    )
    terms = formula.terms
    if calls:
        terms = tuple(
            Term(tuple(frozen.get(e.label, e) for e in term.variables), term.label) for term in terms
        )
    return Formula(response, terms, formula.intercept, offsets), offsets if offset is None else (
        *offsets,
        offset,
    )


def _frame(
    formula: Formula, specs: list[SmoothSpec], selection: Selection, offsets: tuple[Expr, ...], family: Family
) -> Frame:
    assert formula.response is not None
    exprs = [each for term in formula.terms if term.smooth is None for each in term.variables]
    exprs += [each for spec in specs for each in _spec_variables(spec)]
    grouping = tuple(label for spec in specs for label in spec.as_factor)
    variables = tuple({each.label: Variable(each) for each in exprs}.values())
    return Frame(selection, Variable(formula.response), variables, offsets, family.binomial, grouping)


def _refuse_numbers_as_groups(
    formula: Formula,
    specs: list[SmoothSpec],
    offsets: tuple[Expr, ...],
    grouping: tuple[str, ...],
    kinds: dict[str, str],
) -> None:
    """A random effect turns whole numbers into a factor, which must not change what another term means."""
    if not grouping:
        return
    plain = [each for term in formula.terms if term.smooth is None for each in term.variables]
    curves = [each for spec in specs if not {"re", "fs", "sz"} & set(spec.bases) for each in spec.variables]
    for expr in (*plain, *curves, *offsets):
        if expr.label in grouping and isinstance(expr, Name) and kinds[expr.name] in ("number", "date"):
            raise BattenError(
                f"`{expr.name}` is used both as a number and as the groups of a random effect. "
                f'Write that effect as `s(factor({expr.label}), bs = "re")`.'
            )


def _spec_variables(spec: SmoothSpec) -> tuple[Expr, ...]:
    return spec.variables if spec.by is None else (*spec.variables, spec.by)


def _survey(
    source: Source[Rows], frame: Frame, specs: list[SmoothSpec], kinds: dict[str, str], family: Family
) -> Survey:
    """Check the rows, and summarise the factors and the smooths' variables."""
    smoothed = {each.label for spec in specs for each in _spec_variables(spec)}
    labels = [
        each.label
        for each in (frame.response, *frame.variables)
        if each.label in smoothed
        or not isinstance(each.expr, Name)
        or kinds[each.expr.name] not in ("number", "date")
    ]
    points = [each for spec in specs for each in spec.point_sets]
    found = survey(
        source.map(partial(_for_survey, family, frame.response.label, labels, smoothed, specs)),
        labels,
        points=points,
    )
    if not found.rows:
        raise NoRowsError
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
    return columns, rows.frequencies


def _refuse_unsmoothable(spec: SmoothSpec, variables: Columns) -> None:
    for label in (each.label for each in _spec_variables(spec)):
        column = variables[label]
        if not isinstance(column, Factor):
            if column.ndim > 1 and column.shape[1] > 1:
                raise BattenError(
                    f"{spec.text} needs one column for each variable, and `{label}` has {column.shape[1]}. "
                    "Give the variable itself."
                )
        elif any(label in each for each in spec.point_sets):
            raise BattenError(
                f"{spec.text} needs numbers, and `{label}` is text or a factor. For a curve at each level, "
                f'write `by = {label}`, or use bs = "fs".'
            )


def _with_levels(
    frame: Frame,
    found: Survey,
    formula: Formula,
    specs: list[SmoothSpec],
    kinds: dict[str, str],
    family: Family,
) -> Frame:
    closed = {each.label for term in formula.terms if term.smooth is None for each in term.variables}
    closed.update(e.label for spec in specs for e in _spec_variables(spec) if e.label not in spec.open_levels)
    variables = []
    for variable in frame.variables:
        levels = found.columns.get(variable.label)
        if isinstance(levels, Levels):
            expr = variable.expr
            if variable.label in closed and isinstance(expr, Name) and kinds[expr.name] == "text":
                refuse_stray_words(expr, levels)
            variable = Variable(expr, levels.levels, levels.ordered, variable.label not in closed)
        variables.append(variable)
    response, labels = frame.response, found.columns.get(frame.response.label)
    if isinstance(labels, Levels) and not labels.logical:
        response = labelled_response(response.expr, labels, family)
    return replace(frame, response=response, variables=tuple(variables))


def _with_main_effects(formula: Formula, specs: list[SmoothSpec], variables: dict[str, Variable]) -> Formula:
    """Each level's curve is centred, so a factor `by` needs a term for the levels' means."""
    for spec in specs:
        by = spec.by
        if by is None or len(variables[by.label].levels or ()) < 2 or "re" in spec.bases:
            continue
        parametric = any(
            by.label in term.key and all(variables[label].levels for label in term.key)
            for term in formula.terms
            if term.smooth is None
        )
        if not parametric and not any(by.label in other.as_factor for other in specs):
            formula = with_terms(formula, [*formula.terms, Term((by,))])
    return formula


def _smooths(request: Request, specs: list[SmoothSpec], found: Survey, source: Source[Rows]) -> list[Smooth]:
    knots = {}
    if request.knots:
        labels = {getattr(e, "name", e.label): e.label for spec in specs for e in spec.variables}
        labels |= {label: label for label in labels.values()}
        for name, values in request.knots.items():
            if name not in labels:
                raise unknown("smoothed variable for the knots", name, labels)
            knots[labels[name]] = values
    if not specs:
        return []
    drafts = draft_smooths(specs, found, knots)
    sums = source.sum(partial(_centring_sums, drafts))
    smooths = [draft.finish(own, request.select) for draft, own in zip(drafts, sums, strict=True)]
    seen: set[str] = set()
    for part in (part for smooth in smooths for part in smooth.parts):
        if part.label in seen:
            raise BattenError(f"The formula has two smooths called `{part.label}`. Keep one of them.")
        seen.add(part.label)
    return smooths


def _centring_sums(drafts: list, rows: Rows) -> list:
    return [draft.sums(rows.variables, rows.frequencies) for draft in drafts]
