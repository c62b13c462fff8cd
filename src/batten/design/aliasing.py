"""Decide on all the rows which columns are aliased, holding the design so that cross-products can tell.

Cross-products keep half the digits, and the first whitening was learnt from a sample. That is enough when
every column stands well apart from those before it. If one does not, the design is learnt again from every
row, and only then is a column called aliased.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.data import Source
from batten.design.design import Design
from batten.design.frame import Rows
from batten.design.layout import held_dense
from batten.design.parametric import Parametric
from batten.design.shifts import Shift
from batten.design.whitening import Triangle, whiten
from batten.engine.factor import dependent, factorise
from batten.engine.gram import Gram
from batten.engine.penalty import Penalty
from batten.engine.start import ALIASED, WEAK
from batten.smooths.local import Indicator

LEAST_PART = 3e-4
"""Dropping a column with a smaller part in a dependence would leave the others as good as dependent."""
ROUNDING = 1e-12
"""Values that differ by less than this share of their size are one value."""
REMOTE = 100
"""Values that lie this many standard deviations from zero cost cross-products four digits."""
DENSE_WIDTHS = {300: 200, 30_000: np.inf}
"""Past each remoteness of a number that cannot be shifted, terms of up to this many columns are whitened."""


@dataclass(frozen=True)
class CrossProducts:
    """X'WX of a design, with the prior weights, over all the rows."""

    gram: Gram
    unpenalised: Mask
    order: Index
    """The columns outside the group block, those to be kept first. The group block's come before them."""

    def aliased(self, tolerance: float) -> Mask:
        return dependent(self.gram, self.unpenalised, self.order, tolerance)

    def null_vectors(self, aliased: Mask) -> Array:
        """For each aliased column, the coefficients with 1 there and 0 at the others that give X·coef = 0."""
        units = np.zeros((len(aliased), aliased.sum()))
        units[aliased] = np.eye(aliased.sum())
        kept = factorise(self.gram, Penalty.ridge(np.zeros(len(aliased))), aliased | ~self.unpenalised)
        return units - kept.solve(self.gram.dot(units))


def watched(design: Design) -> Mask:
    """The columns that `settled` may be able to hold better: the parametric ones but for the intercept."""
    columns = np.zeros(design.size, bool)
    for term, places in zip(design.terms, design.places, strict=True):
        columns[places] = isinstance(term, Parametric)
    return columns


def settled(
    design: Design, source: Source[Rows], examine: Callable[[Design], CrossProducts]
) -> tuple[Design, Mask]:
    """The design as it is to be fitted, and the columns that R would call aliased."""
    examined = examine(design)
    if not (examined.aliased(WEAK)[watched(design)].any() and (design.dense or _numbers(design))):
        return design, _aliased(design, examined)
    plain, extents = design, _extents(design, source)
    shifts = _shifts(design, extents)
    while True:
        design = _held(plain, shifts, extents)
        origin, triangle = _triangle(design, source)
        design = replace(
            design, whitening=whiten(triangle, origin, design.intercept, np.zeros(len(origin), bool))
        )
        aliased = _aliased(design, examine(design))
        unsound = [each for each in design.shifts if not _is_sound(each, design, aliased)]
        if not unsound:
            break
        shifts = [each for each in shifts if each not in unsound]
    mixed = aliased[: len(origin)]
    if np.triu(design.whitening.mixing, 1)[mixed].any():
        # Later columns were whitened against an aliased one, which would so get a coefficient after all.
        design = replace(design, whitening=whiten(triangle, origin, design.intercept, mixed))
    return design, aliased


def _aliased(design: Design, examined: CrossProducts) -> Mask:
    """Of columns that depend on each other R drops the last, even if it is a level of an eliminated factor.

    Those columns are the pivots when the null vectors are put in echelon form, from the end backwards.
    """
    aliased = examined.aliased(ALIASED)
    factor = design.grouped[0] if design.grouped else 0
    early = np.zeros(design.size, bool)
    if factor and isinstance(design.terms[factor], Parametric):
        early[np.concatenate(design.places[:factor])] = True
    if not (early & aliased).any():
        return aliased
    null = examined.null_vectors(aliased)[design.order][:, early[aliased]]
    aliased = aliased & ~early
    while null.shape[1]:
        null /= np.abs(null).max(axis=0)
        last = np.flatnonzero(np.abs(null).max(axis=1) > LEAST_PART)[-1]
        pivot = np.abs(null[last]).argmax()
        null = np.delete(null - np.outer(null[:, pivot], null[last] / null[last, pivot]), pivot, axis=1)
        aliased[design.order[last]] = True
    return aliased


