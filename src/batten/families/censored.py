"""Censored regression, in the form of R's `survreg` (Kalbfleisch and Prentice 2002).

The response, or its logarithm, is mu + sigma·z for a standard z. A weight multiplies the log-likelihood.
"""

import math
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.errors import BattenError
from batten.families.distribution import Distribution, Links, weighted_sd
from batten.families.lifetimes import BETWEEN, EVENT, LEFT, RIGHT, Lifetimes
from batten.families.taylor import Number, derivatives, value_of


class Censored(Distribution):
    """z is normal, unless a subclass says otherwise."""

    default_links: ClassVar[Links] = {"mu": "identity", "sigma": "log"}
    spread = "sigma"
    censored = True
    logarithmic: ClassVar[bool] = False
    """Whether mu and sigma are those of log(y)."""

    # The standard distribution

    def standard_log_density(self, z: Number) -> Number:
        return z * z * -0.5 - 0.5 * math.log(2 * math.pi)

    def log_above(self, z: Number) -> Number:
        return special.log_ndtr(-z)

    def log_below(self, z: Number) -> Number:
        return special.log_ndtr(z)

    def standard_quantile(self, p: Array) -> Array:
        return special.ndtri(p)

    # The likelihood

    def _scaled(self, y: Array) -> Array:
        return np.log(y) if self.logarithmic else y

    def log_density(self, y: Array, mu: Number, sigma: Number) -> Number:
        """The log density of an exact value, or the log probability of what is known of a censored one."""
        lifetimes = Lifetimes.of(y)
        time, status, precision = self._scaled(lifetimes.time), lifetimes.status, 1 / sigma
        z = (time - mu) * precision
        found = self.standard_log_density(z) - np.log(sigma) - (time if self.logarithmic else 0.0)
        delayed, start = lifetimes.delayed, z
        if lifetimes.start is not None:
            # A start at the edge of the support says nothing.
            known = lifetimes.start > self.support[0]
            status, delayed = np.where((status == BETWEEN) & ~known, LEFT, status), delayed & known
            start = (np.where(known, self._scaled(lifetimes.start), time) - mu) * precision
        for code, tail in ((RIGHT, self.log_above), (LEFT, self.log_below)):
            if (own := status == code).any():
                found = np.where(own, tail(z), found)
        if (own := status == BETWEEN).any():
            found = np.where(own, self._log_between(start, z), found)
        return np.where(delayed, found - self.log_above(start), found) if delayed.any() else found

    def _log_between(self, low: Number, high: Number) -> Number:
        """From the nearer tail, whose probabilities keep their digits."""
        upper = value_of(low) > 0
        larger: Number = np.where(upper, self.log_above(low), self.log_below(high))
        smaller: Number = np.where(upper, self.log_above(high), self.log_below(low))
        return larger + np.log(-np.expm1(smaller - larger))

    @np.errstate(all="ignore")
    def cumulative_hazard(self, time: Array, eta: Array) -> tuple[Array, Array]:
        """−log P(Y > time), and its slopes by the K × n linear predictors."""
        inside = time > self.support[0]
        scaled = self._scaled(np.where(inside, time, 1.0))

        def hazard(*each: Number) -> Number:
            mu, sigma = self._at(each)  # type: ignore[arg-type]
            return -self.log_above((scaled - mu) / sigma)

        series = derivatives(hazard, eta, 1)
        slopes = np.array([series.derivative(k) for k in range(len(eta))])
        return np.where(inside, series.value, 0.0), np.where(inside, slopes, 0.0)

    def check_response(self, y: Array, weights: Array, label: str) -> None:
        time, _, start = Lifetimes.of(y)
        low = self.support[0]
        outside = np.concatenate([time[time <= low], [] if start is None else start[start < low]])
        if len(outside):
            raise BattenError(
                f"The {self.name} family needs times above 0, and `{label}` has the time {outside[0]:.15g}. "
                'Correct or leave out such rows, or use family="cox".'
            )

    def pilot_response(self, y: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._scaled(Lifetimes.of(y).time)

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        """The spread is wide enough that no row starts far out in a steep tail."""
        scaled = self.pilot_response(y)
        spread = max(weighted_sd(scaled - mu, weights), np.abs(scaled - mu).max() / 4)
        exact = np.average(Lifetimes.of(y).status == EVENT, weights=weights)
        return np.average(scaled, weights=weights), (spread or 1.0) * (2 - exact)

    # The distribution of the response before it is censored

    def probability(self, y: Array, mu: Array, sigma: Array) -> Array:
        return np.exp(self.log_below((self._scaled(y) - mu) / sigma))

    def inverse_probability(self, p: Array, mu: Array, sigma: Array) -> Array:
        scaled = mu + sigma * self.standard_quantile(p)
        return np.exp(scaled) if self.logarithmic else scaled

    @np.errstate(all="ignore")
    def cdf(self, y: Array, values: Array, weights: Array, scale: float = 1.0) -> tuple[Array, Array]:
        """For `Lifetimes`, the probabilities between which each row is known to lie, given its entry."""
        if np.ndim(y) < 2 or np.ndim(y) < np.ndim(values):
            return super().cdf(y, values, weights)
        lifetimes = Lifetimes.of(y)
        status, at = lifetimes.status, super().cdf(lifetimes.time, values, weights)[1]
        start = 0.0 if lifetimes.start is None else super().cdf(lifetimes.start, values, weights)[1]
        below = np.select([status == LEFT, status == BETWEEN], [0.0, start], at)
        gone = np.where(lifetimes.delayed, start, 0.0)
        return (below - gone) / (1 - gone), (np.where(status == RIGHT, 1.0, at) - gone) / (1 - gone)


class CensoredGaussian(Censored):
    """Tobin's (1958) model: y ~ N(mu, sigma²), of which some values are known only to be beyond a limit."""

    name = "censored_gaussian"

    def expectation(self, mu: Number, sigma: Number) -> Number:
        return mu

    def dispersion(self, mu: Array, sigma: Array) -> Array:
        return sigma * sigma


class Lognormal(Censored):
    """Positive times or amounts, which may be censored: log(y) ~ N(mu, sigma²)."""

    name = "lognormal"
    support = (0.0, math.inf)
    open_support = logarithmic = True

    def expectation(self, mu: Number, sigma: Number) -> Number:
        return np.exp(mu + sigma * sigma / 2)

    def dispersion(self, mu: Array, sigma: Array) -> Array:
        return np.expm1(sigma * sigma) * np.exp(2 * mu + sigma * sigma)


class Weibull(Censored):
    """Times to an event, which may be censored.

    P(Y > y) = exp(−(y / exp(mu))^(1/sigma)). So the shape is 1/sigma, and the scale exp(mu).
    """

    name = "weibull"
    support = (0.0, math.inf)
    open_support = logarithmic = True

    def standard_log_density(self, z: Number) -> Number:
        return z - np.exp(z)

    def log_above(self, z: Number) -> Number:
        return -np.exp(z)

    def log_below(self, z: Number) -> Number:
        """Beyond the limits it is z or 0 to every digit, and its derivatives would overflow."""
        value = value_of(z)
        return np.where(value < -40, z, np.where(value > 6, 0 * z, np.log(-np.expm1(-np.exp(z)))))

    def standard_quantile(self, p: Array) -> Array:
        return np.log(-np.log1p(-p))

    def expectation(self, mu: Number, sigma: Number) -> Number:
        return np.exp(mu + special.gammaln(1 + sigma))

    def dispersion(self, mu: Array, sigma: Array) -> Array:
        return np.exp(2 * mu) * (special.gamma(1 + 2 * sigma) - special.gamma(1 + sigma) ** 2)
