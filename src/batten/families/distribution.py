"""Families given by their log density, in which every parameter has a linear predictor."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from batten.arrays import Array, Index
from batten.errors import BattenError, unknown
from batten.families import numerical
from batten.families.base import Family
from batten.families.inversion import invert
from batten.families.links import Identity, Link, Log, resolve_link
from batten.families.taylor import Number, Taylor, derivatives

Links: TypeAlias = Mapping[str, str | Link]
Ranges: TypeAlias = Mapping[str, tuple[float, float]]

TAYLOR_ROWS = 8192
"""How many rows are differentiated at a time, so that their polynomials stay in the processor's cache."""
COLLAPSED = 1e-5
"""In a fit that has not converged, a spread of this share of the typical one has run away towards zero."""
COLLAPSED_TO_ROUNDING = 1e-12
"""At this share it has done so even if the fit seems to have converged."""


class JointWorking(NamedTuple):
    """Each row's log-likelihood l with its derivatives by the K linear predictors. Rows are the last axis."""

    loglik: Array
    score: Array
    """∂l/∂etaₖ."""
    observed: Array
    """Wₖₗ = −∂²l/∂etaₖ∂etaₗ for each pair k ≤ l, in the order (0, 0), (0, 1), …, (1, 1), …"""
    weight_slope: Array | None = None
    """Σₖₗ hₖₗ·∂Wₖₗ/∂etaₘ for each m, where h is the symmetric matrix of leverages that was given."""

    def times(self, weights: Array | None) -> "JointWorking":
        """That of the log-likelihood times these weights."""
        if weights is None:
            return self
        slope = None if self.weight_slope is None else self.weight_slope * weights
        return JointWorking(self.loglik * weights, self.score * weights, self.observed * weights, slope)


