"""A design's terms in SQL.

A term is a product of margins, such as a factor's indicators and a curve's B-splines, with a coefficient for
each combination of their columns. The first margin is written with the rest in place of its coefficients.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array, Index
from batten.data.columns import LOGICAL_LEVELS
from batten.design.parametric import Coded, Parametric
from batten.design.random_terms import GroupEffects
from batten.design.variables import Variable
from batten.engine.splines import BSplines
from batten.formula import Learned
from batten.formula.bases import Spline
from batten.smooths import Smooth
from batten.smooths.bases.kernels import KERNELS, KernelSpline
from batten.smooths.bases.radial import ThinPlate
from batten.smooths.local import Curve, Indicator, Local, Product, Projected, Scaled, Slope
from batten.sql import text
from batten.sql.labels import Labels, as_labels
from batten.sql.numbers import Number, call
from batten.sql.text import ZERO, Inner, Unwritable, literal, product, shifted, total
from batten.sql.variables import Reader

_PLACE = "(distance)"
"""Stands in a kernel's SQL for each knot's squared distance. That SQL has none of the user's text."""


class Margin(NamedTuple):
    """`write(coef, inner)` gives Σ columnⱼ·inner(coefⱼ). Margins of a lower `rank` are written first."""

    size: int
    write: Callable[[Array, Inner], str]
    rank: int


FACTOR, COLUMNS, PIECES, SURFACE = range(4)


def contracted(margins: Sequence[Margin], coef: Array) -> str:
    """The sum over all combinations of the margins' columns, of which the last margin's vary fastest."""
    order = sorted(range(len(margins)), key=lambda k: margins[k].rank)

    def write(depth: int, own: Array) -> str:
        if depth == len(order):
            return literal(own)
        inner = literal if depth + 1 == len(order) else partial(write, depth + 1)
        return margins[order[depth]].write(own, inner) if own.any() else ZERO

    return write(0, coef.reshape([each.size for each in margins]).transpose(order))


def columns(operands: Sequence[str]) -> Margin:
    def write(coef: Array, inner: Inner) -> str:
        return total(product(inner(own), column) for column, own in zip(operands, coef, strict=True))

    return Margin(len(operands), write, COLUMNS)


def projected(margins: list[Margin], matrix: Array) -> Margin:
    """The margins' columns times `matrix`: one curve if it is the last margin, and otherwise a few."""

    def write(coef: Array, inner: Inner) -> str:
        if coef.ndim == 1:
            return contracted(margins, matrix @ coef)
        return columns([contracted(margins, each) for each in matrix.T]).write(coef, inner)

    return Margin(matrix.shape[1], write, SURFACE)


def pieces(x: Number, splines: BSplines) -> Margin:
    if splines.beyond == "periodic":
        low, high = splines.knots[splines.degree], splines.knots[splines.size]
        x = (x - (high - low) * np.floor((x - low) / (high - low))).shared()
    return Margin(splines.size, partial(text.spline, x.operand, splines), PIECES)