@dataclass(frozen=True)
class _Extent:
    """The least and greatest value of a number in each of some cells."""

    low: Array
    high: Array

    def __add__(self, other: "_Extent") -> "_Extent":
        return _Extent(np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    @property
    def varies(self) -> Mask:
        return self.high - self.low > ROUNDING * np.nanmax(np.abs([self.low, self.high]))

    @property
    def centres(self) -> Array:
        return np.nan_to_num(self.low / 2 + self.high / 2)

    def remoteness(self, quantile: float = 0.5) -> float:
        """A quantile of the cells' distances from zero, in about the standard deviations of their values."""
        ratios = 4 * np.abs(self.centres[self.varies]) / (self.high - self.low)[self.varies]
        return float(np.quantile(ratios, quantile)) if len(ratios) else 0.0


Key = tuple[str, tuple[str, ...]]
"""A number's label, and those of the factors whose cells it is measured in."""


def _numbers(design: Design) -> list[tuple[int, Key]]:
    """Each term's numbers, with the cells in which they might be shifted.

    Those are the cells of the term or of an interaction that holds it. A term with no factor may take those
    of any term.
    """
    factors = {each.label for each in design.variables if each.levels is not None}
    terms = {index: term for index, term in design.parametric.items() if term.factors}
    own = {index: tuple(each for each in term.variables if each in factors) for index, term in terms.items()}
    with_factors = [index for index in terms if own[index]]
    found = [
        (index, (coded.label, own[other]))
        for index, term in terms.items()
        for coded in term.factors
        if coded.label not in factors and len(coded.suffixes) == 1
        for other in (terms if own[index] else with_factors)
        if not own[index] or set(term.variables) <= set(terms[other].variables)
    ]
    return list(dict.fromkeys(found))


def _cells(design: Design, factors: tuple[str, ...]) -> Indicator:
    counts = {each.label: len(each.levels or ()) for each in design.variables}
    return Indicator(factors, tuple(counts[label] for label in factors))


def _extents(design: Design, source: Source[Rows]) -> dict[Key, _Extent]:
    cells = {key: _cells(design, key[1]) for _, key in _numbers(design)}
    return source.sum(partial(_chunk_extents, cells)) if cells else {}


def _chunk_extents(wanted: dict[Key, Indicator], rows: Rows) -> dict[Key, _Extent]:
    extents = {}
    for key, cells in wanted.items():
        places, values = cells.combinations(rows.variables), cast(Array, rows.variables[key[0]]).reshape(-1)
        extents[key] = extent = _Extent(*np.full((2, cells.size), np.nan))
        np.fmin.at(extent.low, places, values)
        np.fmax.at(extent.high, places, values)
    return extents


def _shifts(design: Design, extents: dict[Key, _Extent]) -> list[Shift]:
    """Every shift that the model allows, those of the most remote numbers first."""
    shifts = []
    for index, key in sorted(_numbers(design), key=lambda each: -extents[each[1]].remoteness()):
        (number, factors), extent, term = key, extents[key], design.parametric[index]
        simple = all(each.label in factors or len(each.suffixes) == 1 for each in term.factors)
        # Where each cell has a column of its own, one remote cell is enough to lose that column. And if the
        # number is constant in a cell, that column must stay a multiple of the indicator, not its rounding.
        by_cell = set(factors) <= set(term.variables)
        centres = np.where(by_cell & ~extent.varies, 0.0, extent.centres)
        if simple and extent.remoteness(1.0 if by_cell else 0.5) > REMOTE:
            shifts.append(Shift(index, number, _cells(design, factors), centres))
    return [each for each in shifts if each.margins(design.parametric)]


def _held(design: Design, shifts: list[Shift], extents: dict[Key, _Extent]) -> Design:
    """The design with each term's first shift; or dense, if a remote number is left without one."""
    chosen = {each.term: each for each in reversed(shifts)}
    # An intercept centres a dense term as it is.
    left = [
        extents[key].remoteness()
        for index, key in _numbers(design)
        if index not in chosen and (not design.intercept or index not in design.dense)
    ]
    widest = max([width for least, width in DENSE_WIDTHS.items() if max(left, default=0) > least], default=0)
    return replace(held_dense(design, widest), shifts=tuple(chosen[index] for index in sorted(chosen)))


def _is_sound(shift: Shift, design: Design, aliased: Mask) -> bool:
    """Whether it subtracts no aliased column, and has not changed which of some columns comes last."""
    columns, subtracted = design.subtracted[shift]
    if aliased[columns[subtracted.nonzero()[0]]].any():
        return False
    last = max(shift.margins(design.parametric))
    return last < shift.term or not any(aliased[each].any() for each in design.places[shift.term : last + 1])


def _triangle(design: Design, source: Source[Rows]) -> tuple[Array, Triangle]:
    """The dense columns' means, and the triangle of their differences from those."""
    if not (design.intercept or design.dense):
        return np.zeros(0), Triangle(np.zeros((0, 0)), 1.0)
    sums, weight = source.sum(partial(_chunk_sums, design))
    origin = sums / weight * design.intercept
    origin[:1] = 0.0
    return origin, source.sum(partial(_chunk_triangle, design, origin))


def _chunk_sums(design: Design, rows: Rows) -> tuple[Array, float]:
    weights = rows.mass()
    return weights @ design.dense_columns(rows.variables), float(weights.sum())


def _chunk_triangle(design: Design, origin: Array, rows: Rows) -> Triangle:
    return Triangle.of(design.dense_columns(rows.variables) - origin, rows.mass())