@dataclass(frozen=True)
class Distribution(Family):
    """A family whose parameters can each have a formula.

    A subclass needs only `default_links` and `log_density`. It may add closed forms for `expectation`,
    `dispersion`, `probability` and `inverse_probability`, which are otherwise worked out numerically. Those
    methods take the parameters one by one, in the order of `default_links`.

    The methods that models call take `values` where `Family`'s take mu: a K × n array with a row for each of
    `predictors`, on the parameters' natural scales.
    """

    further_links: tuple[tuple[str, Link], ...] = field(default=(), kw_only=True)
    """The links that were chosen for parameters after the first."""

    default_links: ClassVar[Links] = {}
    """The parameters in order, each with its link."""
    support: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The range of the response."""
    known_scale = True
    null_is_mean = False
    categorical: ClassVar[bool] = False
    """Whether the response is a class. See `Classes`."""
    formula_serves_all: ClassVar[bool] = False
    """Whether a parameter with no formula of its own takes the first, where otherwise it is a constant."""
    spread: ClassVar[str | None] = None
    """The parameter that makes the likelihood infinite by falling to zero on tied responses."""
    spread_is_precision: ClassVar[bool] = False
    """Whether it does so by growing instead."""

    def __init_subclass__(cls) -> None:
        cls.mean_range = cls.support
        if "default_links" in vars(cls):
            cls.default_link = next(iter(cls.default_links.values()))

    # The parameters

    @cached_property
    def links(self) -> dict[str, Link]:
        """The link of each parameter that has a linear predictor, in order."""
        if not self.default_links:
            raise BattenError(
                f"The family `{type(self).__name__}` needs `default_links` to name its parameters, as in "
                '`default_links = {"mu": "identity", "sigma": "log"}`.'
            )
        chosen = {
            **self._default_links(),
            next(iter(self.default_links)): self.link,
            **dict(self.further_links),
        }
        return {name: resolve_link(link) for name, link in chosen.items() if name not in self.parameters}

    def _default_links(self) -> Links:
        return self.default_links

    @property
    def parameters(self) -> dict[str, float]:
        """Those that are fixed: by a field of the same name that is not None."""
        given = {name: getattr(self, name, None) for name in self.default_links}
        return {name: value for name, value in given.items() if isinstance(value, int | float)}

    @property
    def predictors(self) -> tuple[str, ...]:
        """The parameters that have a linear predictor. Any that the user has fixed are in `parameters`."""
        return tuple(self.links)

    @property
    def modelled(self) -> tuple[str, ...]:
        """Those of `predictors` that may have a formula. The rest are always constants."""
        return self.predictors

    @property
    def cut_names(self) -> list[str]:
        """For ordered classes, the names of the cut points between them."""
        return []

    @cached_property
    def mean_is_first(self) -> bool:
        """Whether the first parameter is the response's mean, as `expectation` shows by giving it back."""
        if self.categorical or type(self).expectation is Distribution.expectation:
            return False
        parameters = self._complete(list(np.full((len(self.predictors), 1), 0.5)))
        with np.errstate(all="ignore"):
            return self.expectation(*parameters) is parameters[0]

    def joint(self) -> Self:
        return self

    def with_links(self, links: Links) -> Self:
        """This family with other links for these parameters."""
        for name in links:
            if name not in self.modelled:
                raise unknown(f"parameter of the {self.name} family called", name, self.modelled)
        further = dict(self.further_links) | {name: resolve_link(link) for name, link in links.items()}
        first = further.pop(self.predictors[0], self.link)
        return replace(self, link=first, further_links=tuple(further.items()))

    def values(self, eta: Array) -> Array:
        """The parameters at these K × n linear predictors."""
        return np.array([link.inverse(each) for link, each in zip(self.links.values(), eta, strict=True)])

    # What a subclass defines

    def log_density(self, y: Array, *parameters: Any, **unused: Any) -> Number:
        """log f(y), written with arithmetic, NumPy and scipy.special so that it can be differentiated.

        It is NaN or −∞ where the parameters are not valid.
        """
        raise BattenError(f"The family `{type(self).__name__}` needs a method `log_density(y, ...)`.")

    def expectation(self, *parameters: Any, **unused: Any) -> Number:
        """E(y), written like `log_density`."""
        return numerical.expectation(self, parameters)

    def dispersion(self, *parameters: Any, **unused: Any) -> Array:
        """Var(y)."""
        return numerical.variance(self, parameters)

    def probability(self, y: Array, *parameters: Any, **unused: Any) -> Array:
        """P(Y ≤ y), for y within the support. For counts, y is whole."""
        return numerical.probability(self, y, parameters)

    def inverse_probability(self, p: Array, *parameters: Any, **unused: Any) -> Array:
        """The least y with P(Y ≤ y) ≥ p."""
        if type(self).probability is Distribution.probability:
            return numerical.quantile(self, p, parameters)

        def at_most(y: Array, rows: Index) -> Array:
            return self.probability(y, *(each[rows] for each in parameters))

        centre, spread = self.expectation(*parameters), np.sqrt(self.dispersion(*parameters))
        return invert(at_most, p, centre, spread, self.support, self.discrete)

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        """A rough constant for every parameter, from some rows and a pilot fit `mu` of the first."""
        return numerical.initial(self, y, weights)

    def pilot_response(self, y: Array) -> Array | None:
        """A guess at the first parameter from each row's own response, if there is such a guess."""
        return None

    def with_precision(self, weights: Array, *parameters: Any, **unused: Any) -> tuple[Number, ...] | None:
        """The parameters of rows with these prior weights; None if a weight multiplies the log-likelihood."""
        return None

    @property
    def weights_are_precisions(self) -> bool:
        return type(self).with_precision is not Distribution.with_precision

    # Fitting

    @property
    def canonical(self) -> bool:
        return False

    @property
    def concave(self) -> bool:
        """Whether the log density is known to be concave in the linear predictors."""
        return False

    @property
    def has_likelihood(self) -> bool:
        return True

    @property
    def may_diverge(self) -> tuple[str, ...]:
        """The predictors that have no unit, and whose best value may be infinite."""
        # A mean can be zero at best only if a response can be.
        at_edge = np.isfinite(self.support).any() and not self.open_support
        never = (self.spread, None if at_edge else self.predictors[0])
        return tuple(name for name, link in self.links.items() if link.saturates and name not in never)

    def row_constants(self, y: Array) -> tuple[Index, ...] | None:
        """For a density that meets only a few of many constant predictors in each row: which ones, or −1.

        `joint_working` then has the first predictor and these few as its predictors. They count from the
        second predictor.
        """
        return None

    def joint_working(
        self, y: Array, eta: Array, weights: Array | None = None, leverage: Array | None = None
    ) -> JointWorking:
        """The log-likelihood and its derivatives. Call it under `np.errstate(all="ignore")`.

        `leverage` has a row for each pair of predictors, and asks for `weight_slope`.
        """
        count, rows = eta.shape
        pairs = list(combinations_with_replacement(range(count), 2))
        slope = None if leverage is None else np.empty((count, rows))
        found = JointWorking(np.empty(rows), np.empty((count, rows)), np.empty((len(pairs), rows)), slope)
        for start in range(0, rows, TAYLOR_ROWS):
            part = slice(start, start + TAYLOR_ROWS)
            loglik = partial(self._loglik_by_eta, y[part], None if weights is None else weights[part])
            series = derivatives(loglik, eta[:, part], 2 if leverage is None else 3)
            found.loglik[part] = series.value
            for k in range(count):
                found.score[k, part] = series.derivative(k)
            for row, pair in zip(found.observed, pairs, strict=True):
                np.negative(series.derivative(*pair), out=row[part])
            if leverage is not None and slope is not None:
                slope[:, part] = -series.third_derivatives_dot(leverage[:, part], count)
        return found

    def _loglik_by_eta(self, y: Array, weights: Array | None, *eta: Taylor) -> Number:
        return self._loglik(y, weights, self._at(eta))

    def _at(self, eta: tuple[Taylor, ...]) -> tuple[Number, ...]:
        return self._complete(
            [_inverse(link, each) for link, each in zip(self.links.values(), eta, strict=True)]
        )

    def _loglik(self, y: Array, weights: Array | None, parameters: tuple[Number, ...]) -> Number:
        if weights is None:
            return self.log_density(y, *parameters)
        if (adjusted := self.with_precision(weights, *parameters)) is not None:
            return self.log_density(y, *adjusted)
        return self.log_density(y, *parameters) * weights

    def _complete(self, values: Array | list[Number]) -> tuple[Number, ...]:
        """Every parameter in order: those that have predictors, with any that are fixed."""
        if not self.parameters:
            return tuple(values)
        found = dict(zip(self.predictors, values, strict=True))
        found |= {name: np.full(len(values[0]), value) for name, value in self.parameters.items()}
        return tuple(found[name] for name in self.default_links)

    def _of_rows(self, values: Array, weights: Array) -> tuple[Array, ...]:
        parameters = self._complete(values)
        return self.with_precision(weights, *parameters) or parameters

    def runaway(self, ranges: Ranges, start: Mapping[str, float], converged: bool) -> str | None:
        """Why a fit has no maximum, from each parameter's least and greatest fitted values, and its first."""
        if self.spread is None or self.spread not in ranges:
            return None
        (least, most), typical = ranges[self.spread], start[self.spread]
        if (typical / most if self.spread_is_precision else least / typical) > (
            COLLAPSED_TO_ROUNDING if converged else COLLAPSED
        ):
            return None
        way = "grows without limit" if self.spread_is_precision else "shrinks to zero"
        return (
            f"The fit has no maximum: `{self.spread}` {way} for rows whose responses are tied or fitted "
            f"exactly, such as a level with one row. Give `{self.spread}` a simpler formula, merge such "
            "levels, or use a family that allows ties."
        )

    # What models call

    @np.errstate(all="ignore")
    def loglik(self, y: Array, values: Array, weights: Array, scale: float = 1.0) -> Array:
        return self._loglik(y, weights, self._complete(values))

    @np.errstate(all="ignore")
    def mean(self, values: Array) -> Array:
        """E(y) in each row."""
        return self.expectation(*self._complete(values))

    @np.errstate(all="ignore")
    def mean_slopes(self, eta: Array) -> Array:
        """∂E(y)/∂etaₖ, as K × n."""
        series = derivatives(lambda *each: self.expectation(*self._at(each)), eta, 1)
        return np.array([series.derivative(k) for k in range(len(eta))])

    @np.errstate(all="ignore")
    def variance(self, values: Array) -> Array:
        """Var(y) in each row, for a prior weight of one."""
        return self.dispersion(*self._complete(values))

    @np.errstate(all="ignore")
    def cdf(self, y: Array, values: Array, weights: Array, scale: float = 1.0) -> tuple[Array, Array]:
        y, *parameters = np.broadcast_arrays(y, *self._of_rows(values, weights))
        low, high = self.support

        def at_most(y: Array) -> Array:
            inside = (y >= low) & (y < high)
            out = np.where(np.isnan(y), np.nan, y >= high)
            out[inside] = self.probability(y[inside], *(each[inside] for each in parameters))
            return out.clip(0.0, 1.0)

        if self.discrete:
            return at_most(np.ceil(y) - 1), at_most(np.floor(y))
        upto = at_most(y)
        return np.where(y <= low, 0.0, upto), upto

    @np.errstate(all="ignore")
    def quantile(self, p: Array | float, values: Array, weights: Array, scale: float = 1.0) -> Array:
        arrays = np.broadcast_arrays(p, *self._of_rows(values, weights))
        return self.inverse_probability(*(each.ravel() for each in arrays)).reshape(arrays[0].shape)

    def sample(self, rng: np.random.Generator, values: Array, weights: Array, scale: float = 1.0) -> Array:
        return self.quantile(rng.random(values.shape[1:]), values, weights)


def values_at(family: Family, eta: Array) -> Array:
    """What the family's `cdf`, `quantile` and `sample` take: the mean, or a `Distribution`'s parameters."""
    return family.values(eta) if isinstance(family, Distribution) else family.link.inverse(eta)


def mean_at(family: Family, eta: Array) -> Array:
    """E(y) at the linear predictor or predictors. For classes it is classes × n."""
    return family.mean(family.values(eta)) if isinstance(family, Distribution) else family.link.inverse(eta)


def _inverse(link: Link, eta: Taylor) -> Number:
    """The parameter at a linear predictor. It is NaN outside the link's bounds."""
    if type(link) is Identity:
        return eta
    if type(link) is Log:
        return np.exp(eta)
    low, high = link.bounds
    value = np.where((eta.value > low) & (eta.value < high), link.inverse(eta.value), np.nan)
    return eta.compose((value, *link.derivatives(eta.value, value, eta.order)))


def weighted_sd(residuals: Array, weights: Array) -> float:
    """The root mean square, for a starting value."""
    return math.sqrt(np.average(residuals * residuals, weights=weights))
