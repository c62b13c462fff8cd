"""The beta distribution, by its mean and precision (Ferrari and Cribari-Neto 2004)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.base import OMITTED, row_weights
from batten.families.distribution import Distribution, Links
from batten.families.elementary import peak_series
from batten.families.links import Identity, Log
from batten.families.parametric import Parameter, ParametricFamily
from batten.families.stirling import peak
from batten.families.taylor import Number, apply
from batten.families.working import (
    ParameterWorking,
    Saturated,
    Working,
    chain,
    chain_parameters,
    one_parameter,
)

_PRECISION = Parameter("precision", 1.0, allowed=(0.0, math.inf), searched=(1e-4, 1e12))
_MOST_NEWTON_STEPS = 50
_FAR = 1e-50
"""Nearer than this to 0 or 1, the density is in proportion to the mean's distance, at any precision."""
_INSIDE = (np.finfo(float).tiny, 1 - 2**-53)


@dataclass(frozen=True)
class Beta(ParametricFamily):
    """Shares strictly between 0 and 1: y ~ Beta(mu φ, (1 − mu) φ).

    φ is the `precision`, which is estimated unless you give it. A prior weight multiplies the log-likelihood.

    With a = mu φ and b = (1 − mu) φ, the log density is

        peak(a) + peak(b) − peak(φ) + a log(y / mu) + b log((1 − y) / (1 − mu)) − log(y (1 − y)).

    Its maximum over mu has no closed form. `deviance` finds it, for reports. `working` and `saturated`
    measure from the upper bound log(φ / 8π) / 2 − log(y (1 − y)) instead, which gives the same likelihood.
    """

    precision: float = OMITTED

    name = "beta"
    default_link = "logit"
    canonical_link = Identity  # The second derivative by mu does not involve y.
    known_scale = True
    mean_range = (0.0, 1.0)
    open_support = True
    remedy = 'Divide percentages by 100. For proportions with exact 0s or 1s, use family="quasibinomial".'

    def _parameters(self) -> tuple[Parameter, ...]:
        return (_PRECISION,)

    def joint(self) -> Distribution:
        return JointBeta(self._fixed("precision"), link=self.link)

    def _guess(self, y: Array, weights: Array) -> Array:
        return np.clip(y, 1e-3, 1 - 1e-3)

    def _first_guess(self, y: Array, mu: Array, weights: Array) -> dict[str, float]:
        """From Var(y) = mu (1 − mu) / (1 + φ)."""
        ratio = (weights @ (mu * (1 - mu))) / (weights @ np.square(y - mu))
        return {"precision": max(float(ratio) - 1, 0.2)}

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu) / (1 + self.precision)

    def variance_slope(self, mu: Array) -> Array:
        return (1 - 2 * mu) / (1 + self.precision)

    def deviance(self, y: Array, mu: Array) -> Array:
        return self._above_best(y, self._working_by_mean(y, mu, False))

    def deviance_at(self, y: Array, eta: Array) -> Array:
        return self._above_best(y, self.working(y, eta))

    def _above_best(self, y: Array, rows: Working) -> Array:
        return np.maximum(rows.deviance - self._working_by_mean(y, self._best_mean(y), False).deviance, 0.0)

    def _best_mean(self, y: Array) -> Array:
        """The mu at which the density of y is greatest, by Newton's method on logit(mu).

        It solves ψ(a) − ψ(b) = logit(y). For y below 1/2 the left side is concave in logit(mu), so the steps
        rise to the root from a start below it; ψ(a) ≈ −1/a gives one that is near it even for tiny y.
        """
        rarer = np.minimum(y, 1 - y)
        log_odds = special.logit(rarer)
        floor = 1 / (2 + self.precision * (math.log1p(self.precision) - log_odds))
        log_odds = special.logit(np.maximum(rarer, floor))
        for _ in range(_MOST_NEWTON_STEPS):
            mu = special.expit(log_odds)
            rows = self._working_by_mean(rarer, mu, False)
            step = rows.score / (rows.observed * mu * (1 - mu))
            log_odds += step
            if not (np.abs(step) > 1e-6).any():
                break
        return special.expit(np.where(y > 0.5, -log_odds, log_odds))

    def working(self, y: Array, eta: Array, slopes: bool = False) -> Working:
        """Far out, the density is a multiple of mu or of 1 − mu, whose logarithms outlast their rounding."""
        if not self.link.saturates or isinstance(self.link, Log):
            return super().working(y, eta, slopes)
        mu, rest = self.link.inverse(eta), self.link.complement(eta)
        rows = self._working_by_shares(y, np.maximum(mu, _FAR), np.maximum(rest, _FAR), slopes)
        rows = chain(rows._replace(mu=mu), self.link.derivatives(eta, mu, 3 if slopes else 2))
        if not (far := np.minimum(mu, rest) < _FAR).any():
            return rows
        tail, first, second, third = np.where(mu < 0.5, *self.link.log_tails(eta, mu, 3))
        deviance = rows.deviance - 2 * (tail - math.log(_FAR))
        limits = (mu, deviance, first, -second, first * first, -third, 2 * first * second)
        pairs = zip(limits, rows, strict=True)
        return Working(*(np.where(far, limit, own) for limit, own in pairs if own is not None))

    def _pieces(self, y: Array, mu: Array, rest: Array) -> tuple[Array, Array, Array, Array]:
        """peak(a) and peak(b) with their derivatives, log(y / mu), and log((1 − y) / (1 − mu))."""
        return peak(mu * self.precision), peak(rest * self.precision), np.log(y / mu), np.log((1 - y) / rest)

    def _log_bound(self) -> float:
        return 0.5 * math.log(self.precision / (8 * math.pi))

    def _working_by_mean(self, y: Array, mu: Array, slopes: bool) -> Working:
        return self._working_by_shares(y, mu, 1 - mu, slopes)

    def _working_by_shares(self, y: Array, mu: Array, rest: Array, slopes: bool) -> Working:
        """Derivatives by mu, where `rest` is 1 − mu."""
        phi = self.precision
        a, b, log_a, log_b = self._pieces(y, mu, rest)
        deviance = 2 * (self._log_bound() + peak(phi)[0] - a[0] - b[0] - phi * (mu * log_a + rest * log_b))
        score = phi * (a[1] - b[1] + log_a - log_b)
        inverse = 1 / (mu * rest)
        weight = phi * (inverse - phi * (a[2] + b[2]))
        slope = phi * ((mu - rest) * inverse * inverse - phi * phi * (a[3] - b[3])) if slopes else None
        return Working(mu, deviance, score, weight, weight, slope, slope)

    def _parameter_working(self, y: Array, eta: Array) -> ParameterWorking:
        phi, whole = self.precision, peak(self.precision)
        mu, rest = np.maximum(self.link.inverse(eta), _FAR), np.maximum(self.link.complement(eta), _FAR)
        a, b, log_a, log_b = self._pieces(y, mu, rest)
        slope = phi * (mu * (a[1] + log_a) + rest * (b[1] + log_b) - whole[1])
        curvature = slope + phi * phi * (mu * mu * a[2] + rest * rest * b[2] - whole[2])
        rows = one_parameter(
            1 - 2 * slope,
            -2 * curvature,
            phi * (a[1] - b[1] + log_a - log_b + phi * (mu * a[2] - rest * b[2])),
            phi * (1 / (mu * rest) - phi * (2 * (a[2] + b[2]) + phi * (mu * a[3] + rest * b[3]))),
        )
        return chain_parameters(rows, self.link.derivatives(eta, mu, 2))

    def loglik(self, y: Array, mu: Array, weights: Array, scale: float) -> Array:
        return weights * self._log_density(y, self._working_by_mean(y, mu, False))

    def loglik_at(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return weights * self._log_density(y, self.working(y, eta))

    def _log_density(self, y: Array, rows: Working) -> Array:
        return self._log_bound() - np.log(y * (1 - y)) - 0.5 * rows.deviance

    def _saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        mass = row_weights(weights, frequencies)
        value = mass @ (self._log_bound() - np.log(y * (1 - y)))
        return Saturated(float(value), np.array([0.5 * mass.sum()]), np.zeros((1, 1)))

    def _shapes(self, mu: Array) -> tuple[Array, Array]:
        return mu * self.precision, (1 - mu) * self.precision

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        below = special.betainc(*self._shapes(mu), y)
        return below, below

    def quantile(self, p: Array | float, mu: Array, weights: Array, scale: float) -> Array:
        return special.betaincinv(*self._shapes(mu), p)

    def sample(self, rng: np.random.Generator, mu: Array, weights: Array, scale: float) -> Array:
        """Draws that would round to 0 or 1 are kept inside, so that they can be fitted again."""
        return np.clip(rng.beta(*self._shapes(mu)), *_INSIDE)


@dataclass(frozen=True)
class JointBeta(Distribution):
    """With a predictor for the precision."""

    precision: float | None = None

    name = "beta"
    default_links: ClassVar[Links] = {"mu": "logit", "precision": "log"}
    support = Beta.mean_range
    open_support = True
    remedy = Beta.remedy
    spread = "precision"
    spread_is_precision = True

    def log_density(self, y: Array, mu: Number, precision: Number) -> Number:
        rest = 1 - mu
        peaks = apply(peak_series, mu * precision) + apply(peak_series, rest * precision)
        fit = mu * (np.log(y) - np.log(mu)) + rest * (np.log1p(-y) - np.log(rest))
        return peaks - apply(peak_series, precision) + precision * fit - np.log(y * (1 - y))

    def expectation(self, mu: Number, precision: Number) -> Number:
        return mu

    def dispersion(self, mu: Array, precision: Array) -> Array:
        return mu * (1 - mu) / (1 + precision)

    def probability(self, y: Array, mu: Array, precision: Array) -> Array:
        return special.betainc(mu * precision, (1 - mu) * precision, y)

    def inverse_probability(self, p: Array, mu: Array, precision: Array) -> Array:
        return special.betaincinv(mu * precision, (1 - mu) * precision, p).clip(*_INSIDE)

    def pilot_response(self, y: Array) -> Array:
        return y.clip(1e-3, 1 - 1e-3)

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        return np.average(y, weights=weights), Beta().started(y, mu, weights).precision
