"""The points at which a curve is shown, and their rows of the model matrix."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd

from batten.arrays import Array, Index
from batten.data import ROW, Factor
from batten.design.design import Span, group_width
from batten.design.random_terms import group_effects
from batten.design.values import column_of
from batten.design.variables import Variable, read
from batten.errors import BattenError, listing, unknown
from batten.fitting.fit import Fit
from batten.fitting.predict import NewRows, Replay, span_labels
from batten.formula import Call, Name, column_names
from batten.formula.calendar import is_cycle
from batten.formula.lags import DLAG, LAG, lags_in, steps_of
from batten.inference.effects import axes
from batten.inference.effects.axes import Axis
from batten.inference.effects.centring import mean_row
from batten.inference.effects.cycles import period_of, points_along
from batten.inference.effects.places import within_boundaries
from batten.inference.groups import grouping_factors, occurring
from batten.inference.intervals import OUTPUTS

POINTS = (100, 40)
"""The default number of points along a curve, and along each side of a surface."""
MOST_POINTS = 2_000_000


@dataclass(frozen=True)
class Grid:
    """Every combination of the values of `axes`, the first varying fastest, with the `fixed` columns.

    The first `along` axes run along one curve or surface, and the others tell the curves apart. The grid
    holds no coefficients, so `rows` serves any fit of the same formula, such as a bootstrap refit.
    """

    axes: tuple[Axis, ...]
    along: int
    fixed: tuple[Axis, ...] = ()
    without: frozenset[str] = frozenset()
    """The labels of the spans that count as zero."""
    term: str | None = None
    """The span that the grid shows on its own: centred, and with no offset."""
    partners: tuple[str, ...] = ()
    """Parametric terms that are added to `term`, as they share its columns."""
    kept: Index | None = None
    """The combinations to keep, if not all."""
    average: bool = False
    """Whether the columns that are not on the grid keep each training row's own values."""
    population: tuple[str, ...] = ()
    """The grouping columns whose random terms are in `without` because the user named no group."""

    def __post_init__(self) -> None:
        if self.size > MOST_POINTS:
            raise BattenError(
                f"The grid over {listing(each.name for each in self.axes)} has {self.size:,} points, and the "
                f"limit is {MOST_POINTS:,}. Lower `n`, or choose some values with `at`."
            )

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes)) if self.kept is None else len(self.kept)

    @property
    def curve_size(self) -> int:
        """The points on each curve, which are adjacent."""
        return math.prod(map(len, self.axes[: self.along])) if self.kept is None else self.size

    @cached_property
    def points(self) -> tuple[Axis, ...]:
        """The axes and then the fixed columns, each with a value for every point."""
        every = (*self.axes, *self.fixed)
        place = np.arange(self.size) if self.kept is None else self.kept
        points = []
        for axis in every:
            place, own = np.divmod(place, len(axis))
            points.append(axis.take(own))
        return tuple(points)

    @property
    def pattern(self) -> dict[str, Any]:
        """The value of each fixed column."""
        return {each.name: each.items()[0] for each in self.fixed}

    def ending_with(self, names: Sequence[str]) -> "Grid":
        """The same points, with these axes varying slowest."""
        return replace(self, axes=tuple(sorted(self.axes, key=lambda each: each.name in names)))

    def table(self, values: Mapping[str, Array] | None = None) -> pd.DataFrame:
        """A column for each axis, then `values`. `attrs["at"]` is the pattern."""
        shown = {
            each.name + "_" * (each.name in OUTPUTS): each.shown() for each in self.points[: len(self.axes)]
        }
        table = pd.DataFrame({**shown, **(values or {})})
        table.attrs["at"] = self.pattern
        return table

    def rows(self, fit: Fit, points: Sequence[Axis] | None = None) -> NewRows:
        """The engine's rows: `rows(fit).eta(fit.solution.coef)` is the curve on the link scale.

        `points` takes the place of the grid's own.
        """
        points = points or self.points
        columns = axes.as_columns(fit, (each for each in points if each.label is None))
        columns[ROW] = np.arange(len(points[0]))
        if self.term is None:
            return Replay(fit.design, fit.frame.offsets, self.without)(columns)
        design = fit.design
        without = design.all_but({self.term, *self.partners})
        direct = {each.label: each.values for each in points if each.label is not None}
        needed = design.needed(without)
        variables, absent = read(tuple(each for each in needed if each.label not in direct), columns)
        variables |= {each.label: each.conform(direct[each.label]) for each in needed if each.label in direct}
        if (span := design.spans[self.term]).part and fit.frame.has_matrix(span.variables):
            # The smooth itself is shown, and so one cell takes the place of each row of a matrix.
            variables = {
                k: v if isinstance(v, Factor) or v.ndim == 1 else v[:, 0] for k, v in variables.items()
            }
        variables[ROW] = columns[ROW]
        offset = np.full(len(points[0]), -self.centre(fit) @ fit.solution.coef)
        return NewRows(design.matrix(variables, without), offset, absent)

    def centre(self, fit: Fit) -> Array:
        """The row to subtract from a parametric term's, so that it averages zero. A smooth needs none."""
        if fit.design.spans[str(self.term)].part is not None:
            return np.zeros(fit.design.size)
        return mean_row(fit, self.columns(fit))

    def columns(self, fit: Fit) -> Index:
        """The engine's columns of `term` and its partners."""
        return np.concatenate([fit.design.spans[label].columns for label in (str(self.term), *self.partners)])


