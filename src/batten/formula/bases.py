"""Numeric transforms that are learned from the training rows: `scale`, `impute`, `poly`, `bs` and `ns`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from batten.arrays import Array
from batten.data.columns import Column
from batten.errors import BattenError
from batten.formula.arguments import LearningRows, Options
from batten.formula.constants import sd
from batten.formula.values import numbers
from batten.surveys.summaries import Tally

if TYPE_CHECKING:
    from batten.engine.splines import BSplines

MAX_DEGREE = 30
MAX_COLUMNS = 1_000


def _squeezed(matrix: Array) -> Array:
    return np.ascontiguousarray(matrix[:, 0] if matrix.shape[1] == 1 else matrix)


def _check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise BattenError(f"this makes {width:,} columns, and the limit is {MAX_COLUMNS:,}. Ask for fewer.")


@dataclass(frozen=True)
class Scale:
    center: float
    scale: float

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ()

    def apply(self, columns: list[Column]) -> Column:
        return (numbers(columns[0]) - self.center) / self.scale


def scale(training: LearningRows, options: Options) -> Scale:
    """(x − c)/s, where by default c is the mean and s² = Σ(x − c)²/(n − 1)."""
    center, spread = options.get("center"), options.get("scale")
    if center is None or center is True:
        center = training.tally().mean()
    else:
        center = 0.0 if center is False else options.number("center", 0.0)
    if spread is None or spread is True:
        tally = training.tally()
        spread = math.hypot(sd(tally), (tally.mean() - center) * math.sqrt(tally.total / (tally.total - 1)))
        if len(tally.values) == 1 and math.isclose(center, tally.values[0]):
            raise BattenError(f"`{training.inputs[0].label}` is constant. Leave it out of the model.")
    else:
        spread = 1.0 if spread is False else options.number("scale", 1.0)
    if spread == 0:
        raise options.wrong("scale", "other than 0")
    return Scale(float(center), float(spread))


@dataclass(frozen=True)
class Imputed:
    value: float

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ()

    def apply(self, columns: list[Column]) -> Column:
        x = numbers(columns[0])
        return np.where(np.isnan(x), self.value, x)


def impute(training: LearningRows, options: Options) -> Imputed:
    """x with its median in place of each missing value."""
    return Imputed(float(training.tally().quantile(0.5)))


@dataclass(frozen=True)
class Recurrence:
    """Polynomials in u = x − center with b[j+1] p[j+1] = (u − a[j]) p[j] − b[j] p[j−1], and p[0] = 1/b[0]."""

    center: float
    a: tuple[float, ...]
    b: tuple[float, ...]

    def polynomials(self, x: Array) -> list[Array]:
        u = x - self.center
        found = [np.zeros_like(u), np.full_like(u, 1 / self.b[0])]
        for j, a in enumerate(self.a):
            found.append(((u - a) * found[-1] - self.b[j] * found[-2]) / self.b[j + 1])
        return found[2:]


def _orthonormal(tally: Tally, degree: int, label: str) -> Recurrence:
    """Stieltjes's procedure for Σ p[i] p[j] = δ(i, j) over the rows (Kennedy and Gentle 1980, §8.3)."""
    if degree >= len(tally.values):
        raise BattenError(
            f"degree {degree} needs {degree + 1} distinct values of `{label}`, and the data has "
            f"{len(tally.values)}. Lower the degree, or leave the term out."
        )
    assert tally.counts is not None
    center = tally.mean()
    u = tally.values - center
    a, b = list[float](), [math.sqrt(tally.total)]
    previous, current = np.zeros_like(u), np.sqrt(tally.counts) / b[0]
    for _ in range(degree):
        a.append(float(np.sum(u * current**2)))
        following = (u - a[-1]) * current - b[-1] * previous
        b.append(math.sqrt(np.sum(following**2)))
        if not 0 < b[-1] < math.inf:
            raise BattenError(f"the values of `{label}` are too extreme for a polynomial. Rescale them.")
        previous, current = current, following / b[-1]
    return Recurrence(float(center), tuple(a), tuple(b))


@dataclass(frozen=True)
class Polynomial:
    """Products of one polynomial in each input, up to a total degree. No `recurrences` means raw powers."""

    degree: int
    inputs: int
    recurrences: tuple[Recurrence, ...]

    @cached_property
    def powers(self) -> list[tuple[int, ...]]:
        """Each column's degree in each input, with the first input's varying fastest."""
        found: list[tuple[int, ...]] = [()]
        for _ in range(self.inputs):
            found = [(power, *rest) for rest in found for power in range(self.degree - sum(rest) + 1)]
        return found[1:]

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(".".join(map(str, each)) for each in self.powers)

    def apply(self, columns: list[Column]) -> Column:
        inputs = [numbers(each) for each in columns]
        if self.recurrences:
            margins = [each.polynomials(x) for each, x in zip(self.recurrences, inputs, strict=True)]
        else:
            margins = [[x**power for power in range(1, self.degree + 1)] for x in inputs]
        products = [
            math.prod(margin[power - 1] for margin, power in zip(margins, powers, strict=True) if power)
            for powers in self.powers
        ]
        return _squeezed(np.column_stack(products))


