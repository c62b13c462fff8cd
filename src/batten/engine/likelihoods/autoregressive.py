"""The Gaussian likelihood of residuals whose correlation is rho ** gap (Pinheiro and Bates 2000, 5.3).

Let u be the residuals over their standard deviations, in order of time, and φᵢ the correlation of row i with
the row before it. The innovations (uᵢ − φᵢuᵢ₋₁)/√(1 − φᵢ²) are independent, so the deviance is

    u'Qu = Σ uᵢ² + Σ aᵢ(uᵢ² + uᵢ₋₁²) − Σ bᵢ·2uᵢuᵢ₋₁,    a = φ²/(1 − φ²),  b = φ/(1 − φ²),

and the log-determinant of the correlation matrix is Σ log(1 − φᵢ²). Rows with equal gaps share a and b. So
if there are few distinct gaps, one pass makes three kinds of sum that serve every rho.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from batten.arrays import Array
from batten.data import add
from batten.engine.gram import Gram
from batten.engine.likelihoods.base import (
    Expansion,
    Least,
    Likelihood,
    Middle,
    ParameterSums,
    Regression,
    Wanted,
    WeightGradient,
)
from batten.engine.matrix import Matrix
from batten.engine.neighbours import neighbour_gram
from batten.engine.pirls import MOST_CANCELLATION
from batten.families.working import Saturated

LEAST_INNOVATION = 1e-5
"""The least 1 − φ² at a typical gap. Nearer to a random walk, X'QX loses the intercept to rounding."""
FEW_ROWS = 32
"""With fewer, one dense product is faster than one for each pair of terms."""
NEGLIGIBLE_DECAY = 15.0
"""A correlation of exp(−this) at the shortest gap is as good as none."""


@dataclass(frozen=True)
class Decay:
    """How the correlation falls with the gap, by an unconstrained parameter θ.

    If it is `signed`, the gaps are whole numbers and rho = tanh θ. Otherwise rho is positive, and the
    correlation falls to 1/e at the gap `typical`·exp θ.
    """

    theta: float
    signed: bool
    typical: float = 1.0
    shortest: float = 1.0

    @property
    def rho(self) -> float:
        return float(self.correlation(np.ones(1))[0])

    @property
    def bounds(self) -> tuple[float, float]:
        if self.signed:
            return -(most := math.atanh(math.sqrt(1 - LEAST_INNOVATION))), most
        return math.log(self.shortest / self.typical / NEGLIGIBLE_DECAY), math.log(2 / LEAST_INNOVATION)

    @property
    def log_innovation(self) -> Array:
        """log(1 − φ²) at the typical gap, with its two derivatives by θ."""
        return self.terms(np.array([self.typical]))[:, 2, 0]

    def through(self, correlation: float, gap: float = 1.0) -> "Decay":
        """The decay that has this correlation at this gap. If it is signed, the gap is 1."""
        if self.signed:
            return replace(self, theta=math.atanh(correlation))
        return replace(self, theta=math.log(gap / self.typical / -math.log(correlation)))

    def correlation(self, gaps: Array) -> Array:
        """φ. A gap of 0 marks the start of a series, which has nothing before it."""
        if self.signed:
            rho = math.tanh(self.theta)
            # Only a forecast can be between two steps, where a negative rho has no power.
            return rho ** (np.ceil(gaps) if rho < 0 else gaps) * (gaps > 0)
        return np.exp(gaps * (-math.exp(-self.theta) / self.typical)) * (gaps > 0)

    def whitened(self, rows: Array, gaps: Array) -> Array:
        """(rowᵢ − φᵢ·rowᵢ₋₁)/√(1 − φᵢ²). Of residuals, these are the innovations."""
        phi = self.correlation(gaps)
        return ((rows.T - phi * np.roll(rows, 1, axis=0).T) / np.sqrt(1 - phi * phi)).T

    def _slopes(self, gaps: Array, phi: Array) -> tuple[Array, Array]:
        """∂φ/∂θ and ∂²φ/∂θ²."""
        if not self.signed:
            decay = gaps * (math.exp(-self.theta) / self.typical)
            return phi * decay, phi * decay * (decay - 1)
        rho = math.tanh(self.theta)
        rest = 1 - rho * rho
        first = gaps * rho ** np.maximum(gaps - 1, 0) * rest
        return first, gaps * (gaps - 1) * rho ** np.maximum(gaps - 2, 0) * rest**2 - 2 * rho * first

    def terms(self, gaps: Array) -> Array:
        """a, b and log(1 − φ²) along the second axis: their values, then two derivatives by θ."""
        phi = self.correlation(gaps)
        first, second = self._slopes(gaps, phi)
        square = phi * phi
        q = 1 / (1 - square)
        a = square * q
        slope = np.array([2 * phi * q * q, q * (1 + 2 * a), -2 * phi * q])
        bend = np.array([q * q * (2 + 8 * a), phi * q * q * (6 + 8 * a), -q * (2 + 4 * a)])
        return np.array([[a, phi * q, np.log1p(-square)], slope * first, bend * first**2 + slope * second])