def effect_grid(
    fit: Fit,
    variable: str | Sequence[str],
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    n: int | None = None,
    exclude: str | Iterable[str] | None = None,
    log: bool = False,
    average: bool = False,
) -> Grid:
    """The grid of `effect`. With `log`, the first variable's points are evenly spaced in its logarithm."""
    along, grouping = named(fit, variable), named(fit, by)
    if not 1 <= len(along) <= 2:
        raise BattenError("An effect runs along one or two variables. Name any others in `by`.")
    if len({*along, *grouping}) < len(along) + len(grouping):
        raise BattenError(f"A variable is named twice among {listing(along + grouping)}. Name each once.")
    if at is not None and not isinstance(at, Mapping):
        raise BattenError(f'`at` must map variables to values, as in {{"{along[0]}": ...}}.')
    chosen = {
        (name := axes.predictor(fit, key)): axes.given(fit, name, value) for key, value in (at or {}).items()
    }
    count = _count(n, sum(not axes.is_discrete(fit, name) for name in along))
    grouping += [name for name, each in chosen.items() if len(each) > 1 and name not in along + grouping]
    unnamed = {} if average else unnamed_groups(fit, {*along, *grouping, *chosen})
    without = span_labels(fit.design, exclude).union(unnamed)
    count = max(count, points_along(fit, along[0], without)) if n is None and len(along) == 1 else count
    others = [name for name in Replay(fit.design, fit.frame.offsets, without).names if name not in along]
    varying = [chosen.get(name) or axes.across(fit, name, count, log and name == along[0]) for name in along]
    varying += [chosen.get(name) or axes.groups(fit, name) for name in grouping]
    others = [name for name in others if name not in grouping and (name in chosen or not average)]
    typical = within_boundaries(fit, {name: axes.typical(fit, name) for name in others if name not in chosen})
    fixed = [chosen.get(name) or typical[name] for name in others]
    population = tuple(dict.fromkeys(name for names in unnamed.values() for name in names))
    return Grid(tuple(varying), len(along), tuple(fixed), without, average=average, population=population)


def unnamed_groups(fit: Fit, known: set[str]) -> dict[str, list[str]]:
    """The random spans whose group the `known` columns do not settle, each with the columns that it lacks."""
    found = {}
    for label, span in fit.design.spans.items():
        factors = grouping_factors(fit.design, span)
        # A factor that has fixed effects too, as the diet does in s(diet, chick), is held in any case.
        random = [each for each in factors if each.open] or factors
        if lacking := [name for each in random for name in column_names(each.expr) if name not in known]:
            found[label] = lacking
    return found


def named(fit: Fit, names: Any) -> list[str]:
    """The columns that the user names: none, one or a list."""
    several = names if pd.api.types.is_list_like(names) else [] if names is None else [names]
    return [axes.predictor(fit, each) for each in several]


