"""Learn from the data what the formula leaves open: frozen calls, levels, knots and centring."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from batten.arrays import Array
from batten.data import Columns, Source, in_memory
from batten.design.design import Design
from batten.design.frame import Frame, Rows
from batten.design.layout import lay_out, refuse_hopeless
from batten.design.parametric import parametric_terms
from batten.design.rounded_ends import moved_inside
from batten.design.selection import NoRowsError, Selection
from batten.errors import BattenError, OneLevelError, warn
from batten.families import Classes, Distribution
from batten.formula import Call, Expr, Formula, column_names
from batten.formula.lags import Lag, lags_in
from batten.formula.survival import only_strata
from batten.learning.designs import Designs
from batten.learning.events import refuse_no_events, with_coded_event
from batten.learning.framing import (
    frame_of,
    frozen_formula,
    refuse_mixed_times,
    refuse_numbers_as_groups,
    survey_rows,
    with_levels,
)
from batten.learning.history import Lookup, clock_names
from batten.learning.matrices import with_surfaces, with_widths
from batten.learning.omissions import no_rows, one_level_left
from batten.learning.predictors import Learn, check_classes, joint_design
from batten.learning.request import Data, Request
from batten.learning.sample import sample_of, sample_size
from batten.learning.tails import ranges_of
from batten.learning.terms import build_smooths, knots_by_label, with_main_effects
from batten.smooths import Smooth, SmoothSpec, parse_smooth
from batten.surveys import Survey

if TYPE_CHECKING:
    from batten.learning.timeline import Timing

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
    timing: "Timing | None" = None
    """The rows in order of time, if their residuals are correlated."""
    drawn: Columns | None = None
    """For data that is read in pieces, the columns from which the `sample` was made."""


def used_columns(request: Request) -> tuple[str, ...]:
    """The columns that the formula, weights, frequencies, offset, correlation and lags read."""
    names = [
        name for expr in _expressions(request) if expr is not None for name in column_names(expr) if name
    ]
    return tuple(dict.fromkeys([*names, *clock_names(used_lags(request))]))


def used_lags(request: Request) -> tuple[Lag, ...]:
    return lags_in([*_expressions(request), request.subset])


def _expressions(request: Request) -> list[Expr | None]:
    formula = request.whole
    exprs = [formula.response, *(each for term in formula.terms for each in term.variables), *formula.offsets]
    exprs += [request.weights, request.frequencies, request.offset]
    exprs += request.correlation.order if request.correlation else ()
    return exprs


def raw_source(data: Data, selection: Selection) -> Source[Columns]:
    """Chunks of the columns that the selection reads."""
    if not selection.lags:
        return data.table.source(table_columns(data, selection), data.extra)
    lookup = Lookup.of(data.table, selection.lags, table_columns(data, selection))
    return data.table.source(lookup.names, data.extra).map(lookup)


def train(
    request: Request,
    data: Data,
    specs: list[SmoothSpec] | None = None,
    build: Builder | None = None,
    designs: Designs | None = None,
) -> Training:
    """Make the passes that come before the fit: one per nesting of learned calls, a survey, and centring.

    `specs` takes the place of the formula's smooths, for a caller that chooses their bases itself.
    `build` makes the smooths, for a caller with smoothers of its own. The design then has no group block.
    `designs` holds those that were learnt for other responses.
    """
    by_row = request.subset, request.weights, request.frequencies
    selection = Selection(used_columns(request), *by_row, lags=used_lags(request))
    try:
        return _train(request, data, selection, specs, build, designs)
    except NoRowsError:
        raise no_rows(selection, raw_source(data, selection)) from None
    except OneLevelError as error:
        raise one_level_left(error, selection, raw_source(data, selection)) from None


def _train(
    request: Request,
    data: Data,
    selection: Selection,
    specs: list[SmoothSpec] | None,
    build: Builder | None,
    designs: Designs | None,
) -> Training:
    raw = raw_source(data, selection)
    refuse_mixed_times(request, data)
    selection = selection.frozen(raw)
    formula, offsets = frozen_formula(request, selection, raw)
    formula = with_coded_event(formula, selection, raw)
    if specs is None:
        parse = parse_smooth if build is None else build.parse
        specs = [parse(term.smooth) for term in formula.terms if term.smooth is not None]
    formula, specs = with_widths(formula, specs, data.table, table_columns(data, selection))
    if build is not None and (summed := [each.text for each in specs if each.matrices]):
        raise BattenError(f"{summed[0]} is a smooth of a matrix, which `backfit` does not fit. Use `gam`.")
    specs = [with_surfaces(each, partial(sample_columns, data, selection)) for each in specs]
    frame = frame_of(formula, specs, selection, offsets, request.family)
    if request.correlation is not None:
        frame = replace(frame, order=tuple(selection.learn(list(request.correlation.order), raw)))
    if request.family.open_support and request.family.mean_range == (0.0, 1.0):
        frame = moved_inside(frame, raw)
    kinds = {name: str(data.table.kind(name)) for name in selection.names if name not in data.extra}
    refuse_numbers_as_groups(formula, specs, offsets, frame.grouping, kinds)

    few = data.table.rows is not None and data.table.rows <= FEW_ROWS
    source = raw.map(frame.evaluate)
    if few:
        sample = frame.evaluate(sample_columns(data, selection, FEW_ROWS))
        source = in_memory([sample])
    found = survey_rows(source, frame, specs, kinds, request.family)
    frame = with_levels(frame, found, formula, specs, kinds, request.family)
    if few:
        sample = frame.conform(sample)
        source = in_memory([sample])
    else:
        source = source.map(frame.conform)
        drawn = sample_columns(data, selection, sample_size(found.rows))
        sample = sample_of(drawn, frame, source, found.rows)
    if request.family.censored:
        refuse_no_events(frame.response.label, sample, source)
    if isinstance(request.family, Classes):
        response = frame.response
        check_classes(response.expr, found, sample.variables[response.label], kinds, request.family)
    if warning := request.family.response_warning(np.asarray(sample.y), sample.prior()):
        warn(warning)

    variables = {each.label: each for each in frame.variables}
    request = replace(request, knots=knots_by_label(request.knots, specs)) if request.knots else request

    def learn(formula: Formula, specs: list[SmoothSpec], eliminate: bool) -> tuple[Formula, Design]:
        if relative := request.family.has_baseline:
            # As in R, factors take contrasts whether or not the formula has an intercept.
            formula = replace(formula, intercept=True)
        formula = with_main_effects(formula, specs, variables, source)
        terms: list[Any] = parametric_terms(
            [t for t in formula.terms if t.smooth is None], formula.intercept, variables
        )
        if relative:
            strata = {term.label for term in formula.terms if only_strata(term)}
            terms = [term for term in terms if term.label not in strata]
        if specs and build is None:
            refuse_hopeless(terms, specs)
        terms += (
            build_smooths(request, specs, found, source) if build is None else build.smooths(found, source)
        )
        eliminate = eliminate and not relative
        design = lay_out(frame.variables, formula.intercept, terms, sample.variables, found.rows, eliminate)
        return formula, replace(design, relative=True) if relative else design

    design: Design
    shared: Learn = learn
    if designs is not None and (few or found.rows == data.table.rows):
        shared = designs.remembering(learn, sample if few else None)
    if isinstance(request.family, Distribution):
        design = joint_design(request, formula, specs, frame, shared)
        formula = design.predictors[0].formula
    else:
        formula, design = shared(formula, specs, request.method != "LOOCV" and build is None)
    timing = None
    if frame.order:
        from batten.learning.timeline import Timing

        whole = source
        if data.table.rows is not None and not few:
            # In one chunk, rows that are in order need no copy.
            whole = in_memory([frame(sample_columns(data, selection, data.table.rows))])
        timing = Timing.of(whole, frame, kinds)
        if timing.crosses_groups(design):
            if any(index in design.parametric for index in design.grouped):
                design = lay_out(
                    frame.variables, formula.intercept, [*design.terms], sample.variables, found.rows, False
                )
            else:
                design = replace(
                    design, local=design.local + design.grouped, grouped=(), sparse=len(design.grouped)
                )
    return Training(
        formula, frame, design, source, sample, found.rows, found.total, kinds, ranges_of(found), timing,
        None if data.table.in_memory else drawn,
    )  # fmt: skip


def table_columns(data: Data, selection: Selection) -> list[str]:
    """The columns of the table that the selection reads."""
    names = (
        selection.names if selection.subset is None else (*selection.names, *column_names(selection.subset))
    )
    return [name for name in dict.fromkeys(names) if name not in data.extra]


def sample_columns(data: Data, selection: Selection, count: int) -> Columns:
    """About `count` rows from all over the data, before any are left out."""
    if not selection.lags:
        return data.table.sample(table_columns(data, selection), count, data.extra)[0]
    lookup = Lookup.of(data.table, selection.lags, table_columns(data, selection))
    return lookup(data.table.sample(lookup.names, count, data.extra)[0])