@dataclass(frozen=True, slots=True)
class Chain:
    """One chunk of the working linear model, by series and then by time."""

    matrix: Matrix
    scales: Array
    """The roots of the working weights."""
    residuals: Array
    """The working residuals at the likelihood's `anchor`, times the scales."""
    gaps: Array
    """The time since the row before, or 0 at the start of a series."""
    counts: Array
    """How often each row's innovation counts. A row with 0 is there only to precede the next."""

    def moved(self, change: Array) -> "Chain":
        """The chain after this change in the coefficients."""
        return replace(self, residuals=self.residuals - self.scales * self.matrix.matvec(change))


class QuadraticForm(NamedTuple):
    """u'Qu, X'SQu and X'SQSX for some Q, where S has the scales."""

    deviance: float
    score: Array
    gram: Gram

    def moved(self, change: Array) -> "QuadraticForm":
        score = self.score - self.gram.dot(change)
        return QuadraticForm(self.deviance - float(change.dot(self.score + score)), score, self.gram)


class Totals(NamedTuple):
    """What a pass finds at one value of θ."""

    forms: list[QuadraticForm]
    """For Q and its derivative by θ."""
    bend: float
    """The second derivative of u'Qu."""
    log_determinant: Array
    """log|Q⁻¹| less the log weights, with its two derivatives."""


class GapSums(NamedTuple):
    """The sums that serve every θ, at the anchor."""

    squares: QuadraticForm
    by_gap: dict[float, tuple[QuadraticForm, QuadraticForm, float]]
    """The forms that a and b multiply, and the number of rows."""
    log_weights: float


