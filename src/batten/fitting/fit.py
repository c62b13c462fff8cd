"""A fit as plain data, with the quantities that follow from it at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from batten.arrays import Array
from batten.data import Source
from batten.design.design import Design
from batten.design.frame import Frame, Rows
from batten.design.random_terms import bars
from batten.engine.penalty import Penalties
from batten.engine.problem import Solution
from batten.engine.symmetric import Symmetric
from batten.errors import BattenError, unknown
from batten.families import Family
from batten.fitting.goodness import Goodness, Null, goodness, log_likelihood, null_model, saturated_likelihood
from batten.fitting.profile import Profile, column_means, column_ranges, profile_columns
from batten.formula import Formula, column_names
from batten.formula.survival import is_surv
from batten.learning.omissions import count_missing
from batten.learning.request import Data, Request
from batten.learning.training import FEW_ROWS, raw_source

if TYPE_CHECKING:
    from batten.fitting.serial import Serial

T = TypeVar("T")
F = TypeVar("F", bound="Fit")
LEAST_SKEW = -0.9
"""Fletcher's estimate is Pearson's over 1 + s, where s is the mean of (y − mu)·V′/V. This keeps it finite."""


def stored(name: str) -> Callable[[Callable[[F], T]], Callable[[F], T]]:
    """Marks a result that a loaded model reads from its file, as it has no rows, X'WX or penalty matrices.

    `name` is its entry in the table of `storage/results.py`. A fresh fit computes it once, so callers
    must not change what they are given.
    """

    def decorate(compute: Callable[[F], T]) -> Callable[[F], T]:
        @wraps(compute)
        def result(view: F) -> T:
            fit = view.whole
            if name not in fit.results:
                return fit.computed_once(name, compute)
            if fit.results[name] is None:
                raise BattenError(f"This needs `{name}`, which the model's file lacks. Fit the model again.")
            return fit.results[name]

        return result

    return decorate


class NonlinearParts(NamedTuple):
    """What backfitting knows of each curve's departure from a line."""

    df: Array
    rises: Array
    """How much the weighted residual sum of squares rises without it."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """`goodness`, `null`, `profile` and `means` each take a pass over the data when first asked for."""

    request: Request
    formula: Formula
    frame: Frame
    design: Design
    penalties: Penalties
    solution: Solution
    rows: int
    total: float
    """The rows, counting frequencies."""
    kinds: dict[str, str]
    data: Data | None
    """None for a model that was loaded from a file."""
    estimator: Callable[[Request, Data, bool], "Fit"]
    """Makes a fit of this kind from a request and its data, with a trace or without."""
    nonlinear: NonlinearParts | None = None
    serial: "Serial | None" = field(default=None, kw_only=True)
    """None if the rows are taken to be independent."""
    results: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    """What that file held of the results that are marked `stored`."""
    sampled_ranges: dict[str, tuple[float, float]] | None = field(default=None, kw_only=True)
    """For data that is read in pieces, `ranges` of a sample. They spare most predictions a pass over it."""

    @property
    def whole(self) -> "Fit":
        """The fit of which this may be a view. See `fitting/joint.py` for the next few."""
        return self

    @property
    def formulas(self) -> list[Formula]:
        return [self.formula]

    @property
    def shows_response(self) -> bool:
        """Whether the rows' responses are on the scale of its predictions."""
        return not is_surv(self.frame.response.expr)

    def view(self, parameter: object = None, type: str = "response") -> "Fit":
        """The fit with one linear predictor whose predictions are those of this parameter."""
        if parameter not in (None, "mu"):
            raise unknown("parameter with a linear predictor called", parameter, ["mu"])
        return self

    def predictor(self, parameter: object = None) -> "Fit":
        """The view that has the terms of this parameter's formula, or by default of the first."""
        return self.view_of_term("", parameter)[0]

    def view_of_term(self, term: Any, parameter: object = None) -> tuple["Fit", Any]:
        """The view that has this term, and the term's name there."""
        return self.view(parameter), term

    @property
    def predictor_views(self) -> list["Fit"]:
        """A view for each parameter that can have a formula."""
        return [self]

    def refit(self, request: Request | None = None, data: Data | None = None) -> "Fit":
        """A fresh fit, with another request or other data."""
        return self.estimator(request or self.request, data or self.training_data(), False)

    def computed_once(self, name: str, compute: Callable[[Any], T]) -> T:
        """`compute` of this fit, which is remembered under the name."""
        computed = vars(self).setdefault("_computed", {})
        if name not in computed:
            try:
                computed[name] = compute(self)
            except (ArithmeticError, ValueError) as error:
                if self.data is not None or isinstance(error, BattenError):
                    raise
                raise BattenError(
                    f"`{name}` cannot be worked out from the sums in the model's file ({error}). "
                    "Copy the file again, or fit the model again."
                ) from error
        return computed[name]

    def training_data(self) -> Data:
        if self.data is None:
            raise BattenError(
                "This needs the training rows, and a saved model has none. Fit the model again."
            )
        return self.data

    def source(self) -> Source[Rows]:
        """The training rows, in chunks."""
        return raw_source(self.training_data(), self.frame.selection).map(self.frame)

    def responses(self) -> Source[Rows]:
        """The training rows, for sums that need no predictor. If no row is left out, none is read."""
        data, frame = self.training_data(), self.frame
        if data.table.rows != self.rows:
            return self.source()
        used = (frame.response.expr, *frame.offsets, frame.selection.weights, frame.selection.frequencies)
        names = tuple({name: None for expr in used if expr is not None for name in column_names(expr)})
        selection = replace(frame.selection, names=names, subset=None)
        frame = replace(frame, selection=selection, variables=(), grouping=(), order=())
        return raw_source(data, selection).map(frame)

    def eta(self, rows: Rows) -> Array:
        """The linear predictor of training rows."""
        return linear_predictor(self.design, self.solution.coef, rows)

    @property
    def family(self) -> Family:
        """The family and link, with any parameters at their estimates."""
        return self.solution.family

    @property
    def converged(self) -> bool:
        return bool(self.solution.converged)

    @property
    def nobs(self) -> int | float:
        """The number of rows used, counting frequencies."""
        return int(self.total) if self.total == int(self.total) else self.total

    @property
    def informative_rows(self) -> float:
        """The n of Schwarz's criterion. For Cox's model it is the events (Volinsky and Raftery 2000)."""
        return self.total

    @property
    def independent(self) -> "Fit":
        """The fit as one of independent rows, whose residuals can be judged one by one."""
        return self

    def levelled(self, coef: Array) -> Array:
        """Other coefficients, with any level that the likelihood leaves open set as it is in this fit."""
        return coef

    @property
    def penalised(self) -> bool:
        return bool(self.penalties.labels)

    @property
    @stored("sp")
    def smoothing(self) -> Array:
        """The smoothing parameters, both chosen and fixed."""
        return self.penalties.sp(self.solution.log_sp)

    @cached_property
    def edf(self) -> float:
        """The effective degrees of freedom: the rank, if nothing is penalised."""
        return float(self.solution.edf.sum())

    @property
    def df_residual(self) -> float:
        return self.total - self.edf

    @property
    def saturated(self) -> bool:
        """Whether no residual degrees of freedom are left, beyond rounding in the edf."""
        return self.df_residual <= 1e-8

    @cached_property
    @stored("goodness")
    def goodness(self) -> Goodness:
        return goodness(
            self.source(), self.family, partial(linear_predictor, self.design, self.solution.coef)
        )

    @cached_property
    @stored("null")
    def null(self) -> Null:
        return null_model(
            self.responses(), self.family, self.design.intercept, bool(self.frame.offsets), self.goodness.mean
        )

    @cached_property
    @stored("profile")
    def profile(self) -> dict[str, Profile]:
        """The spread of each column that the terms or offsets use, over the training rows."""
        source = raw_source(self.training_data(), self.frame.selection)
        return profile_columns(source, self.frame, self.kinds, self._first_profile)

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The least and greatest training value of each column of numbers. It is cheaper than `profile`."""
        if self.data is None or "profile" in vars(self):
            edges = {name: each.edges for name, each in self.profile.items()}
            return {name: (float(e[0]), float(e[-1])) for name, e in edges.items() if e is not None}
        source = raw_source(self.data, self.frame.selection)
        return column_ranges(source, None if self.data.table.rows == self.rows else self.frame)

    def profile_of(self, name: str) -> Profile:
        """One entry of `profile`. Of many rows in memory, the first asked for is made without the others."""
        fresh = self.data is not None and not self._first_profile and "profile" not in vars(self)
        if fresh and self.rows > FEW_ROWS:
            source = raw_source(self.training_data(), self.frame.selection)
            if source.in_memory:
                self._first_profile.update(profile_columns(source, self.frame, self.kinds, {}, only=name))
        return self._first_profile.get(name) or self.profile[name]

    @cached_property
    def _first_profile(self) -> dict[str, Profile]:
        return {}

    @cached_property
    @stored("means")
    def means(self) -> Array:
        """The mean row of the model matrix, not whitened, by which partial effects are centred."""
        return column_means(self.source(), self.design, self.total)

    @property
    def deviance(self) -> float:
        return self.goodness.deviance if self.family.parameters or self.serial else self.solution.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if there is one, and the offset."""
        return self.null.deviance

    @cached_property
    @stored("scale")
    def scale(self) -> float:
        """The dispersion: Pearson's estimate for a GLM, and Fletcher's (2012) for a GAM."""
        family, optimum = self.family, self.solution.optimum
        if family.known_scale:
            return 1.0
        if family.parameters and optimum is not None and optimum.scale is not None and not self.serial:
            return optimum.scale
        if family.linear and optimum is not None and optimum.scale is not None and bars(self.design):
            # As in lme4, it is estimated with the other variances. Under REML that is the same as below.
            return optimum.scale
        if self.saturated:
            return np.nan
        if family.linear or self.serial:
            return self.solution.deviance / self.df_residual
        scale = self.goodness.pearson / self.df_residual
        if self.request.kind != "gam":
            return scale
        return scale / (1 + max(self.goodness.skew / self.total, LEAST_SKEW))

    @property
    @stored("noise_scale")
    def noise_scale(self) -> float:
        """The scale of a response of weight 1, where a weight divides the variance.

        The likelihood of a Tweedie fit takes weights as multipliers, so its scale is that at the mean weight.
        """
        optimum = self.solution.optimum
        if self.family.parameters and optimum is not None and optimum.scale is not None and not self.serial:
            return self.scale * self.goodness.weight / self.total
        return self.scale

    @cached_property
    @stored("missing")
    def missing(self) -> int:
        """The number of rows that were left out for missing values."""
        data = self.training_data()
        if data.table.rows == self.rows:
            return 0
        return int(raw_source(data, self.frame.selection).sum(partial(count_missing, self.frame)))

    @cached_property
    @stored("log_likelihood")
    def likelihood(self) -> float:
        """The log-likelihood at the scale that R's AIC takes, or NaN if the model has none."""
        family, optimum = self.family, self.solution.optimum
        if not family.has_likelihood:
            return np.nan
        if self.serial:
            return self.serial.log_likelihood(self.solution.deviance, self.total)
        if not np.isnan(value := self._likelihood_from_deviance()):
            return value
        if family.known_scale:
            scale = 1.0
        elif self.request.kind == "gam" and family.name != "gaussian":
            scale = self.scale if optimum is None or optimum.scale is None else optimum.scale
        else:
            # In a perfect fit the residuals are rounding, so the scale must come from those same residuals.
            scale = family.aic_scale(self.goodness.deviance, self.total, self.goodness.weight, self.scale)
        predictor = partial(linear_predictor, self.design, self.solution.coef)
        return log_likelihood(self.source(), family, predictor, scale)

    def _likelihood_from_deviance(self) -> float:
        """The log-likelihood without the model matrix, or NaN if the deviance does not settle it."""
        family, deviance = self.family, self.solution.deviance
        if family.parameters or not (self.converged and deviance > 0):
            return np.nan
        if family.known_scale:
            return saturated_likelihood(self.responses(), family, 1.0) - deviance / 2
        if not family.linear:
            return np.nan
        scale = deviance / self.total
        if self.frame.selection.weights is None:
            return float(-self.total / 2 * (np.log(2 * np.pi * scale) + 1))
        return saturated_likelihood(self.responses(), family, scale) - self.total / 2

    @cached_property
    def covariance(self) -> Symmetric:
        """That of the engine's coefficients: Bayesian, for a GAM."""
        return self.solution.inverse.scaled(self.scale)


def linear_predictor(design: Design, coef: Array, rows: Rows) -> Array:
    return design.eta(coef, rows.variables, rows.offset)