def _count(n: int | None, dimensions: int) -> int:
    if n is None:
        return POINTS[dimensions > 1]
    if isinstance(n, bool) or not isinstance(n, Integral) or not 2 <= n <= MOST_POINTS:
        raise BattenError(
            f"`n` must be a whole number of at least 2, up to a limit of {MOST_POINTS:,}, and is {n!r}."
        )
    return int(n)


def term_spans(fit: Fit, term: str) -> list[Span]:
    """The term with this label, or the one that reads this column. A factor `by` gives a span per level.

    If random slopes or curves read the column too, it names the population's term.
    """
    spans = [span for span in fit.design.spans.values() if span.term is not None]
    try:
        labels = span_labels(fit.design, str(term))
        found = [span for span in spans if span.label in labels]
    except BattenError:
        found = [span for span in spans if term in _columns(fit, span)]
        found = [span for span in found if not grouping_factors(fit.design, span)] or found
    if len({id(span.term) for span in found}) != 1:
        raise unknown("term", term, [span.label for span in spans])
    return found


def _variables(fit: Fit, span: Span) -> list[Variable]:
    by_label = {each.label: each for each in fit.design.variables}
    return [by_label[label] for label in span.variables]


def _columns(fit: Fit, span: Span) -> set[str]:
    return {name for each in _variables(fit, span) for name in column_names(each.expr)}


def is_random(span: Span) -> bool:
    return span.part is not None and span.part.is_random_effect


def term_grid(fit: Fit, span: Span, n: int | None = None, joint: bool = False) -> Grid:
    """The grid of `partial_effect`: up to two numbers run along it, and any other variables make slices.

    A numeric `by`, like the variable of a random slope, is held at 1, so that the curve is its coefficient.
    With `joint`, the parametric terms that share columns with this one are added, at typical values.
    """
    part, variables = span.part, _variables(fit, span)
    if (effects := group_effects(span.term)) is not None and len(effects.matrix) > 1:
        raise BattenError(
            f"{span.label} has several effects for each group. Use `random_effects` for a table of them, or "
            "`effect` with the group in `by` for each group's curve."
        )
    by = None if part is None or part.by in part.variables else part.by
    found: dict[str, Axis] = {}
    fixed, level = [], []
    kept, seen = occurring(span), _groups_at_level(fit, span)
    for variable in variables:
        if not variable.levels and (variable.label == by or is_random(span)):
            fixed.append(Axis(_name(variable), np.ones(1), label=variable.label))
        elif part is not None and part.level is not None and variable.label == by:
            level.append(_levels(variable).take(np.array([(variable.levels or ()).index(part.level)])))
        elif variable.levels and seen is not None and kept is None:
            found[_name(variable)] = _levels(variable).take(seen)
        else:
            found |= {each.name: each for each in _term_axes(fit, variable, is_random(span))}
    numeric = [each for each in found.values() if not each.discrete]
    discrete = [each for each in found.values() if each.discrete]
    count = _count(n, len(numeric))
    varying = [replace(axes.across(fit, each.name, count), label=each.label) for each in numeric[:2]]
    if varying and (period := period_of(fit, span)) is not None:
        varying[0] = replace(
            varying[0], values=varying[0].numbers[0] + np.linspace(0, period, count), period=period
        )
    varying += [replace(axes.groups(fit, each.name), label=each.label) for each in numeric[2:]]
    along = min(len(numeric), 2) or len(discrete)
    if part is not None and part.basis == DLAG:
        if not numeric:
            raise BattenError(f"`{span.label}` has no surface, as another term makes its column a factor.")
        steps = np.sort(steps_of(cast(Call, variables[1].expr)))
        varying, along = [*varying, Axis(LAG + "_" * (LAG in found), steps, label=variables[1].label)], 2
    partners = _partners(fit, span) if joint and part is None and not any(e.label for e in numeric) else []
    shown = {each.label for each in found.values()}
    others = [each for other in partners for each in _variables(fit, other) if each.label not in shown]
    names = dict.fromkeys(name for each in others for name in column_names(each.expr) if name not in found)
    return Grid(
        (*varying, *discrete, *level),
        along,
        (*fixed, *(axes.typical(fit, name) for name in names)),
        term=span.label,
        partners=tuple(each.label for each in partners),
        kept=kept if kept is None or seen is None else kept[seen],
    )


