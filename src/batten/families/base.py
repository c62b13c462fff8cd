"""The interface of a family, with defaults that make a variance and a deviance enough."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from batten.arrays import Array, Index, Mask
from batten.errors import BattenError
from batten.families.calculus import differences, log_derivatives
from batten.families.inversion import invert
from batten.families.links import Identity, Link, Log, resolve_link
from batten.families.working import ParameterWorking, Saturated, Working, chain, chain_parameters

if TYPE_CHECKING:
    from batten.families.distribution import Distribution

OMITTED: Any = None
"""The default of a field that the constructor fills in."""
TINY = 1e-300
"""Stands in for 0 under a logarithm or a division whose result is then multiplied by 0."""


@dataclass(frozen=True)
class Family:
    """A response distribution with a link.

    A subclass that defines `variance` and `deviance` is a quasi-likelihood family with an unknown scale.
    Methods work row by row. Prior weights are positive: rows of weight zero are left out beforehand.
    """

    link: Link = field(default=OMITTED, kw_only=True)
    """The link. A constructor takes its name or a `Link`, and otherwise uses `default_link`."""

    name: ClassVar[str] = "custom"
    """What summaries call the family."""
    default_link: ClassVar[str | Link] = "identity"
    """The link that is used unless another is given."""
    canonical_link: ClassVar[type[Link] | None] = None
    known_scale: ClassVar[bool] = False
    """Whether the scale is 1. Otherwise it is estimated."""
    discrete: ClassVar[bool] = False
    """Whether the response is a count."""
    binomial: ClassVar[bool] = False
    """Whether y is a proportion and the weights are trials."""
    mean_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The least and the greatest value of the mean."""
    open_support: ClassVar[bool] = False
    """Whether y, like mu, must avoid the ends of `mean_range`."""
    redescends: ClassVar[bool] = False
    """Whether a row's pull on the fit fades as its residual grows, so that there can be several modes."""
    null_is_mean: ClassVar[bool] = True
    """Whether the null model takes the weighted mean of y, the best constant in an exponential family."""
    calibrated: ClassVar[bool] = False
    """Whether each fit finds its own unit for the deviance, so that only fits of one `fixed()` compare."""
    censored: ClassVar[bool] = False
    """Whether y may be the matrix of a `Surv(...)` response. See `Lifetimes`."""
    has_baseline: ClassVar[bool] = False
    """Whether a baseline hazard of any shape takes the place of the intercept, as in Cox's model."""
    remedy: ClassVar[str] = "Correct the data or choose another family."
    """What to do about a response that is out of range."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", resolve_link(self.default_link if self.link is None else self.link))

    @property
    def canonical(self) -> bool:
        """Whether the observed and the expected weights are equal."""
        return type(self.link) is self.canonical_link

    @property
    def linear(self) -> bool:
        """Whether the fit is plain least squares."""
        return False

    @property
    def has_likelihood(self) -> bool:
        """False for a quasi family, which has no log-likelihood and no AIC."""
        return type(self).loglik is not Family.loglik

    def joint(self) -> "Distribution":
        """This family in the form in which each of its parameters can have a formula."""
        raise BattenError(
            f"The {self.name} family takes one formula, for `mu`. No other parameter of it can have one."
        )

    def for_censored(self) -> "Family":
        """This family in the form that takes a `Surv(...)` response."""
        if self.censored:
            return self
        raise BattenError(
            f'The {self.name} family does not take a censored response. Use family="cox", "weibull", '
            '"lognormal" or "gaussian".'
        )

    # The response

    def check_response(self, y: Array, weights: Array, label: str) -> None:
        """Refuse a response that the family cannot produce."""
        low, high = self.mean_range
        outside = (y <= low) | (y >= high) if self.open_support else (y < low) | (y > high)
        if not outside.any():
            return
        if high == math.inf:
            needed = f"above {low:g}" if self.open_support else f"of {low:g} or more"
        else:
            needed = f"{'strictly ' if self.open_support else ''}between {low:g} and {high:g}"
        raise BattenError(
            f"The {self.name} family needs a response {needed}, "
            f"and `{label}` has the value {y[outside][0]:.15g}. {self.remedy}"
        )

    def response_warning(self, y: Array, weights: Array) -> str | None:
        """A warning about a response that can be fitted but is suspect; the same text for any rows."""
        return None

    def start(self, y: Array, weights: Array) -> Array:
        """Starting means that are valid for the family and the link."""
        with np.errstate(all="ignore"):
            mu = self._guess(y, weights)
            valid = self.is_valid(self.link.link(mu), mu)
            if valid.all():
                return mu
            spare = np.array([0.1 * np.abs(y).mean(), 0.5, *self.link.inverse(np.array([1.0, -1.0]))])
            spare = spare[self.is_valid(self.link.link(spare), spare)]
        if not len(spare):
            raise BattenError(f"The {self.link.name} link gives no mean that the {self.name} family allows.")
        return np.where(valid, mu, spare[0])

    def _guess(self, y: Array, weights: Array) -> Array:
        return y

    def is_valid(self, eta: Array, mu: Array) -> Mask:
        """Where eta is inside the link's bounds and mu inside the family's range."""
        (least, most), (low, high) = self.link.bounds, self.mean_range
        return (eta > least) & (eta < most) & (mu > low) & (mu < high)

    # Fitting

    def variance(self, mu: Array) -> Array:
        """V(mu), where Var(y) = scale × V(mu) / weight."""
        raise BattenError(f"The family `{type(self).__name__}` needs a method `variance(mu)`.")

    def deviance(self, y: Array, mu: Array) -> Array:
        """The unit deviance, 2 ∫ (y − t) / V(t) dt from mu to y."""
        raise BattenError(f"The family `{type(self).__name__}` needs a method `deviance(y, mu)`.")

    def deviance_at(self, y: Array, eta: Array) -> Array:
        """`deviance` by the linear predictor. Override it if mu can round to an end of its range."""
        return self.deviance(y, self.link.inverse(eta))

    def prediction_loss(self, y: Array, mu: Array) -> Array:
        """What scores a prediction of a new row, in the same unit for every fit."""
        return self.deviance(y, mu)

    def variance_slope(self, mu: Array) -> Array:
        """V′(mu)."""
        return self._variance_differences(mu)[0]

    def variance_curvature(self, mu: Array) -> Array:
        """V″(mu)."""
        return self._variance_differences(mu)[1]

    def _variance_differences(self, mu: Array) -> tuple[Array, ...]:
        return differences(self.variance, mu, self.mean_range, np.where(mu == 0, 1.0, np.abs(mu)))

    def working(self, y: Array, eta: Array, slopes: bool = False) -> Working:
        """The deviance and its derivatives by eta. Call it under `np.errstate(all="ignore")`."""
        mu = self.link.inverse(eta)
        rows = self._working_by_mean(y, mu, slopes)
        if type(self.link) is not Identity:
            rows = chain(rows, self.link.derivatives(eta, mu, 3 if slopes else 2))
        if self.canonical:
            rows = rows._replace(observed=rows.expected, observed_slope=rows.expected_slope)
        return rows._replace(deviance=np.where(self.is_valid(eta, mu), rows.deviance, np.nan))

    def _working_by_mean(self, y: Array, mu: Array, slopes: bool) -> Working:
        """Derivatives by mu, from score = (y − mu) / V (Wood 2017, section 3.1.2)."""
        residual, expected = y - mu, 1 / self.variance(mu)
        growth = self.variance_slope(mu) * expected
        score = residual * expected
        working = (mu, self.deviance(y, mu), score, expected + score * growth, expected)
        if not slopes:
            return Working(*working)
        expected_slope = -expected * growth
        bend = self.variance_curvature(mu) * expected - 2 * growth * growth
        return Working(*working, 2 * expected_slope + score * bend, expected_slope)

    def _from_log_mean(self, rows: ParameterWorking, eta: Array, mu: Array) -> ParameterWorking:
        """Turn a score and a weight by log(mu) into those by eta."""
        if type(self.link) is Log:
            return rows
        return chain_parameters(rows, log_derivatives(mu, self.link.derivatives(eta, mu, 2)))

    # The likelihood

    def loglik(self, y: Array, mu: Array, weights: Array, scale: float) -> Array:
        """Each row's log density, with the prior weights as they enter R's AIC. NaN for a quasi family."""
        return np.full(np.shape(y), np.nan)

    def loglik_at(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        """`loglik` by the linear predictor, as for `deviance_at`."""
        return self.loglik(y, self.link.inverse(eta), weights, scale)

    def aic_scale(self, deviance: float, rows: float, weight_sum: float, scale: float) -> float:
        """The scale at which R's AIC evaluates `loglik`. `rows` and `weight_sum` count frequencies."""
        return 1.0 if self.known_scale else deviance / weight_sum

    def saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        """ls, where the log-likelihood is ls − Σ weights × `working().deviance` / (2 scale).

        The default is the extended quasi-likelihood, −Σ log(scale / weight) / 2 (Nelder and Pregibon 1987),
        less its terms in y alone. A known scale needs only a constant: the likelihood at mu = y, if any.
        """
        if self.known_scale:
            value = total(self.loglik(y, y, weights, 1.0), frequencies) if self.has_likelihood else 0.0
            return Saturated(value, np.zeros(0), np.zeros((0, 0)))
        rows = len(y) if frequencies is None else frequencies.sum()
        value = 0.5 * (total(np.log(weights), frequencies) - rows * np.log(scale))
        return Saturated(value, np.array([-0.5 * rows]), np.zeros((1, 1)))

    # Parameters: none here. See `ParametricFamily`.

    @property
    def parameters(self) -> dict[str, float]:
        """The family's own parameters by name, whether estimated or fixed."""
        return {}

    def scale_parameter(self, scale: float) -> dict[str, float]:
        """An unknown scale as a parameter, by the name that it has in `joint()`."""
        return {"scale": scale}

    @property
    def free(self) -> Array:
        """The estimated parameters, on an unconstrained scale."""
        return np.zeros(0)

    @property
    def free_bounds(self) -> tuple[Array, Array]:
        """The least and the greatest values of `free` worth trying."""
        return np.zeros(0), np.zeros(0)

    def with_free(self, values: Array) -> Self:
        """This family at other values of `free`."""
        return self

    def started(self, y: Array, mu: Array, weights: Array) -> Self:
        """This family with its estimated parameters guessed from the means of a pilot fit."""
        return self

    def fixed(self) -> Self:
        """This family with every parameter held at its current value."""
        return self

    def parameter_working(self, y: Array, eta: Array) -> ParameterWorking:
        """The derivatives of `working` by `free`."""
        none = np.zeros((0, len(y)))
        return ParameterWorking(none, np.zeros((0, 0, len(y))), none, none)

    # The distribution

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        """P(Y < y) and P(Y ≤ y)."""
        raise BattenError(
            f"The {self.name} family gives a mean and a variance but no distribution, which quantile "
            "residuals, prediction intervals and simulation need. Fit a family that has one, such as "
            "negative_binomial for counts or beta for proportions."
        )

    def quantile(self, p: Array | float, mu: Array, weights: Array, scale: float) -> Array:
        """The least y with P(Y ≤ y) ≥ p."""
        shape = np.broadcast(p, mu, weights).shape
        p, mu, weights = (np.broadcast_to(each, shape).ravel() for each in (p, mu, weights))

        def at_most(y: Array, rows: Index) -> Array:
            return self.cdf(y, mu[rows], weights[rows], scale)[1]

        with np.errstate(all="ignore"):
            spread = np.sqrt(scale * self.variance(mu) / weights)
            return invert(at_most, p, mu, spread, self.mean_range, self.discrete).reshape(shape)

    def sample(self, rng: np.random.Generator, mu: Array, weights: Array, scale: float) -> Array:
        """One new response for each mean."""
        return self.quantile(rng.random(np.shape(mu)), mu, weights, scale)


def total(values: Array, frequencies: Array | None) -> Any:
    """The sum over the last axis, with each row counted `frequencies` times."""
    return values.sum(axis=-1) if frequencies is None else values @ frequencies


def row_weights(weights: Array, frequencies: Array | None) -> Array:
    """What multiplies each row's log-likelihood, in a family whose prior weights act as frequencies do."""
    return weights if frequencies is None else weights * frequencies


def is_whole(values: Array, tolerance: float) -> bool:
    """Whether every value is within `tolerance` of an integer."""
    return not (np.abs(values - np.rint(values)) > tolerance).any()