@dataclass(frozen=True)
class Autoregressive(Likelihood):
    """Its batches are `Chain`s. Its family says only whether the scale is known."""

    anchor: Array
    decay: Decay
    estimated: bool
    """Whether θ is free."""
    sums: GapSums | None = None
    ceiling: float = math.inf
    """A further bound on θ."""
    by_innovation: bool = False
    """Whether the scale is the variance of a typical innovation, and not of a residual.

    The optimum is the same. But as rho nears 1 the residuals' variance and each λ soar with it, along a
    narrow valley that Newton's method would crawl up, while the innovations' variance stays where it is.
    """

    def summed(self) -> Self:
        """The same likelihood after one pass, which then needs no more. For data of few distinct gaps."""
        return replace(self, sums=self.batches.sum(_gap_sums))

    def expand(self, coef: Array, wanted: Wanted) -> Expansion:
        (form, slope), bend, (logdet, *by_theta) = self.totals(coef)
        parameters = saturated = None
        if wanted.scale is not None:
            kept = [0] * self.estimated + [1] * (not self.known_scale)
            saturated = Saturated(
                -0.5 * (self.rows * math.log(2 * math.pi * wanted.scale) + logdet),
                -0.5 * np.array([by_theta[0], self.rows])[kept],
                np.diag(-0.5 * np.array([by_theta[1], 0.0])[kept]),
            )
            if self.estimated:
                parameters = ParameterSums(np.array([slope.deviance]), np.array([[bend]]), slope.score[None])
        gradient = None if wanted.middle is None else _weight_gradient(slope, wanted.middle)
        return Expansion(*form, Least(np.inf), None, parameters, saturated, gradient)

    def weight_gradient(self, coef: Array, middle: Middle) -> WeightGradient:
        return _weight_gradient(self.totals(coef).forms[1], middle)

    @np.errstate(all="ignore")
    def totals(self, coef: Array) -> Totals:
        """From the sums, unless there are none or the deviance cancels in them."""
        change = coef - self.anchor
        found = None if self.sums is None else _from_sums(self.sums, self.decay, change)
        found = found or self.batches.sum(partial(_totals, self.decay, self.estimated, change))
        return _rescaled(found, self.decay.log_innovation, self.rows) if self.by_innovation else found

    def regression(self) -> Regression:
        _, score, gram = self.totals(self.anchor).forms[0]
        response = score + gram.dot(self.anchor)
        return Regression(gram, response, response, response, np.inf)

    def cross_products(self) -> Gram:
        return (self.sums or self.batches.sum(_gap_free_sums)).squares.gram

    def guess_free(self, coef: Array) -> Array:
        """From the correlation of each residual with the one before it."""
        change = coef - self.anchor
        if self.sums is None:
            ends, links = self.batches.sum(partial(_moments, change))
        else:
            pairs = [[each.moved(change).deviance for each in own[:2]] for own in self.sums.by_gap.values()]
            ends, links = np.sum(pairs, axis=0)
        found = np.clip(links / ends if ends > 0 else 0.0, -0.99 if self.decay.signed else 0.05, 0.99)
        return np.array([self.decay.through(float(found), self.decay.typical).theta])

    @property
    def quadratic(self) -> bool:
        return not self.estimated

    @property
    def canonical(self) -> bool:
        return True

    @property
    def free(self) -> Array:
        return np.full(int(self.estimated), self.decay.theta)

    @property
    def free_bounds(self) -> tuple[Array, Array]:
        low, high = self.decay.bounds
        return np.full(int(self.estimated), low), np.full(int(self.estimated), min(high, self.ceiling))

    def with_free(self, values: Array) -> Self:
        return replace(self, decay=replace(self.decay, theta=float(values[0]))) if len(values) else self


def _weight_gradient(slope: QuadraticForm, middle: Middle) -> WeightGradient:
    """The weights do not follow the coefficients, but X'QX follows θ."""
    return WeightGradient(0 * slope.score, middle.matrix.product_diagonal(slope.gram).sum(keepdims=True))


def _rescaled(totals: Totals, log_factor: Array, rows: float) -> Totals:
    """The totals for c·Q, given log c and its two derivatives by θ."""
    (form, slope), factor, (_, first, second) = totals.forms, math.exp(log_factor[0]), log_factor
    forms = [_combined([(factor, form)]), _combined([(factor * first, form), (factor, slope)])]
    bend = factor * ((second + first**2) * form.deviance + 2 * first * slope.deviance + totals.bend)
    return Totals(forms, bend, totals.log_determinant - rows * log_factor)


def _combined(pairs: Iterable[tuple[float, QuadraticForm]]) -> QuadraticForm:
    """A linear combination of forms."""
    multiples = (
        QuadraticForm(by * each.deviance, by * each.score, each.gram.scaled(by)) for by, each in pairs
    )
    return reduce(add, multiples)


def _among(needed: Any, chain: Chain, weights: Array) -> tuple[Matrix, Array, Array, Array]:
    """The matrix, scales, residuals and weights: of the needed rows alone, if those are the fewer."""
    if 2 * np.count_nonzero(needed) > len(needed):
        return chain.matrix, chain.scales, chain.residuals, weights
    # The first row is kept so that there is always one.
    used = np.flatnonzero(np.r_[True, needed[1:]])
    matrix = chain.matrix.take(used)
    matrix = matrix.merged() if len(used) < FEW_ROWS else matrix
    return matrix, chain.scales[used], chain.residuals[used], weights[used]


def _squares(chain: Chain, weights: Array) -> QuadraticForm:
    """The form of Σ weightᵢ·uᵢ²."""
    matrix, scales, u, weights = _among(weights != 0, chain, weights)
    pull = weights * u
    return QuadraticForm(
        float(pull.dot(u)), matrix.transpose_matvec(scales * pull), matrix.gram(weights * scales**2)
    )


