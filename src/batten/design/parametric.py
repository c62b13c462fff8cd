"""Parametric terms: products of numbers and coded factors, with R's contrasts and names."""

import math
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, reduce

import numpy as np

from batten.arrays import Array
from batten.data import ROW, Columns, Factor
from batten.design.variables import Variable
from batten.engine.blocks import Block, dense_block, indicator_block, kronecker
from batten.errors import BattenError, OneLevelError
from batten.formula import Term, coding, column_suffixes
from batten.formula.contrasts import Contrasts

MOST_ORDERED_LEVELS = 95
"""As in R: polynomial contrasts of a higher degree mean nothing."""
MOST_CHOSEN_LEVELS = 2000
"""Chosen contrasts are a dense matrix, and give dense columns."""


@dataclass(frozen=True)
class Coded:
    """One variable of a term, as columns."""

    label: str
    suffixes: tuple[str, ...]
    """What each column adds to the label in a coefficient's name."""
    skipped: int | None = None
    """For indicators, how many leading levels have none: 1 for treatment contrasts."""
    contrasts: Array | None = None
    """For an ordered factor or chosen contrasts, the columns' values at each level."""

    def numbers(self, column: Array) -> Array:
        if column.size != len(column) * len(self.suffixes):
            given, wanted = column.size // len(column), len(self.suffixes)
            raise BattenError(f"A row of `{self.label}` has length {given}, and its term takes {wanted}.")
        return column.reshape(len(column), len(self.suffixes))

    def block(self, variables: Columns) -> Block:
        column = variables[self.label]
        if not isinstance(column, Factor):
            return dense_block(self.numbers(column))
        if self.contrasts is not None:
            return dense_block(self.contrasts[column.codes])
        return indicator_block(
            column.codes - self.skipped if self.skipped else column.codes, len(self.suffixes)
        )


@dataclass(frozen=True)
class Parametric:
    """A term's columns, in which the first variable varies fastest."""

    label: str
    factors: tuple[Coded, ...]

    @cached_property
    def size(self) -> int:
        return math.prod([len(each.suffixes) for each in self.factors])

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(each.label for each in self.factors)

    @cached_property
    def has_indicators(self) -> bool:
        return any(each.skipped is not None for each in self.factors)

    @property
    def names(self) -> list[str]:
        names = [[each.label + suffix for suffix in each.suffixes] for each in self.factors]
        return reduce(lambda fast, slow: [f"{a}:{b}" for b in slow for a in fast], names)

    def block(self, variables: Columns) -> Block:
        if not self.factors:
            return dense_block(np.ones((len(variables[ROW]), 1)))
        return reduce(
            lambda fast, slow: kronecker(slow, fast), [each.block(variables) for each in self.factors]
        )

    def write(self, variables: Columns, out: Array) -> None:
        """Put the term's columns into the zeroed array `out`."""
        first = variables[self.factors[0].label] if len(self.factors) == 1 == self.size else None
        if isinstance(first, np.ndarray) and first.ndim == 1:
            out[:, 0] = first
            return
        numbers = [
            own.numbers(each) for own in self.factors if not isinstance(each := variables[own.label], Factor)
        ]
        if len(numbers) == len(self.factors) and (len(numbers) == 1 or self.size == 1):
            out[:] = reduce(np.multiply, numbers)
        else:
            self.block(variables).times(None, out)


def parametric_terms(terms: list[Term], intercept: bool, variables: dict[str, Variable]) -> list[Parametric]:
    """Code each factor by contrasts or by indicators, as R does."""
    if all(variables[each.label].levels is None for term in terms for each in term.variables):
        return [
            _of_numbers(
                term.label, *[(e.label, column_suffixes(variables[e.label].expr)) for e in term.variables]
            )
            for term in terms
        ]
    codes = coding(terms, intercept, lambda expr: variables[expr.label].levels is not None)
    coded = cache(lambda label, contrasts: _coded(variables[label], contrasts))
    return [
        Parametric(term.label, tuple([coded(e.label, c) for e, c in zip(term.variables, own, strict=True)]))
        for term, own in zip(terms, codes, strict=True)
    ]


@lru_cache(maxsize=1024)
def _of_numbers(label: str, *variables: tuple[str, tuple[str, ...] | None]) -> Parametric:
    """It does not depend on the rows, so that many small fits can share it."""
    return Parametric(label, tuple(Coded(name, suffixes or ("",)) for name, suffixes in variables))


def _coded(variable: Variable, contrasts: bool) -> Coded:
    label, levels = variable.label, variable.levels
    if levels is None:
        return Coded(label, column_suffixes(variable.expr) or ("",))
    if not contrasts:
        return Coded(label, levels, 0)
    if len(levels) == 1:
        raise OneLevelError(
            f"`{label}` is constant: it has the one level `{levels[0]}` in the rows used. "
            "Take it out of the formula.",
            label,
        )
    chosen = getattr(variable.expr, "rule", None)
    if isinstance(chosen, Contrasts):
        return _chosen(label, levels, chosen)
    return _polynomial(label, levels) if variable.ordered else Coded(label, levels[1:], 1)


def _chosen(label: str, levels: tuple[str, ...], chosen: Contrasts) -> Coded:
    """The contrasts that `C()` asks for. As in R, sums and Helmert's are numbered."""
    count = len(levels)
    if count > MOST_CHOSEN_LEVELS:
        raise BattenError(
            f"`{label}` has {count:,} levels, and C() allows {MOST_CHOSEN_LEVELS:,}. Use relevel()."
        )
    names = tuple(map(str, range(1, count + 1)))
    if chosen.coding == "poly":
        polynomial = _polynomial(label, levels)
        names, matrix = polynomial.suffixes, np.asarray(polynomial.contrasts)
    elif chosen.coding == "sum":
        matrix = np.vstack([np.eye(count - 1), -np.ones(count - 1)])
    elif chosen.coding == "helmert":
        matrix = (np.diag(np.arange(count)) - np.triu(np.ones((count, count)), 1))[:, 1:]
    elif chosen.base in levels:
        others = np.flatnonzero([each != chosen.base for each in levels])
        names = tuple(levels[each] for each in others)
        matrix = np.eye(count)[:, others]
    else:
        raise BattenError(f"`{label}` has the base level `{chosen.base}`, which no row that is used has.")
    matrix = np.ascontiguousarray(matrix[:, : chosen.count])
    return Coded(label, names[: matrix.shape[1]], contrasts=matrix)


def _polynomial(label: str, levels: tuple[str, ...]) -> Coded:
    if len(levels) > MOST_ORDERED_LEVELS:
        raise BattenError(
            f"The ordered factor `{label}` has {len(levels)} levels, and polynomial contrasts allow "
            f"{MOST_ORDERED_LEVELS}. Make it an unordered factor, or smooth it as a number."
        )
    suffixes = (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, len(levels))))
    return Coded(label, suffixes[: len(levels) - 1], contrasts=_polynomial_contrasts(len(levels)))


def _polynomial_contrasts(count: int) -> Array:
    """The orthonormal polynomials of degree 1 and up on equally spaced scores, by Arnoldi's iteration."""
    scores = np.arange(count) - (count - 1) / 2
    basis = np.full((count, count), count**-0.5)
    for degree in range(1, count):
        column, lower = scores * basis[:, degree - 1], basis[:, :degree]
        for _ in range(2):
            column = column - lower @ (column @ lower)
        basis[:, degree] = column / np.linalg.norm(column)
    return basis[:, 1:]
