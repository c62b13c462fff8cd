"""Student's t distribution with a location and a scale."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.errors import BattenError
from batten.families.base import OMITTED, total
from batten.families.distribution import Distribution, Links
from batten.families.elementary import peak_series
from batten.families.links import Above, Identity
from batten.families.parametric import Parameter, ParametricFamily
from batten.families.stirling import peak
from batten.families.taylor import Number, apply
from batten.families.working import ParameterWorking, Saturated, Working, chain_parameters

_SIGMA = Parameter("sigma", 1.0, allowed=(0.0, math.inf), searched=(1e-50, 1e50))


@dataclass(frozen=True)
class ScaledT(ParametricFamily):
    """Measurements with outliers or heavy tails: (y − mu) / sigma ~ t(df).

    `df` and `sigma` are estimated unless you give them, and an estimated `df` stays above `min_df`. A prior
    weight multiplies a row's log-likelihood.

    The deviance is (ν + 1) log(1 + (y − mu)² / (ν σ²)) (Wood, Pya and Säfken 2016).
    """

    df: float = OMITTED
    sigma: float = OMITTED
    min_df: float = field(default=3.0, kw_only=True)
    """An estimated `df` stays above this."""

    name = "scaled_t"
    null_is_mean = False
    redescends = True
    known_scale = True

    def _parameters(self) -> tuple[Parameter, ...]:
        floor = self.min_df
        if not (isinstance(floor, int | float) and 0 <= floor < 1e6):
            raise BattenError(
                f"The scaled_t family's `min_df` must be a number from 0 to 1e6, not {floor!r}."
            )
        return Parameter("df", floor + 5, (0.0, math.inf), (floor + 1e-6, 1e8), floor), _SIGMA

    def joint(self) -> Distribution:
        return JointScaledT(self._fixed("df"), self._fixed("sigma"), min_df=self.min_df, link=self.link)

    def _first_guess(self, y: Array, mu: Array, weights: Array) -> dict[str, float]:
        """σ from the median absolute residual, or from the spread of y if most residuals are 0."""
        typical = np.median(np.abs(y - mu)) or np.std(y) or np.nan
        return {"sigma": typical / special.stdtrit(self.df, 0.75)}

    def variance(self, mu: Array) -> Array:
        """σ² ν / (ν − 2); or σ² for ν ≤ 2, where the variance is infinite."""
        return np.full_like(mu, self.sigma**2 * (self.df / (self.df - 2) if self.df > 2 else 1.0))

    def variance_slope(self, mu: Array) -> Array:
        return np.zeros_like(mu)

    def deviance(self, y: Array, mu: Array) -> Array:
        return (self.df + 1) * np.log1p(np.square((y - mu) / self.sigma) / self.df)

    def _pieces(self, residual: Array) -> tuple[Array, Array]:
        """With t = ν σ² + residual²: (ν + 1) / t, and residual² / t."""
        square = residual * residual
        inverse = 1 / (self.df * self.sigma**2 + square)
        return (self.df + 1) * inverse, square * inverse

    def _working_by_mean(self, y: Array, mu: Array, slopes: bool) -> Working:
        residual = y - mu
        weight, share = self._pieces(residual)
        score = weight * residual
        expected = np.full_like(mu, (self.df + 1) / ((self.df + 3) * self.sigma**2))
        working = (mu, self.deviance(y, mu), score, weight * (1 - 2 * share), expected)
        if not slopes:
            return Working(*working)
        return Working(*working, score * weight * (6 - 8 * share) / (self.df + 1), np.zeros_like(mu))

    def _parameter_working(self, y: Array, eta: Array) -> ParameterWorking:
        """The parameters act through ν + 1 and s = log(ν σ²), and d share / ds = −share (1 − share)."""
        mu, df = self.link.inverse(eta), self.df
        residual = y - mu
        weight, share = self._pieces(residual)
        rest, score, deviance = 1 - share, weight * residual, self.deviance(y, mu)
        by_s = -(df + 1) * share
        by_s2, score_by_s = -by_s * rest, -score * rest
        observed_by_s = weight * rest * (4 * share - 1)
        # How log(ν + 1) and s move with log(ν − min_df); s moves twice as fast as log σ.
        a, b = (df - self.min_df) / (df + 1), (df - self.min_df) / df
        cross = 2 * (a * by_s + b * by_s2)
        rows = ParameterWorking(
            np.array([a * deviance + b * by_s, 2 * by_s]),
            np.array(
                [[a * deviance + b * (2 * a + 1 - b) * by_s + b * b * by_s2, cross], [cross, 4 * by_s2]]
            ),
            np.array([a * score + b * score_by_s, 2 * score_by_s]),
            np.array([a * weight * (1 - 2 * share) + b * observed_by_s, 2 * observed_by_s]),
        )
        return (
            rows if type(self.link) is Identity else chain_parameters(rows, self.link.derivatives(eta, mu, 2))
        )

    def _log_height(self) -> tuple[float, float, float]:
        """log Γ((ν + 1)/2) − log Γ(ν/2) − log(σ √(πν)), and two derivatives by ν."""
        df = self.df
        ends = peak(np.array([df / 2, (df + 1) / 2]))
        value, first, second, _ = ends[:, 0] - ends[:, 1]
        log_ratio = math.log1p(1 / df)
        return (
            value + 0.5 * ((df + 1) * log_ratio - 1 - math.log(2 * math.pi)) - math.log(self.sigma),
            0.5 * (first + log_ratio - 1 / df),
            0.25 * second + 0.5 / (df * df * (df + 1)),
        )

    def loglik(self, y: Array, mu: Array, weights: Array, scale: float) -> Array:
        return weights * (self._log_height()[0] - 0.5 * self.deviance(y, mu))

    def _saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        value, first, second = self._log_height()
        mass, rate = total(weights, frequencies), self.df - self.min_df
        hessian = np.diag([rate * (first + rate * second), 0.0])
        return Saturated(mass * value, mass * np.array([rate * first, -1.0]), mass * hessian)

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        below = special.stdtr(self.df, (y - mu) / self.sigma)
        return below, below

    def quantile(self, p: Array | float, mu: Array, weights: Array, scale: float) -> Array:
        return mu + self.sigma * special.stdtrit(self.df, p)

    def sample(self, rng: np.random.Generator, mu: Array, weights: Array, scale: float) -> Array:
        return mu + self.sigma * rng.standard_t(self.df, np.shape(mu))


@dataclass(frozen=True)
class JointScaledT(Distribution):
    """With predictors for log(sigma) and log(df − min_df)."""

    df: float | None = None
    sigma: float | None = None
    min_df: float = field(default=3.0, kw_only=True)

    name = "scaled_t"
    default_links: ClassVar[Links] = {"mu": "identity", "sigma": "log", "df": "log"}
    spread = "sigma"

    def _default_links(self) -> Links:
        return {**self.default_links, "df": Above(self.min_df)}

    def log_density(self, y: Array, mu: Number, sigma: Number, df: Number) -> Number:
        half, inverse = 0.5 * df, 1 / df
        height = (
            apply(peak_series, half) - apply(peak_series, half + 0.5) - 0.5 * math.log(2 * math.pi * math.e)
        )
        fall = np.log1p(inverse) - np.log1p(np.square(y - mu) * sigma**-2 * inverse)
        return (half + 0.5) * fall + height - np.log(sigma)

    def expectation(self, mu: Number, sigma: Number, df: Number) -> Number:
        return mu

    def dispersion(self, mu: Array, sigma: Array, df: Array) -> Array:
        """As for `ScaledT`, it is σ² where the variance is infinite."""
        return sigma * sigma * np.where(df > 2, df / (df - 2), 1.0)

    def probability(self, y: Array, mu: Array, sigma: Array, df: Array) -> Array:
        return special.stdtr(df, (y - mu) / sigma)

    def inverse_probability(self, p: Array, mu: Array, sigma: Array, df: Array) -> Array:
        return mu + sigma * special.stdtrit(df, p)

    def pilot_response(self, y: Array) -> Array:
        return y

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        started = ScaledT(min_df=self.min_df).started(y, mu, weights)
        return float(np.median(y)), started.sigma, started.df