def poly(training: LearningRows, options: Options) -> Polynomial:
    degree, inputs = options.whole("degree", 1, 1, MAX_DEGREE), training.inputs
    _check_width(math.comb(degree + len(inputs), degree) - 1)
    if options.flag("raw"):
        return Polynomial(degree, len(inputs), ())
    recurrences = (_orthonormal(training.tally(i), degree, each.label) for i, each in enumerate(inputs))
    return Polynomial(degree, len(inputs), tuple(recurrences))


@dataclass(frozen=True)
class Spline:
    """B-splines, less the first unless `intercept`. `knots` holds the two boundary knots once each.

    An interior knot on the boundary adds a B-spline that is zero everywhere, so a column is aliased, as in R.
    """

    knots: tuple[float, ...]
    degree: int
    intercept: bool
    natural: bool

    @cached_property
    def splines(self) -> "BSplines":
        from batten.engine.splines import BSplines  # Only splines need the compiled kernels.

        low, high = self.knots[0], self.knots[-1]
        distinct = [low, *(each for each in self.knots if low < each < high), high]
        knots = np.pad(distinct, self.degree, mode="edge")
        return BSplines(knots, self.degree, beyond="linear" if self.natural else "polynomial")

    @cached_property
    def transform(self) -> Array:
        """From B-splines to the columns. Natural splines are the null space of f″ at the two ends.

        R takes that space's basis from a Householder QR, and so does this.
        """
        empty = self.knots.count(self.knots[0]) - 1, self.knots.count(self.knots[-1]) - 1
        kept = np.pad(np.eye(self.splines.size), ((0, 0), empty))[:, 0 if self.intercept else 1 :]
        if not self.natural:
            return np.ascontiguousarray(kept)
        curvature = self.splines.matrix(np.array([self.knots[0], self.knots[-1]]), derivative=2)
        # The sign of a pivot picks the reflection, so what is zero in theory must be exactly +0.
        curvature[0, 3:] = curvature[1, :-3] = 0.0
        return kept @ np.linalg.qr((curvature @ kept).T + 0.0, mode="complete").Q[:, 2:]

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(str(index + 1) for index in range(self.transform.shape[1]))

    def apply(self, columns: list[Column]) -> Column:
        x = numbers(columns[0])
        finite = np.isfinite(x)
        matrix = self.splines.rows(np.where(finite, x, self.knots[0])).times(self.transform)
        matrix[~finite] = x[~finite, None]
        return _squeezed(matrix)


def bs(training: LearningRows, options: Options) -> Spline:
    degree, intercept = options.whole("degree", 3, 1, MAX_DEGREE), options.flag("intercept")
    return Spline(_knots(training, options, degree + intercept), degree, intercept, natural=False)


def ns(training: LearningRows, options: Options) -> Spline:
    options.whole("degree", 3, 3, 3)
    intercept = options.flag("intercept")
    return Spline(_knots(training, options, 1 + intercept), 3, intercept, natural=True)


def _knots(training: LearningRows, options: Options, least_df: int) -> tuple[float, ...]:
    """Boundary and interior knots, for a basis that has `least_df` columns with no interior knot."""
    given = options.get("knots") is not None
    inner = np.sort(options.vector("knots"))
    count = len(inner) if given else options.whole("df", least_df, least_df, MAX_COLUMNS) - least_df
    _check_width(count + least_df)
    ends = np.sort(options.vector("Boundary.knots"))
    if options.get("Boundary.knots") is None:
        ends = training.tally().values[[0, -1]]
        if ends[0] == ends[1]:
            raise BattenError(f"`{training.inputs[0].label}` is constant. Leave it out of the model.")
    elif len(ends) != 2 or ends[0] == ends[1]:
        raise options.wrong("Boundary.knots", "two different numbers")
    low, high = ends.tolist()
    if count and not given:
        inner = _quantile_knots(training.tally(), count, low, high)
    if count and not low <= inner[0] <= inner[-1] <= high:
        raise options.wrong("knots", f"between the boundary knots, {low:g} and {high:g}")
    return (low, *inner.tolist(), high)


def _quantile_knots(tally: Tally, count: int, low: float, high: float) -> Array:
    """Equally spaced quantiles of the rows within the boundary knots."""
    assert tally.counts is not None
    within = (tally.values >= low) & (tally.values <= high)
    if not within.any():
        raise BattenError("no rows lie between the `Boundary.knots`. Widen them.")
    tally = Tally(tally.values[within], tally.counts[within])
    knots = tally.quantile(np.linspace(0, 1, count + 2)[1:-1])
    # Ties can put a quantile on the boundary. R moves it an eighth of the way to the next knot.
    for end in (low, high):
        others = knots[knots != end]
        if len(others) == 0:
            raise BattenError(f"so many rows equal {end:g} that every knot does too. Give `knots`.")
        knots = np.where(knots == end, end + (others[0 if end == low else -1] - end) / 8, knots)
    return knots