def _products(chain: Chain, weights: Array) -> QuadraticForm:
    """The form of Σ weightᵢ·2uᵢuᵢ₋₁. The first weight is 0."""
    matrix, scales, u, weights = _among(_both_ends(weights != 0), chain, weights)
    pull = weights * np.roll(u, 1) + np.roll(weights * u, -1)
    gram = neighbour_gram(matrix, weights * scales * np.roll(scales, 1))
    return QuadraticForm(float(pull.dot(u)), matrix.transpose_matvec(scales * pull), gram)


def _both_ends(weights: Array) -> Array:
    """The weight of each uᵢ² in Σ weightᵢ(uᵢ² + uᵢ₋₁²). The first weight is 0."""
    return weights + np.roll(weights, -1)


@np.errstate(all="ignore")
def _gap_free_sums(chain: Chain) -> GapSums:
    return GapSums(_squares(chain, chain.counts), {}, 2 * float(chain.counts.dot(np.log(chain.scales))))


@np.errstate(all="ignore")
def _gap_sums(chain: Chain) -> GapSums:
    sums = _gap_free_sums(chain)
    # Nearly every gap is the same as the one before it, and need not be sorted.
    changed = chain.gaps[1:] != chain.gaps[:-1]
    for gap in {*chain.gaps[:1].tolist(), *np.unique(chain.gaps[1:][changed]).tolist()} - {0.0}:
        links = chain.counts * (chain.gaps == gap)
        ends = _both_ends(links)
        others = ends - 2 * chain.counts
        # At the commonest gap nearly every row is at the end of two links, so the exceptions are fewer.
        if np.count_nonzero(others) < np.count_nonzero(ends):
            squares = _combined([(2.0, sums.squares), (1.0, _squares(chain, others))])
        else:
            squares = _squares(chain, ends)
        sums.by_gap[gap] = squares, _products(chain, links), float(links.sum())
    return sums


def _from_sums(sums: GapSums, decay: Decay, change: Array) -> Totals | None:
    gaps = sorted(sums.by_gap)
    terms, counts = decay.terms(np.array(gaps)), np.array([sums.by_gap[gap][2] for gap in gaps])
    forms = [sums.squares, *(sums.by_gap[gap][0] for gap in gaps), *(sums.by_gap[gap][1] for gap in gaps)]
    multiples = np.hstack([np.eye(3, 1), terms[:, 0], -terms[:, 1]])
    moved = [each.moved(change) for each in forms]
    form, slope = (_combined(zip(row, moved, strict=True)) for row in multiples[:2].tolist())
    if MOST_CANCELLATION * form.deviance < np.abs(multiples[0] * [each.deviance for each in forms]).sum():
        return None
    bend = float(multiples[2].dot([each.deviance for each in moved]))
    return Totals([form, slope], bend, terms[:, 2].dot(counts) - [sums.log_weights, 0.0, 0.0])


@np.errstate(all="ignore")
def _totals(decay: Decay, with_slope: bool, change: Array, chain: Chain) -> Totals:
    chain = chain.moved(change)
    u, counts, terms = chain.residuals, chain.counts, decay.terms(chain.gaps) * chain.counts

    def form(own: Array | float, a: Array, b: Array) -> QuadraticForm:
        return _combined([(1.0, _squares(chain, own + _both_ends(a))), (-1.0, _products(chain, b))])

    # The innovations give the deviance with no cancellation.
    value = form(counts, *terms[0, :2])._replace(
        deviance=float(counts.dot(decay.whitened(u, chain.gaps) ** 2))
    )
    slope = form(0.0, *terms[1, :2]) if with_slope else value
    bend = _both_ends(terms[2, 0]).dot(u * u) - 2 * terms[2, 1].dot(u * np.roll(u, 1))
    log_weights = 2 * counts.dot(np.log(chain.scales))
    return Totals([value, slope], float(bend), terms[:, 2].sum(axis=1) - [log_weights, 0.0, 0.0])


def _moments(change: Array, chain: Chain) -> Array:
    u, links = chain.moved(change).residuals, chain.counts * (chain.gaps > 0)
    return np.array([_both_ends(links).dot(u * u), 2 * links.dot(u * np.roll(u, 1))])