def term_grids(fit: Fit, term: str, n: int | None, at: Any, joint: bool = False) -> list[Grid]:
    """The grid of each of the term's spans, with the values of `at`: by variable, or else of the first."""
    grids = [term_grid(fit, span, n, joint) for span in term_spans(fit, term)]
    if at is None:
        return grids
    at = at if isinstance(at, Mapping) else {grids[0].axes[0].name: at}
    for name, values in at.items():
        grids = [each for grid in grids if (each := _set_at(fit, grid, str(name), values)) is not None]
        if not grids:
            raise BattenError(f"`{term}` has no curve at that level of `{name}`.")
    return grids


def _set_at(fit: Fit, grid: Grid, name: str, values: Any) -> Grid | None:
    """The grid with these values of one variable, or None if its span is another level's."""
    known = {each.name: each for each in (*grid.axes, *grid.fixed)}
    if (axis := known.get(name, known.get(name.strip("`")))) is None:
        raise unknown(f"variable of `{grid.term}` called", name, known)
    part = fit.design.spans[str(grid.term)].part
    chosen = axes.in_place_of(fit, axis, values)
    if part is not None and part.level is not None and axis.label == part.by:
        return grid if np.isin(axis.numbers, chosen.numbers).all() else None
    others = tuple(each for each in grid.fixed if each is not axis)
    if len(others) == len(grid.fixed):
        return replace(grid, axes=tuple(chosen if each is axis else each for each in grid.axes), kept=None)
    if len(chosen) == 1:
        return replace(grid, fixed=(*others, chosen))
    if grid.kept is not None:
        raise BattenError(f"`{axis.name}` takes one value in `{grid.term}`.")
    return replace(grid, axes=(*grid.axes, chosen), fixed=others)


def _groups_at_level(fit: Fit, span: Span) -> Index | None:
    """For a random term's part at one level of its `by`, the groups that have rows at that level.

    No row touches the other groups' coefficients, so the penalty holds them at exactly zero.
    """
    if span.term is None or span.part is None or span.part.level is None or not span.part.is_random:
        return None
    seen = np.flatnonzero(fit.solution.coef[span.columns].reshape(-1, group_width(span.term)).any(axis=1))
    return seen if len(seen) else None


def _partners(fit: Fit, span: Span) -> list[Span]:
    """The other parametric terms that share a column with this one, and the terms marginal to those."""
    spans = [each for each in fit.design.spans.values() if each.part is None and each.variables]
    read = {each.label: _columns(fit, each) for each in spans}
    sharing = [names for names in read.values() if names & read[span.label]]
    return [each for each in spans if each is not span and any(read[each.label] <= own for own in sharing)]


def _term_axes(fit: Fit, variable: Variable, random: bool) -> list[Axis]:
    """The columns behind the variable if they can be shown, or else the variable itself."""
    names = column_names(variable.expr)
    lagged = bool(lags_in([variable.expr]))
    if variable.levels and (
        random or lagged or len(names) != 1 or not _shows_levels(fit, variable, names[0])
    ):
        return [_levels(variable)]
    if (len(names) > 1 or is_cycle(variable.expr) or lagged) and variable.label in fit.profile:
        return [replace(axes.across(fit, variable.label, 2), label=variable.label)]
    return [axes.across(fit, name, 2) for name in names]


def _shows_levels(fit: Fit, variable: Variable, name: str) -> bool:
    """Whether the column's values reach all the factor's levels, which they do not if one is for its gaps."""
    if not axes.is_discrete(fit, name):
        return False
    values = axes.across(fit, name, 2).values
    columns: dict[str, Any] = {name: values, ROW: np.arange(len(values))}
    found = variable.conform(column_of(variable.expr, columns), strict=False)
    return isinstance(found, Factor) and len(np.unique(found.codes)) >= len(found.levels)


def _name(variable: Variable) -> str:
    return variable.expr.name if isinstance(variable.expr, Name) else variable.label


def _levels(variable: Variable) -> Axis:
    levels = variable.levels or ()
    factor = Factor(np.arange(len(levels), dtype=np.int32), levels, variable.ordered)
    return Axis(_name(variable), factor, discrete=True, label=variable.label)
