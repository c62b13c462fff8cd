"""The Tweedie distributions with a power between 1 and 2."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.base import OMITTED, TINY, row_weights
from batten.families.distribution import Distribution, Links
from batten.families.links import Between, Log
from batten.families.parametric import Parameter, ParametricFamily
from batten.families.stirling import peak
from batten.families.taylor import Number
from batten.families.tweedie_series import STRIDE, log_series, varying_log_series
from batten.families.working import ParameterWorking, Saturated, Working, one_parameter, power_working

_LEAST, _MOST = 1.01, 1.99
_POWER = Parameter("power", 1.5, (1.0, 2.0), (_LEAST + 1e-7, _MOST - 1e-7), _LEAST, _MOST)


@dataclass(frozen=True)
class Tweedie(ParametricFamily):
    """Positive responses with exact zeros: a Poisson sum of gamma variables.

    Var(y) = scale × mu^power, where `power` is between 1 and 2, and is estimated unless you give it.

    A prior weight multiplies a row's log-likelihood, as in mgcv's `tw`. Half the deviance is

        y^(2−p) / ((1 − p)(2 − p)) − y mu^(1−p) / (1 − p) + mu^(2−p) / (2 − p).
    """

    power: float = OMITTED

    name = "tweedie"
    default_link = "log"
    mean_range = (0.0, math.inf)

    def _parameters(self) -> tuple[Parameter, ...]:
        return (_POWER,)

    def joint(self) -> Distribution:
        return JointTweedie(self._fixed("power"), link=self.link)

    def _guess(self, y: Array, weights: Array) -> Array:
        """Zeros start at a tenth of the mean, so that the units of y do not matter."""
        return np.maximum(y, 0.1 * y.sum() / max(len(y), 1))

    def _first_guess(self, y: Array, mu: Array, weights: Array) -> dict[str, float]:
        return {}

    def variance(self, mu: Array) -> Array:
        return np.maximum(mu**self.power, TINY)

    def variance_slope(self, mu: Array) -> Array:
        return self.power * mu ** (self.power - 1)

    def variance_curvature(self, mu: Array) -> Array:
        return self.power * (self.power - 1) * mu ** (self.power - 2)

    def _pieces(self, y: Array, log_mu: Array) -> tuple[Array, Array, Array, Array]:
        """log y, y^(2−p), y mu^(1−p) and mu^(2−p). At y = 0 the first is 0 and the next two vanish."""
        p, zero = self.power, y == 0
        log_y = np.log(y + zero)
        pull = y * np.exp(np.minimum((1 - p) * log_mu, 705.0))  # Finite, so that y = 0 gives 0.
        return log_y, y * np.exp((1 - p) * log_y), pull, np.exp((2 - p) * log_mu)

    def _deviance(self, top: Array, pull: Array, expected: Array) -> Array:
        p = self.power
        return 2 / (1 - p) * (top - pull) - 2 / (2 - p) * (top - expected)

    def deviance(self, y: Array, mu: Array) -> Array:
        log_mu = np.log(np.where(mu == 0, TINY, mu))
        return np.maximum(self._deviance(*self._pieces(y, log_mu)[1:]), 0.0)

    def working(self, y: Array, eta: Array, slopes: bool = False) -> Working:
        if type(self.link) is not Log:
            return super().working(y, eta, slopes)
        _, top, pull, expected = self._pieces(y, eta)
        return power_working(
            np.exp(eta), self._deviance(top, pull, expected), pull, expected, self.power, slopes
        )

    def _power_slopes(self) -> tuple[float, float]:
        """The first two derivatives of the power by its free form."""
        first = (self.power - _LEAST) * (_MOST - self.power) / (_MOST - _LEAST)
        return first, first * (_LEAST + _MOST - 2 * self.power) / (_MOST - _LEAST)

    def _parameter_working(self, y: Array, eta: Array) -> ParameterWorking:
        """Each term T of the deviance has T′ = k T and T″ = (k² + k′) T by p, for a simple k."""
        mu = self.link.inverse(eta)
        log_mu = eta if type(self.link) is Log else np.log(mu)
        log_y, top, pull, expected = self._pieces(y, log_mu)
        p = self.power
        a, b = 1 / (1 - p), 1 / (2 - p)
        first, second = np.zeros(len(y)), np.zeros(len(y))
        for term, k, k_slope in (
            (2 * a * b * top, a + b - log_y, a * a + b * b),
            (-2 * a * pull, a - log_mu, a * a),
            (2 * b * expected, b - log_mu, b * b),
        ):
            first += term * k
            second += term * (k * k + k_slope)
        score, observed = pull - expected, (2 - p) * expected + (p - 1) * pull
        rate, bend = self._power_slopes()
        rows = one_parameter(
            rate * first,
            rate * rate * second + bend * first,
            -rate * log_mu * score,
            rate * (score - log_mu * observed),
        )
        return self._from_log_mean(rows, eta, mu)

    def _series(self, log_y: Array, scale: float) -> Array:
        p = self.power
        return log_series((2 - p) * log_y - np.log((2 - p) * scale), (2 - p) / (p - 1))

    def loglik(self, y: Array, mu: Array, weights: Array, scale: float) -> Array:
        if scale == 0:  # A perfect fit.
            return np.full(np.shape(y), np.inf)
        value, positive = self.deviance(y, mu) / (-2 * scale), y > 0
        log_y = np.log(y[positive])
        value[positive] += self._series(log_y, scale)[0] - log_y
        return weights * value

    def aic_scale(self, deviance: float, rows: float, weight_sum: float, scale: float) -> float:
        return scale

    def _saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        """Σ F(u, α) − log y over the positive y, by the chain rule through u = log λ and α."""
        positive = (y > 0).nonzero()[0]
        log_y, mass = np.log(y[positive]), row_weights(weights, frequencies)[positive]
        p, series = self.power, self._series(log_y, scale)
        u_slope, u_bend = 1 / (2 - p) - log_y, 1 / (2 - p) ** 2
        a_slope, a_bend = -1 / (p - 1) ** 2, 2 / (p - 1) ** 3
        value, f_u, f_a, f_uu, f_ua, f_aa = series @ mass
        _, g_u, _, g_uu, g_ua, _ = series @ (mass * u_slope)
        by_p = g_u + a_slope * f_a
        by_p2 = series[3] @ (mass * u_slope * u_slope) + a_slope * (2 * g_ua + a_slope * f_aa)
        by_p2 += u_bend * f_u + a_bend * f_a
        rate, bend = self._power_slopes()
        cross = -rate * (g_uu + a_slope * f_ua)
        hessian = np.array([[rate * rate * by_p2 + bend * by_p, cross], [cross, f_uu]])
        return Saturated(value - mass @ log_y, np.array([rate * by_p, -f_u]), hessian)

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        upto = _at_most(y, *_mixture(mu, self.power, scale / weights))
        return np.where(y > 0, upto, 0.0), upto

    def sample(self, rng: np.random.Generator, mu: Array, weights: Array, scale: float) -> Array:
        rate, shape, unit = _mixture(mu, self.power, scale / weights)
        return rng.gamma(rng.poisson(rate) * shape, unit)


@dataclass(frozen=True)
class JointTweedie(Distribution):
    """With predictors for the power, from 1.01 to 1.99, and the scale. A prior weight divides the scale."""

    power: float | None = None

    name = "tweedie"
    default_links: ClassVar[Links] = {"mu": "log", "power": Between(_LEAST, _MOST), "scale": "log"}
    support = Tweedie.mean_range
    spread = "scale"

    def log_density(self, y: Array, mu: Number, power: Number, scale: Number) -> Number:
        positive, rise, fall = y > 0, 2 - power, power - 1
        log_y, log_mu, log_scale = np.log(y + ~positive), np.log(mu), np.log(scale)
        log_unit = log_scale + np.log(rise)
        log_rate, shape = rise * log_y - log_unit, rise / fall
        # Half the deviance over the scale, in units of the Poisson mean that y itself would have.
        gap = log_mu - log_y
        misfit = np.exp(log_rate) * (np.expm1(rise * gap) + shape * np.expm1(-fall * gap))
        series = varying_log_series(np.where(positive, log_rate, 0.0), shape)
        return np.where(positive, series - misfit - log_y, -np.exp(rise * log_mu - log_unit))

    def with_precision(self, weights: Array, mu: Number, power: Number, scale: Number) -> tuple[Number, ...]:
        return mu, power, scale / weights

    def expectation(self, mu: Number, power: Number, scale: Number) -> Number:
        return mu

    def dispersion(self, mu: Array, power: Array, scale: Array) -> Array:
        return scale * mu**power

    def probability(self, y: Array, mu: Array, power: Array, scale: Array) -> Array:
        return _at_most(y, *_mixture(mu, power, scale))

    def sample(self, rng: np.random.Generator, values: Array, weights: Array, scale: float = 1.0) -> Array:
        rate, shape, unit = _mixture(*self._of_rows(values, weights))
        return rng.gamma(rng.poisson(rate) * shape, unit)

    def pilot_response(self, y: Array) -> Array:
        return Tweedie().start(y, np.ones(len(y)))

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        single = Tweedie(self.power or _POWER.initial)
        mean = np.average(y, weights=weights)
        return (
            mean,
            single.power,
            np.average(single.deviance(y, np.maximum(mu, 0.01 * mean)), weights=weights),
        )


def _mixture(mu: Array, power: Number, scale: Array) -> tuple[Array, Array, Array]:
    """The Poisson mean, and the shape and scale of each gamma variable."""
    unit = scale * mu ** (power - 1)
    return mu / ((2 - power) * unit), (2 - power) / (power - 1), (power - 1) * unit


def _at_most(y: Array, rate: Array, shape: Array, unit: Array) -> Array:
    """exp(−λ) + Σⱼ Poisson(j; λ) Gamma(y; jα), at a stride as in `tweedie_series` where λ is large."""
    y, rate, shape, unit = np.broadcast_arrays(y, rate, shape, unit)
    reach = 8 * np.sqrt(rate) + 8
    stride = np.where(rate > 100, np.maximum(np.floor(STRIDE * np.sqrt(rate / (1 + shape))), 1), 1.0)
    count = np.maximum(np.floor(rate - reach), 1)
    upto = np.exp(-rate)
    rows = np.flatnonzero(y > 0)
    while len(rows):
        j, mean = count[rows], rate[rows]
        chance = np.exp(peak(j)[0] - np.log(j) + j * np.log1p((mean - j) / j) + (j - mean))
        upto[rows] += stride[rows] * chance * special.gammainc(j * shape[rows], y[rows] / unit[rows])
        count[rows] += stride[rows]
        rows = rows[(count[rows] < mean + reach[rows]) & (count[rows] > j)]
    return np.minimum(upto, 1.0)