@dataclass(frozen=True)
class Terms:
    """Writes terms, and gathers the `gaps` of the values that they read, which must be tested before them."""

    variables: Mapping[str, Variable]
    free: Reader
    held: Reader
    held_labels: frozenset[str]
    """The variables that `held` reads."""
    shares: Mapping[str, Array]
    """For each factor of which an unseen level is the average, its levels' weights."""
    gaps: dict[str, None]

    def term(self, term: Parametric | Smooth, coef: Array) -> str:
        if isinstance(term, Parametric):
            return contracted(self._parametric(term), coef)
        if isinstance(term.local, GroupEffects):
            return self._group_effects(term.local, coef)
        margins = self._margins(term.local)
        few = math.prod(each.size for each in margins if each.rank == SURFACE)
        # A curve of many pieces is not written again for each of many groups.
        margins = [
            e._replace(rank=SURFACE + 1) if e.rank == FACTOR and e.size > few > 1 else e for e in margins
        ]
        return contracted(margins, coef if term.transform is None else term.transform @ coef)

    def read(self, label: str) -> None:
        """Note the gaps of a variable, which leave a row with no prediction even if no term shows them."""
        variable = self.variables[label]
        if variable.levels is not None:
            self._labels(label)
        elif self._spline(label) is None:
            self._columns(label)

    def noted(self, value: Any) -> Any:
        self.gaps.update(dict.fromkeys(value.gaps))
        return value

    def _reader(self, label: str) -> Reader:
        return self.held if label in self.held_labels else self.free

    def _number(self, label: str) -> Number:
        return self.noted(self._reader(label).number(self.variables[label].expr).shared())

    def _columns(self, label: str) -> Margin:
        value: Any = self._reader(label)(self.variables[label].expr)
        return columns(
            [self.noted(e.strict()).operand for e in (value if isinstance(value, list) else [value])]
        )

    def _spline(self, label: str) -> Margin | None:
        """The columns of `ns` or `bs` add up to one curve."""
        expr = self.variables[label].expr
        if not (isinstance(expr, Learned) and isinstance(expr.rule, Spline)):
            return None
        x = self.noted(self._reader(label).number(expr.args[0]).shared())
        return projected([pieces(x, expr.rule.splines)], expr.rule.transform)

    def _labels(self, label: str) -> Labels:
        variable = self.variables[label]
        value: Any = self._reader(label)(variable.expr)
        found, both = (
            as_labels(value),
            isinstance(value, Number) and value.test and variable.levels == LOGICAL_LEVELS,
        )
        return self.noted(
            found if both or variable.open or label in self.shares else found.only(variable.levels or ())
        )

    def _choose(self, label: str, codes: Sequence[int] | Index, coef: Array, inner: Inner) -> str:
        """The `inner` of the coefficients of each row's level, which is zero unless it is among `codes`."""
        levels = self.variables[label].levels or ()
        table = dict(zip((levels[code] for code in codes), text.bounded(map(inner, coef)), strict=True))
        if label not in self.shares:
            return self._labels(label).choose(table, ZERO)
        average = inner(np.tensordot(self.shares[label][codes], coef, 1))
        return self._labels(label).choose(dict.fromkeys(levels, ZERO) | table, average)

    def _parametric(self, term: Parametric) -> list[Margin]:
        return [self._coded(each) for each in reversed(term.factors)]

    def _coded(self, coded: Coded) -> Margin:
        levels = self.variables[coded.label].levels
        if levels is None:
            return self._spline(coded.label) or self._columns(coded.label)

        def write(coef: Array, inner: Inner) -> str:
            by_level = coef if coded.contrasts is None else np.tensordot(coded.contrasts, coef, 1)
            return self._choose(coded.label, range(len(levels) - len(by_level), len(levels)), by_level, inner)

        return Margin(len(coded.suffixes), write, FACTOR)

    def _group_effects(self, effects: GroupEffects, coef: Array) -> str:
        by_group = coef.reshape(effects.groups.size, -1)
        if effects.names != ["(Intercept)"]:
            by_group = by_group @ effects.matrix.T
        parts = np.split(by_group, np.cumsum([each.size for each in effects.effects])[:-1], axis=1)
        groups = self._indicator(effects.groups)._replace(rank=SURFACE + 1)
        return total(
            contracted([groups, *self._parametric(each)], own)
            for each, own in zip(effects.effects, parts, strict=True)
        )

    def _margins(self, local: Local) -> list[Margin]:
        match local:
            case Curve(label, splines) if splines.beyond == "periodic":
                return [pieces(replace(self, held_labels=frozenset())._number(label), splines)]
            case Curve(label, splines):
                return [pieces(self._number(label), splines)]
            case Slope(label):
                return [self._columns(label)]
            case Scaled(inner, by):
                return [*self._margins(inner), self._columns(by)]
            case Indicator():
                return [self._indicator(local)]
            case Product(factors):
                return [margin for each in factors for margin in self._margins(each)]
            case Projected(inner, matrix):
                return [projected(self._margins(inner), matrix)]
            case KernelSpline() if local.kernel.on_sphere:
                raise Unwritable('SQL lacks the functions of a spline on the sphere. Use te(), or bs = "tp"')
            case ThinPlate():
                return [self._radial(local)]
        raise Unwritable("a soap film, or a sum over a matrix, has no formula in a row's columns. Use te()")

    def _indicator(self, indicator: Indicator) -> Margin:
        kept = np.arange(indicator.size) if indicator.kept is None else indicator.kept
        codes = np.unravel_index(kept, indicator.counts, order="F")

        def write(depth: int, cells: Index, coef: Array, inner: Inner) -> str:
            label, own = indicator.factors[depth], codes[depth][cells]
            if depth + 1 == len(codes):
                return self._choose(label, own, coef, inner)
            order = np.argsort(own, kind="stable")
            present, starts = np.unique(own[order], return_index=True)
            levels = self.variables[label].levels or ()
            found = (write(depth + 1, cells[rows], coef[rows], inner) for rows in np.split(order, starts[1:]))
            table = dict(zip((levels[code] for code in present), text.bounded(found), strict=True))
            if label not in self.shares:
                return self._labels(label).choose(table, ZERO)
            weighted = (product(literal(self.shares[label][code]), table[levels[code]]) for code in present)
            return self._labels(label).choose(dict.fromkeys(levels, ZERO) | table, total(weighted))

        return Margin(indicator.size, partial(write, 0, np.arange(len(kept))), FACTOR)

    def _radial(self, plate: ThinPlate) -> Margin:
        """Unlike a curve, it has no pieces, so every knot is visited."""
        point = [
            shifted(self._number(e).operand, c) for e, c in zip(plate.variables, plate.centre, strict=True)
        ]
        query, wiggly = self.free.query, plate.delta.shape[1]
        kernel = _kernel(plate, Number(query, _PLACE)).operand
        squares = (
            total(query.call("POWER", shifted(x, k), "2") for x, k in zip(point, knot, strict=True))
            for knot in plate.knots.T
        )
        powers = [
            each for degree in range(plate.order) for each in combinations_with_replacement(point, degree)
        ]
        own = columns(
            [*(kernel.replace(_PLACE, e) for e in squares), *(product(text.ONE, *e) for e in powers)]
        )

        def write(coef: Array, inner: Inner) -> str:
            return own.write(
                np.concatenate([np.tensordot(plate.delta, coef[:wiggly], 1), coef[wiggly:]]), inner
            )

        return Margin(plate.size, write, SURFACE)


def _kernel(plate: ThinPlate, square: Number) -> Number:
    """Its function of the squared distance."""
    if isinstance(plate, KernelSpline):
        kernel: Callable[..., Any] = KERNELS[plate.kernel.name]
        return kernel(call("SQRT", square) / plate.kernel.range, plate.kernel.shape)
    power = 2 * plate.order - len(plate.variables)
    return square ** (power / 2) if power % 2 else square ** (power / 2) * call("LN", square + 1e-300)
