"""The fitted model that users hold. Its methods are thin: each asks one function about its fit."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.data.table import Path
from batten.errors import methods_check_keywords
from batten.families import Distribution, Family
from batten.fitting import residuals
from batten.fitting.fit import Fit
from batten.fitting.scoring import Rules
from batten.formula import Formula
from batten.formula.lists import Formulas, list_text
from batten.inference import distributions, predictions
from batten.inference.coefficients import coefficients, covariance_table
from batten.inference.degrees_of_freedom import aic, aic_df
from batten.inference.printing import number, printable
from batten.inference.summaries.summary import Summary, family_name, summarise
from batten.inference.uncertainty import covariance
from batten.learning.training import table_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from batten.inference.diagnostics.validation import Validation
    from batten.inference.estimates.robust import Robust
    from batten.model.diagnostics import Bootstrap, Check
    from batten.model.rating import RatingTable

Names = str | Sequence[str]


@methods_check_keywords
class Model:
    """An immutable fit of `lm`, `glm`, `gam` or `backfit`.

    Every table of a curve has the columns `fit se lower upper`, and takes the band's options. `level` is its
    confidence level. `simultaneous` makes it hold for each whole curve at once, by posterior draws from
    `seed`. `unconditional` adds the uncertainty of the smoothing parameters.

    A figure follows your Matplotlib style. Its `color` is one colour, or a list with one for each curve. Its
    `transform` is a function such as `np.exp`, which is applied to the curves and their bands.

    For a family with several linear predictors, `parameter` names the parameter or the class that a method
    is about. By default that is the mean on the response's scale, and otherwise the first parameter.
    """

    __slots__ = ("_fit",)

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    # Estimates and the summary

    @property
    def formula(self) -> Formula:
        """The formula, with `.` expanded, and with any main effect that a smooth's `by` brought in."""
        return self._fit.formula

    @property
    def formulas(self) -> dict[str, Formula]:
        """The formula of each parameter that has a linear predictor."""
        names = self.family.modelled if isinstance(self.family, Distribution) else ["mu"]
        return {name: each.formula for name, each in zip(names, self._fit.predictor_views, strict=True)}

    @property
    def family(self) -> Family:
        """The family and link, with any parameters at their estimates."""
        return self._fit.family

    @property
    def converged(self) -> bool:
        """Whether the fit is at its optimum."""
        return self._fit.converged

    @property
    def nobs(self) -> int | float:
        """The number of rows used, counting frequencies."""
        return self._fit.nobs

    @property
    def missing(self) -> int:
        """The number of rows that were left out for missing values."""
        return self._fit.missing

    @property
    def edf(self) -> float:
        """The effective degrees of freedom: the rank, if nothing is penalised."""
        return self._fit.edf

    @property
    def df_residual(self) -> float:
        """The residual degrees of freedom: `nobs` minus `edf`."""
        return self._fit.df_residual

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self._fit.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if there is one, and the offset."""
        return self._fit.null_deviance

    @property
    def scale(self) -> float:
        """The dispersion: Pearson's estimate for a GLM, and Fletcher's (2012) for a GAM."""
        return self._fit.scale

    @property
    def rho(self) -> float:
        """The correlation of residuals that are one unit of time apart: 0 without `correlation=`."""
        if (correlation := self._fit.request.correlation) is None or self._fit.serial is None:
            return 0.0
        return self._fit.serial.decay.rho if correlation.rho is None else correlation.rho

    @property
    def coef(self) -> pd.Series:
        """The coefficients, with R's names. An aliased one is NaN."""
        return coefficients(self._fit)

    @property
    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance: Bayesian, for a GAM."""
        return covariance_table(self._fit, covariance(self._fit))

    @property
    def sp(self) -> pd.Series:
        """The smoothing parameters. Passing them to `gam` as `sp=` reproduces the fit."""
        return pd.Series(self._fit.smoothing, list(self._fit.penalties.labels), name="sp", copy=True)

    @property
    def score(self) -> float:
        """The smoothness criterion at its optimum, or NaN if there is none."""
        return np.nan if self._fit.solution.optimum is None else float(self._fit.solution.optimum.score)

    @property
    def loglik(self) -> float:
        """The log-likelihood, or NaN for a quasi family."""
        return self._fit.likelihood

    @property
    def aic_df(self) -> float:
        """The degrees of freedom in `aic` and `bic`, which count the scale and the family's parameters."""
        return aic_df(self._fit)

    @property
    def aic(self) -> float:
        """Akaike's criterion. For a GAM fitted by REML or ML, it allows for the choice of smoothness."""
        return aic(self._fit)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, which charges more than `aic` for each degree of freedom."""
        return math.log(self._fit.informative_rows) * self.aic_df - 2 * self._fit.likelihood

    def summary(self) -> Summary:
        """The coefficients' and the smooths' tests, and measures of fit. Print it, or read its tables."""
        return summarise(self._fit)

    def tidy(
        self,
        exponentiate: bool = False,
        *,
        level: float = 0.95,
        method: str = "wald",
        robust: "Robust" = None,
    ) -> pd.DataFrame:
        """Every term in one frame: `kind estimate std_error lower upper edf statistic p_value`.

        The `kind` is `"coefficient"`, `"smooth"`, or `"random"` for a standard deviation or a correlation.

        Args:
            exponentiate: Give the coefficients as odds, rate or hazard ratios. The tests stay the same.
            method: `"wald"`, which agrees with the p-values, or `"profile"` for a GLM's `confint`.
            robust: Take the coefficients' errors from `robust_vcov`: True, a type such as `"HC1"`, or a dict
                of its arguments such as `{"cluster": "id"}`.
        """
        from batten.inference.summaries.tidy import tidy

        return tidy(self._fit, exponentiate, level, method, robust)

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """Each smoothing parameter as the standard deviation of a random effect: `std_dev lower upper`.

        An estimated scale has a row too.
        """
        from batten.inference.summaries.variance_components import variance_components

        return variance_components(self._fit, level)

    def random_covariance(self, group: str | None = None) -> pd.DataFrame:
        """The covariance of a grouping's random effects. Nested groups have lme4's names, as in `"b:a"`."""
        from batten.inference.mixed.effects import random_covariance

        return random_covariance(self._fit, group)

    def random_effects(self, group: str | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """Each group's departures from the population: `level effect estimate std_error lower upper`."""
        from batten.inference.mixed.effects import random_effects

        return random_effects(self._fit, group, level)

    def plot_random_effects(
        self,
        group: str | None = None,
        *,
        level: float = 0.95,
        transform: Callable[[Array], Any] | None = None,
        color: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw the `random_effects` of one grouping, or of all, in order: a caterpillar plot."""
        from batten.plots.caterpillar import plot_random_effects
        from batten.plots.style import coloured
        from batten.plots.transforms import Transform

        with coloured(color):
            return plot_random_effects(self._fit, group, level, Transform(transform), ax)

    def __repr__(self) -> str:
        kind = self._fit.request.kind
        facts = [] if kind == "lm" else [family_name(self._fit), f"{self.family.link.name} link"]
        facts += [
            f"n = {number(self._fit.total, 6)}",
            f"{'df' if kind in ('lm', 'glm') else 'edf'} = {number(self.edf)}",
        ]
        facts += [] if self.converged else ["not converged"]
        return printable(f"<{kind}: {list_text(self._fit.formulas)}; {', '.join(facts)}>")

    # Predictions and residuals

    @property
    def fitted(self) -> Array:
        """The fitted mean of each row of the data, with NaN for rows that were left out."""
        return residuals.fitted_means(self._fit)

    def residuals(self, type: str = "deviance", *, seed: int | None = 0) -> Any:
        """A residual for each row, of `type` `deviance`, `pearson`, `working`, `response` or `quantile`.

        `normalized` residuals are Pearson's with a variance of 1, and with any AR(1) correlation taken out.

        A Cox model has `deviance`, `martingale` and `schoenfeld`, which is a table with a row for each event.
        """
        if self.family.censored:
            from batten.inference.survival.residuals import survival_residuals

            return survival_residuals(self._fit, type, seed)
        return residuals.residuals(self._fit, type, seed)

    def predict(
        self,
        new: Any = None,
        type: str = "response",
        *,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        to: Any = None,
        keep: str | Iterable[str] | None = None,
        parameter: str | None = None,
        unseen: str = "error",
        beyond: str = "linear",
    ) -> Any:
        """A prediction for each row of `new`, or of the model's data; NaN if a value is missing.

        With AR(1) residuals, a row after the end of its series also has what is left of the last residual.

        Args:
            type: `"response"` for the mean, or `"link"` for the linear predictor.
            exclude: Terms to set to zero. Their columns need not be in `new`.
            offset: The new rows' offset, if the model's was given as an array.
            to: A Parquet, CSV, TSV or Excel file to write, as data from Parquet or a LazyFrame needs. A Dask
                frame gives a lazy Dask Series.
            keep: Columns of `new` to write beside the predictions, such as an identifier.
            parameter: A parameter or a class to predict, in place of the mean. For classes, the default is
                a frame with each one's probability.
            unseen: For a level that the model was not fitted to: raise an `"error"`, predict `"missing"`, or
                `"average"` the linear predictor over the training levels.
            beyond: Outside a number's training range, curves go on as `"linear"` or stay `"constant"`.
        """
        return predictions.predict(
            self._fit, new, type, exclude, offset, to, keep, parameter, Rules(unseen, beyond)
        )

    def predict_interval(
        self,
        new: Any = None,
        type: str = "response",
        kind: str = "confidence",
        level: float = 0.95,
        unconditional: bool = False,
        *,
        weights: Any = None,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        to: Any = None,
        keep: str | Iterable[str] | None = None,
        parameter: str | None = None,
        unseen: str = "error",
        beyond: str = "linear",
    ) -> Any:
        """Predictions with intervals, as a frame of `fit se lower upper` with the index of `new`.

        The arguments that are not listed are those of `predict`.

        Args:
            kind: `"confidence"` for the mean, or `"prediction"` for a new response. `se` is that of `fit`.
                A new response varies between groups too, if its group is unseen or its term is excluded.
            unconditional: Allow for the uncertainty in the smoothing parameters.
            weights: For a prediction interval, the new rows' weights or binomial trials: a number, an
                array, a column's name or an expression. By default, the model's own are read from `new`.
        """
        return predictions.predict_interval(
            self._fit,
            new,
            type,
            kind,
            level,
            unconditional,
            weights,
            exclude,
            offset,
            to,
            keep,
            parameter,
            Rules(unseen, beyond),
        )

    def predict_parameters(
        self,
        new: Any = None,
        *,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        to: Any = None,
        keep: str | Iterable[str] | None = None,
        unseen: str = "error",
        beyond: str = "linear",
    ) -> Any:
        """A frame with a column for each parameter, on its natural scale. See `predict` for the options."""
        return distributions.predict_parameters(
            self._fit, new, exclude, offset, to, keep, Rules(unseen, beyond)
        )

    def predict_quantiles(
        self,
        new: Any = None,
        p: float | Sequence[float] = distributions.CENTILES,
        *,
        weights: Any = None,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        to: Any = None,
        keep: str | Iterable[str] | None = None,
        unseen: str = "error",
        beyond: str = "linear",
    ) -> Any:
        """The response's fitted quantiles, with a column for each `p`. See `predict_interval` for options."""
        return distributions.predict_quantiles(
            self._fit, new, p, weights, exclude, offset, to, keep, Rules(unseen, beyond)
        )

    def z_scores(
        self,
        new: Any = None,
        *,
        weights: Any = None,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        to: Any = None,
        keep: str | Iterable[str] | None = None,
        unseen: str = "error",
        beyond: str = "linear",
    ) -> Any:
        """The normal score of each row's own response: 0 at its fitted median, and ±1.96 at the 95% limits.

        A count covers a range of probabilities, and gets the score of the middle one.
        """
        return distributions.z_scores(
            self._fit, new, weights, exclude, offset, to, keep, Rules(unseen, beyond)
        )

    def predict_terms(
        self,
        new: Any = None,
        *,
        to: Any = None,
        keep: str | Iterable[str] | None = None,
        parameter: str | None = None,
        se: bool = False,
        unseen: str = "error",
        beyond: str = "linear",
    ) -> Any:
        """A frame with each term's part of the linear predictor: centred as in R, but for a GAM.

        Its rows, `attrs["constant"]` and any offset add up to the linear predictor. With `se`, each term's
        standard error follows, in a column `se(term)`.
        """
        return predictions.predict_terms(
            self._fit.predictor(parameter), new, to, keep, se, Rules(unseen, beyond)
        )

    def model_matrix(self, new: Any = None, *, parameter: str | None = None) -> pd.DataFrame:
        """The matrix whose product with `coef` is the linear predictor, less any offset."""
        return predictions.model_matrix(self._fit.predictor(parameter), new)

    # Importance and contributions

    def importance(self, new: Any = None, *, by: str = "term", parameter: str | None = None) -> pd.DataFrame:
        """Each term's `importance` and its `share` of the total, from the greatest to the least.

        It is the mean absolute value of the term's `contributions`, on the link scale. For a multinomial
        model it is averaged over all pairs of classes, unless `parameter` names one.

        Args:
            new: The rows to average over, if not the model's own. Any that have no prediction are skipped.
            by: `"term"`, or `"columns"` to add up the terms that read the same columns.
        """
        from batten.inference.contributions import importance

        return importance(self._fit, new, by, parameter)

    def contributions(
        self,
        new: Any = None,
        row: int | None = None,
        *,
        by: str = "term",
        parameter: str | None = None,
        offset: Any = None,
        unseen: str = "error",
        beyond: str = "linear",
    ) -> pd.DataFrame:
        """One row's prediction, split into a baseline and what each term adds, with the largest first.

        The columns are `value contribution se total prediction`. `total` runs up to the linear predictor,
        and `prediction` is that on the response's scale. See `importance` and `predict` for the options.

        Args:
            new: One row, or several. By default, the model's own.
            row: The position of the row, if there are several.
            parameter: The parameter to split, if not the first. For a multinomial model it is a class, by
                default the likeliest, and its log odds against its likeliest rival are split.
        """
        from batten.inference.contributions import contributions

        return contributions(self._fit, new, row, by, parameter, offset, Rules(unseen, beyond))

    def plot_importance(
        self, new: Any = None, *, most: int = 20, color: Any = None, ax: Any = None, **options: Any
    ) -> "Figure":
        """Draw `importance`, with its options, as bars for the `most` important terms."""
        from batten.plots.contributions import plot_importance

        table = self.importance(new, **options)
        return plot_importance(self._fit, table, options.get("parameter"), most, color, ax)

    def plot_contributions(
        self,
        new: Any = None,
        row: int | None = None,
        *,
        most: int = 12,
        color: Any = None,
        ax: Any = None,
        **options: Any,
    ) -> "Figure":
        """Draw `contributions`, with its options, as a waterfall. Terms after the `most` largest share a bar.

        `color` is one colour, or a list of those for the terms that lower and that raise the prediction.
        """
        from batten.plots.contributions import plot_contributions

        table = self.contributions(new, row, **options)
        return plot_contributions(self._fit, table, options.get("parameter"), most, color, ax)

    # Survival

    def hazard_ratios(
        self, names: Names | None = None, *, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """For a Cox or Weibull model, each parametric coefficient's `hazard_ratio lower upper`."""
        from batten.inference.survival.hazard_ratios import hazard_ratios

        return hazard_ratios(self._fit, names, level, method)

    def predict_survival(
        self,
        new: Any = None,
        times: Any = None,
        *,
        average: bool = False,
        by: str | None = None,
        level: float = 0.95,
        unconditional: bool = False,
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        unseen: str = "error",
        beyond: str = "linear",
    ) -> pd.DataFrame:
        """The probability of surviving past each time, with log-log limits: `row time fit se lower upper`.

        Args:
            new: The rows, if not the model's own. `row` is their position.
            times: By default, a few hundred over the range of the data.
            average: Give the mean of the rows' curves, with no column `row`.
            by: Give that mean with every row set to each level of a factor, or to a few values of a number.
        """
        from batten.inference.survival.curves import survival_table

        return survival_table(
            self._fit, new, times, average, by, level, unconditional, exclude, offset, Rules(unseen, beyond)
        )

    def plot_survival(
        self, new: Any = None, times: Any = None, *, color: Any = None, ax: Any = None, **options: Any
    ) -> "Figure":
        """Draw `predict_survival`, with its options. With no `new`, the curve is the average of the rows'."""
        from batten.plots.style import coloured
        from batten.plots.survival import plot_survival

        options.setdefault("average", new is None)
        with coloured(color):
            return plot_survival(self._fit, self.predict_survival(new, times, **options), ax)

    # Refitting and selection

    def update(self, formula: Formulas | None = None, *, trace: bool = False, **changes: Any) -> "Model":
        """Refit with another formula, in which `.` is what was there, or with any other argument changed.

        A formula such as `"sigma ~ . + x"` changes that parameter's, and a list changes several.
        """
        from batten.fitting.revise import revised
        from batten.inference.comparisons.complete_rows import releasing_rows

        request, data = revised(self._fit, formula, changes)
        if "data" in changes and "subset" not in changes:
            request = releasing_rows(request, data.table.names)
        return Model(self._fit.estimator(request, data, trace))

    def drop1(
        self,
        scope: str | Iterable[str] | None = None,
        *,
        criterion: str | float = "aic",
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """Test each term that no other term needs, by refitting without it on the same rows.

        Args:
            scope: The terms to try, as a formula or a list, if not all.
            criterion: What the `aic` column holds: `"aic"`, `"bic"`, or a charge for each degree of freedom.
        """
        from batten.inference.comparisons.single_terms import drop1

        return drop1(self._fit.predictor(parameter), scope, criterion)

    def add1(
        self, scope: str | Iterable[str], *, criterion: str | float = "aic", parameter: str | None = None
    ) -> pd.DataFrame:
        """Test each term of `scope`, such as `"~ .^2"`, by refitting with it.

        An interaction is tried only if the model already has its main effects.
        """
        from batten.inference.comparisons.single_terms import add1

        return add1(self._fit.predictor(parameter), scope, criterion)

    # Intervals, doses, influence and collinearity

    def confint(
        self, names: str | Iterable[str] | None = None, *, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Each coefficient's `lower` and `upper` limits: by profile likelihood for a GLM, by t for an LM.

        Args:
            names: Coefficients or whole terms. By default, all but the coefficients of smooths and groups.
            method: `"profile"`, or `"wald"` for the estimate plus and minus a multiple of its standard error.
        """
        from batten.inference.estimates.coefficient_intervals import confint

        return confint(self._fit, names, level, method)

    def odds_ratios(
        self, names: Names | None = None, *, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Under the logit link, exp(coef) and its `confint` for `names`, or for all parametric terms."""
        from batten.inference.estimates.coefficient_intervals import ratios

        return ratios(self._fit, "logit", names, level, method)

    def rate_ratios(
        self, names: Names | None = None, *, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Under the log link, exp(coef) and its `confint` for `names`, or for all parametric terms."""
        from batten.inference.estimates.coefficient_intervals import ratios

        return ratios(self._fit, "log", names, level, method)

    def linear_test(
        self, matrix: Any, value: Any = 0.0, *, level: float = 0.95, robust: "Robust" = None
    ) -> pd.DataFrame:
        """Wald tests that combinations of the coefficients equal `value`, by F or chi-squared.

        Each combination has a row of `estimate std_error lower upper df resid_df statistic p_value`. If there
        are several, a last row `joint` tests them all at once.

        Args:
            matrix: A row for each combination, with a column for each of `coef`. By name, it is a dict of
                multiples such as `{"gb": 1, "gc": -1}`, a list of such dicts or of names, or a frame.
            value: One number, or one for each combination.
            robust: Use a sandwich covariance, as `tidy` does.
        """
        from batten.inference.estimates.linear_tests import linear_test

        return linear_test(self._fit, matrix, value, level, robust)

    def effective_dose(
        self,
        variable: str,
        p: float | Sequence[float] = 0.5,
        at: Mapping[str, Any] | None = None,
        *,
        by: str | Sequence[str] | None = None,
        level: float = 0.95,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """The value of `variable` at which the mean is `p`: `dose se lower upper`, by the delta method.

        Args:
            variable: A column, or for doses on that scale, a transform in the formula such as `"log(dose)"`.
            at: Values of the other variables. The rest are at their median or commonest level.
            by: Variables for each of whose levels a dose is wanted.
        """
        from batten.inference.estimates.doses import effective_dose

        return effective_dose(self._fit.view(parameter), variable, p, at, by, level)

    def influence(self) -> pd.DataFrame:
        """The `leverage`, `cooks_distance` and `studentized` residual of each row of the data."""
        from batten.inference.diagnostics.influence import influence

        return influence(self._fit)

    def robust_vcov(
        self,
        type: str | None = None,
        *,
        cluster: Any = None,
        time: str | None = None,
        group: str | None = None,
        lags: int | None = None,
    ) -> pd.DataFrame:
        """The coefficients' sandwich covariance.

        Args:
            type: `"HC0"` to `"HC3"`. The default is HC3, or with clusters, HC1 for `lm` and otherwise HC0.
                `"HAC"` gives Newey–West errors, and is the default for rows in order of time.
            cluster: A column's name, or an array, that marks the rows that are not independent.
            time: For HAC, the column that puts the rows in order, if not the model's or the rows' own order.
            group: For HAC, a column that tells several series apart.
            lags: For HAC, how many steps back a row may be correlated. By default the residuals decide.
        """
        from batten.inference.estimates.robust import Lagged, sandwich

        return covariance_table(self._fit, sandwich(self._fit, type, cluster, Lagged(time, group, lags))[0])

    def robust_coefficients(
        self,
        type: str | None = None,
        *,
        cluster: Any = None,
        time: str | None = None,
        group: str | None = None,
        lags: int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The coefficients, tested with `robust_vcov`: `estimate std_error statistic p_value lower upper`."""
        from batten.inference.estimates.robust import Lagged, robust_table

        return robust_table(self._fit, type, cluster, level, Lagged(time, group, lags))

    def correlation(self, *, parameter: str | None = None) -> pd.DataFrame:
        """The correlations of the parametric columns of the model matrix."""
        from batten.inference.diagnostics.collinearity import correlation

        return correlation(self._fit.predictor(parameter))

    def vif(self, *, parameter: str | None = None) -> pd.DataFrame:
        """Each parametric term's generalised variance inflation factor `vif`, its `df` and `se_factor`."""
        from batten.inference.diagnostics.collinearity import vif

        return vif(self._fit.predictor(parameter))

    # Effects and their figures

    def effect(
        self,
        variable: Names,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        n: int | None = None,
        *,
        reference: Any = None,
        average: bool = False,
        exclude: str | Iterable[str] | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """The prediction along one or two variables. `attrs["at"]` says where the others are held.

        Random effects are zero, so that the curve is the population's, unless their group is named in
        `variable`, `by` or `at`.

        Args:
            by: Gives a curve for each level of a factor, or at a few values of a number.
            at: Values for any variables. The rest are at their median or commonest level.
            type: `"response"` or `"link"`.
            n: The points along each number: 100 for a curve and 40 for a surface.
            reference: A value of `variable`. Each curve is then its difference from its value there, and
                `type="ratio"` exponentiates the difference on the link scale. `"response_ratio"` gives the
                ratio of the means under any link, such as a relative risk from a logistic model.
            average: Average over the training rows, which keep their own values of the other variables.
            exclude: Terms to set to zero.
        """
        from batten.inference.effects import bands, classes, curves, grids, scales

        def table(fit: Fit) -> pd.DataFrame:
            grid = grids.effect_grid(fit, variable, by, at, n, exclude, average=average)
            return curves.effect_table(
                fit, grid, type, bands.Band(level, simultaneous, unconditional, seed), reference
            )

        return classes.by_class(self._fit, parameter, scales.base_scale(type), table)

    def contrast(
        self,
        variable: str,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        *,
        reference: Any = None,
        adjust: str = "holm",
        average: bool = True,
        exclude: str | Iterable[str] | None = None,
        robust: "Robust" = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """`contrast fit se lower upper p_value` for each later level of a variable less each earlier one.

        Every training row is set to each level in turn, and the predictions are averaged. A number is set to
        the values in `at`, or else to a few of its own.

        Args:
            by: Gives the contrasts at each level of these variables, each as a family of tests of its own.
            at: Values for any variables.
            type: `"response"` or `"link"` for a difference on that scale. `"ratio"` exponentiates the link's,
                and `"response_ratio"` divides the means. A Cox model gives hazard ratios by default.
            reference: Compare each other level with this one alone.
            adjust: For the p-values: `"holm"`, `"tukey"`, `"bonferroni"`, `"sidak"`, `"fdr"` or `"none"`.
            average: False holds the other variables at their median or commonest level.
            exclude: Terms to set to zero.
            robust: Use a sandwich covariance, as `tidy` does.
            simultaneous: Widen the intervals to hold for a whole family at once.
        """
        from batten.inference.effects import bands, classes, contrasts, scales

        def table(fit: Fit) -> pd.DataFrame:
            grid = contrasts.contrast_grid(fit, variable, by, at, exclude, average)
            band = bands.Band(level, simultaneous, unconditional, seed)
            return contrasts.contrast_table(fit, grid, type, reference, adjust, band, robust)

        return classes.by_class(self._fit, parameter, scales.base_scale(type), table)

    def partial_effect(
        self,
        term: str,
        n: int | None = None,
        with_mean: bool = True,
        *,
        at: Any = None,
        joint: bool = False,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """One term's centred curve on the link scale, over its variables in their own units.

        Args:
            term: Its label, or the name of a column that only this term reads.
            with_mean: Carry the uncertainty of the overall mean, so that a straight line's band has no pinch.
            at: Values of the term's variables, by name. For the first variable, a list alone will do.
            joint: Add the parametric terms that share a column with this one, with other columns at typical
                values. Alone, `g` in `x * g` is the gap between the groups at x = 0.
        """
        from batten.inference.effects import bands, curves

        band = bands.Band(level, simultaneous, unconditional, seed)
        return curves.partial_effect(*self._fit.view_of_term(term, parameter), n, at, with_mean, joint, band)

    def derivative(
        self,
        term: str,
        order: int = 1,
        n: int | None = None,
        *,
        at: Any = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """A term's first or second derivative on the link scale, per unit of its column or per day.

        Args:
            at: Values of the term's variables, by name. For the first variable, a list alone will do.
        """
        from batten.inference.effects import bands, curves

        return curves.derivative(
            *self._fit.view_of_term(term, parameter),
            order,
            n,
            at,
            bands.Band(level, simultaneous, unconditional, seed),
        )

    def difference(
        self,
        variable: Names,
        by: str,
        levels: Sequence[Any] | None = None,
        n: int | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        type: str = "link",
        exclude: str | Iterable[str] | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """The `effect` of `variable` at the first of two `levels` of `by`, minus that at the second.

        If `by` has just two levels, the default is second minus first. `attrs["levels"]` has the pair.
        `type` is as for `contrast`.
        """
        from batten.inference.effects import bands, curves, scales

        fit = self._fit.view(parameter, scales.base_scale(type))
        grid, every = curves.difference_grid(fit, variable, by, at, n, exclude)
        band = bands.Band(level, simultaneous, unconditional, seed)
        return curves.difference_table(fit, grid, curves.level_pair(fit, every, levels), type, band)

    def lag_effect(
        self,
        term: str | None = None,
        at: Any = None,
        *,
        reference: Any = None,
        cumulative: bool = False,
        type: str = "link",
        n: int | None = None,
        parameter: str | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """What a value of a `dlag` term's variable does at each lag, compared with the `reference` value.

        Args:
            term: The variable or the term's label, if the model has several.
            at: One or more values, each of which gets a lag curve. By default, `n` across the range.
            reference: By default the median. `attrs["reference"]` has it.
            cumulative: Give the sum over the lags so far.
            type: `"link"`, or under a log or logit link `"ratio"`, its exponential.
        """
        from batten.inference.effects import bands, lags

        band = bands.Band(level, simultaneous, unconditional, seed)
        return lags.lag_effect(self._fit.predictor(parameter), term, at, reference, cumulative, type, n, band)

    def partial_residuals(self, term: str, *, parameter: str | None = None) -> pd.DataFrame:
        """The term's value plus the working residual, for each row used; for a sample above 100,000 rows."""
        from batten.inference.effects import grids, observed

        fit, term = self._fit.view_of_term(term, parameter)
        spans = grids.term_spans(fit, term)
        return observed.partial_residual_table(fit, [grids.term_grid(fit, span, 2, True) for span in spans])

    def observed_means(
        self, variable: str, by: Names | None = None, *, parameter: str | None = None
    ) -> pd.DataFrame:
        """The `observed` mean or proportion, and its `weight`, at each value of a variable or in ten bins.

        Under a log link with an offset it is the total response over the total exposure, which is the
        `weight`, times the exposure at which `effect` is held.
        """
        from batten.inference.effects import classes, grids, observed_means

        def table(fit: Fit) -> pd.DataFrame:
            return observed_means.observed_table(fit, grids.effect_grid(fit, [variable], by, n=2))

        return classes.by_class(self._fit, parameter, "response", table)

    def plot(
        self,
        terms: str | Iterable[str] | None = None,
        *,
        residuals: bool = False,
        rug: bool = True,
        n: int | None = None,
        with_mean: bool = True,
        too_far: float | None = 0.1,
        same_scale: bool = False,
        se: bool = False,
        cmap: Any = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        parameter: str | None = None,
        transform: Callable[[Array], Any] | None = None,
        color: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw the joint `partial_effect` of each term, or of those in `terms`, in a panel of its own.

        Args:
            residuals: Add the partial residuals.
            too_far: Blank a surface beyond this distance from the data, as a share of the axes' length.
            same_scale: Give all the curves one vertical scale.
            se: Add a panel of the standard error for each surface or map.
            cmap: The colours of surfaces and maps: a Matplotlib colour map, or its name.
            ax: An Axes for each panel.
        """
        from batten.inference.effects.bands import Band
        from batten.plots.style import coloured
        from batten.plots.terms import plot_terms
        from batten.plots.transforms import Transform

        with coloured(color):
            return plot_terms(
                self._fit,
                terms,
                Band(level, simultaneous, unconditional, seed),
                residuals=residuals,
                rug=rug,
                n=n,
                with_mean=with_mean,
                too_far=too_far,
                same_scale=same_scale,
                se=se,
                cmap=cmap,
                transform=Transform(transform),
                parameter=parameter,
                ax=ax,
            )

    def plot_effect(
        self,
        variable: Names | None = None,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        n: int | None = None,
        *,
        facet: Names | None = None,
        observed: bool = False,
        ticks: str | None = None,
        log: bool = False,
        rug: bool = True,
        reference: Any = None,
        average: bool = False,
        exclude: str | Iterable[str] | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        parameter: str | None = None,
        same_scale: bool = True,
        transform: Callable[[Array], Any] | None = None,
        color: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw the `effect` of a variable, by default the first number. A second variable acts as a `by`.

        Args:
            facet: Gives a panel for each level of a factor, or at a few values of a number.
            observed: Add the `observed_means` of proportions or rates, or the rows of any other response.
            ticks: With `type="link"`, `"response"` labels the axis in probabilities or means.
            log: Make the variable's axis logarithmic.
            same_scale: False lets each panel have its own vertical scale.
            ax: An Axes for each panel.
        """
        from batten.inference.effects import axes, bands, classes, grids, scales
        from batten.plots.effects import Look, plot_classes, plot_effect
        from batten.plots.style import coloured
        from batten.plots.transforms import Transform

        scale = scales.base_scale(type)
        views = {
            each: self._fit.view(each, scale) for each in classes.shown_classes(self._fit, parameter, scale)
        }
        fit = self._fit if views else self._fit.view(parameter, scale)
        along, *others = grids.named(fit, variable) or axes.numbers_first(fit)[:1]
        facets = grids.named(fit, facet)
        grid = grids.effect_grid(
            fit, along, others + grids.named(fit, by) + facets, at, n, exclude, log, average
        )
        band, look = (
            bands.Band(level, simultaneous, unconditional, seed),
            Look(type, ticks, observed, rug, log, reference, Transform(transform), same_scale),
        )
        with coloured(color):
            if views:
                return plot_classes(views, grid, band, look, ax)
            return plot_effect(fit, grid.ending_with(facets), len(facets), band, look, ax)

    def plot_derivative(
        self,
        terms: str | Iterable[str] | None = None,
        order: int = 1,
        n: int | None = None,
        *,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        parameter: str | None = None,
        transform: Callable[[Array], Any] | None = None,
        color: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw the `derivative` of these terms, or of every curve, in bold where its band excludes zero."""
        from batten.inference.effects.bands import Band
        from batten.plots.departures import plot_derivative
        from batten.plots.style import coloured
        from batten.plots.transforms import Transform

        band = Band(level, simultaneous, unconditional, seed)
        with coloured(color):
            return plot_derivative(self._fit, terms, order, n, parameter, band, Transform(transform), ax)

    def plot_difference(
        self,
        variable: str,
        by: str,
        levels: Sequence[Any] | None = None,
        n: int | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        type: str = "link",
        exclude: str | Iterable[str] | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        parameter: str | None = None,
        transform: Callable[[Array], Any] | None = None,
        color: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw the `difference`, in bold where it is clear of zero. By default each pair has a panel."""
        from batten.inference.effects import bands, curves, scales
        from batten.plots.departures import POINTS, plot_difference
        from batten.plots.style import coloured
        from batten.plots.transforms import Transform

        fit = self._fit.view(parameter, scales.base_scale(type))
        grid, every = curves.difference_grid(fit, variable, by, at, POINTS if n is None else n, exclude)
        band = bands.Band(level, simultaneous, unconditional, seed)
        with coloured(color):
            return plot_difference(fit, grid, every, levels, type, band, Transform(transform), ax)

    def centiles(
        self,
        variable: str,
        p: float | Sequence[float] = distributions.CENTILES,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        n: int | None = None,
        *,
        exclude: str | Iterable[str] | None = None,
    ) -> pd.DataFrame:
        """The response's quantiles along a variable, with a column for each `p`. See `effect` for options."""
        from batten.inference.effects import centiles, grids

        return centiles.centile_table(
            self._fit, grids.effect_grid(self._fit, variable, by, at, n, exclude), p
        )

    def plot_quantiles(
        self,
        variable: str | None = None,
        p: float | Sequence[float] = distributions.CENTILES,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        n: int = 300,
        *,
        observed: bool = True,
        exclude: str | Iterable[str] | None = None,
        same_scale: bool = True,
        color: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw a chart of the `centiles` along a variable, by default the first number.

        Args:
            by: Gives a panel for each level of a factor, or at a few values of a number.
            observed: Draw the rows behind the curves, if the model has them.
            same_scale: False lets each panel have its own vertical scale.
        """
        from batten.inference.effects import axes, grids
        from batten.plots.centiles import plot_centiles
        from batten.plots.style import coloured

        along = axes.numbers_first(self._fit)[0] if variable is None else variable
        with coloured(color):
            return plot_centiles(
                self._fit,
                grids.effect_grid(self._fit, [along], by, at, n, exclude),
                p,
                observed,
                same_scale,
                ax,
            )

    def plot_lags(
        self,
        term: str | None = None,
        at: Any = None,
        *,
        reference: Any = None,
        type: str = "link",
        parameter: str | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        seed: int | None = 0,
        color: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw the `lag_effect` in three panels: its total, the lag curves `at` some values, and the surface.

        By default the lag curves are at the variable's 1st and 99th percentiles.
        """
        from batten.inference.effects.bands import Band
        from batten.plots.lags import plot_lags
        from batten.plots.style import coloured

        band = Band(level, simultaneous, unconditional, seed)
        with coloured(color):
            return plot_lags(self._fit.predictor(parameter), term, at, reference, type, band, ax)

    def plot_surface(
        self,
        x: Names | None = None,
        y: str | None = None,
        *,
        facet: Names | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        n: int | None = None,
        observed: bool = True,
        too_far: float | None = 0.1,
        se: bool = False,
        cmap: Any = None,
        exclude: str | Iterable[str] | None = None,
        parameter: str | None = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw the `effect` of two numbers, by default the first two, with the observations on top.

        Args:
            facet: Gives a panel for each level of a factor, or at a few values of a number.
            too_far: Blank the surface beyond this distance from the data, as a share of the axes' length.
            se: Add a panel of the standard error.
            cmap: A Matplotlib colour map, or its name.
            ax: An Axes for each panel.
        """
        from batten.inference.effects import axes, grids
        from batten.plots.surfaces import SIDE, SurfaceLook, plot_surface

        pair = grids.named(self._fit, x) + grids.named(self._fit, y)
        if len(pair) < 2:
            spare = [name for name in axes.numbers_first(self._fit, 2) if name not in pair][: 2 - len(pair)]
            pair = spare + pair if x is None else pair + spare
        fit = self._fit.view(parameter, type)
        grid = grids.effect_grid(fit, pair, facet, at, SIDE if n is None else n, exclude)
        return plot_surface(
            fit,
            grid,
            SurfaceLook(type, observed and fit.shows_response, too_far, se, cmap),
            x is y is None,
            ax,
        )

    def plot_map(
        self,
        place: Names | None = None,
        *,
        polys: Any = None,
        facet: Names | None = None,
        at: Mapping[str, Any] | None = None,
        type: str = "response",
        n: int | None = None,
        observed: bool = True,
        too_far: float | None = 0.1,
        se: bool = True,
        cmap: Any = None,
        exclude: str | Iterable[str] | None = None,
        parameter: str | None = None,
        ax: Any = None,
    ) -> "Figure":
        """Map the `effect` of a place, beside its standard error. The other options are `plot_surface`'s.

        Args:
            place: A column of regions, or two of coordinates. By default, those of the spatial smooth.
            polys: The regions' outlines by label, if the formula was not given them.
        """
        from batten.inference.effects import grids, places
        from batten.plots.surfaces import MAP_SIDE, SurfaceLook, plot_map

        names = grids.named(self._fit, place) or places.default_place(self._fit)
        fit = self._fit.view(parameter, type)
        grid = grids.effect_grid(fit, names, facet, at, MAP_SIDE if n is None else n, exclude)
        return plot_map(
            fit, grid, SurfaceLook(type, observed and fit.shows_response, too_far, se, cmap), polys, ax
        )

    # Diagnostics and resampling

    def check(self, *, time: str | None = None, group: str | None = None, seed: int | None = 0) -> "Check":
        """Convergence, rank, basis sizes and autocorrelation, with remedies. Print it, or `.plot()` it.

        Args:
            time: The column along which to look for autocorrelation. By default it is the model's own time,
                a date or an evenly spaced variable among its terms, or the order of the rows.
            group: A column that tells several series apart.
        """
        from batten.model.diagnostics import Check

        return Check.of(self._fit, seed, time, group)

    def concurvity(self, full: bool = True, *, parameter: str | None = None) -> pd.DataFrame:
        """The share of each smooth, from 0 to 1, that other terms could mimic: `worst observed estimate`.

        With `full=False`, there is a row for each term against each other term.
        """
        from batten.inference.diagnostics.concurvity import concurvity

        return concurvity(self._fit.predictor(parameter), full)

    def simulate(
        self, n: int = 1, seed: int | None = 0, *, new: Any = None, weights: Any = None, offset: Any = None
    ) -> pd.DataFrame:
        """Draw `n` columns of new responses, with a row for each row of `new` or of the model's data.

        In each column, a group that the model has not seen gets new random effects, which its rows share.

        Args:
            weights: The precisions or binomial trials: by default the training rows' own, and 1 for `new`.
            offset: The new rows' offset, if the model's was given as an array.
        """
        from batten.inference.diagnostics.simulation import simulate

        return simulate(self._fit, n, new, weights, offset, seed)

    def posterior(
        self,
        new: Any = None,
        n: int = 1000,
        *,
        type: str = "response",
        exclude: str | Iterable[str] | None = None,
        offset: Any = None,
        unconditional: bool = False,
        seed: int | None = 0,
        parameter: str | None = None,
    ) -> Array:
        """Draws of `predict(new)`: a column for each of `n` draws of the coefficients."""
        from batten.inference.diagnostics.simulation import posterior

        return posterior(self._fit.view(parameter, type), new, n, type, exclude, offset, unconditional, seed)

    def bootstrap(
        self, n: int = 200, seed: int | None = 0, *, groups: Any = None, smoothness: str = "choose"
    ) -> "Bootstrap":
        """Refit to `n` resamples, for percentile bands: see `confint`, `partial_effect`, `effect`, `plot`.

        Args:
            groups: A column's name, or a label for each row. Whole groups are then resampled.
            smoothness: `"choose"` it again in each refit, or `"hold"` it at this fit's.
        """
        from batten.model.diagnostics import Bootstrap

        return Bootstrap.of(self._fit, n, groups, smoothness, seed)

    def cross_validate(
        self, k: int = 10, seed: int | None = 0, *, groups: Any = None, smoothness: str = "choose"
    ) -> "Validation":
        """Predict each of `k` folds of the rows from a refit to the others, and give the errors.

        The options are those of `bootstrap`.
        """
        from batten.inference.diagnostics.validation import cross_validate

        return cross_validate(self._fit, k, groups, smoothness, seed)

    def holdout_error(self, new: Any, *, weights: Any = None, offset: Any = None) -> pd.Series:
        """The error of the predictions for new rows: `rows deviance rmse mae`.

        Pass `weights` or `offset` if the model's were arrays.
        """
        from batten.inference.diagnostics.validation import holdout_error

        return holdout_error(self._fit, new, weights, offset)

    # Results for a business

    def rating_table(
        self,
        bands: Mapping[str, Any] | None = None,
        base: Mapping[str, Any] | None = None,
        *,
        exposure: Any = None,
        level: float = 0.95,
        parameter: str | None = None,
    ) -> "RatingTable":
        """The model as a base rate and tables of relativities, under a log link; or of odds, under a logit.

        Args:
            bands: For any number, how many bands it gets, or the points at which they meet. By default it
                gets up to 20 bands, or a row for each value if it has no more values than that.
            base: For any rating factor, the level or value whose relativity is 1. By default that is the
                level with most exposure, or the band that has the median.
            exposure: A column's name, an expression or an array. By default a row's exposure is its weight
                times exp(offset).
        """
        from batten.inference.business.rating import multiplicative_view, rates
        from batten.model.rating import RatingTable

        view = multiplicative_view(self._fit, parameter)
        return RatingTable(self, parameter, rates(view, bands, base, exposure, level))

    def lift(
        self,
        data: Any = None,
        exposure: Any = None,
        *,
        bins: int = 10,
        level: float = 0.95,
        weights: Any = None,
        offset: Any = None,
        parameter: str | None = None,
        unseen: str = "error",
        beyond: str = "linear",
    ) -> pd.DataFrame:
        """Actual and expected rates in `bins` of equal exposure, from the lowest predicted rate up.

        `attrs["gini"]` is the Gini index, and `attrs["normalized_gini"]` is its share of the highest
        that any ranking could reach. The other options are those of `holdout_error` and `predict`.

        Args:
            data: Rows with their responses: by default, those that the model was fitted to.
            exposure: A column's name, an expression or an array. By default a row's exposure is its weight,
                times exp(offset) under a log link.
            parameter: For a model of classes, the class whose probability is judged.
        """
        from batten.inference.business.experience import Portfolio, lift_table

        portfolio = Portfolio(data, exposure, weights, offset, parameter, Rules(unseen, beyond))
        return lift_table(self._fit, portfolio, bins, level)

    def actual_expected(
        self,
        data: Any = None,
        by: Names | None = None,
        *,
        bands: Any = None,
        exposure: Any = None,
        level: float = 0.95,
        weights: Any = None,
        offset: Any = None,
        parameter: str | None = None,
        unseen: str = "error",
        beyond: str = "linear",
    ) -> pd.DataFrame:
        """The actual and the expected totals and rates in each group of rows. See `lift` for the options.

        Args:
            by: One or more columns of the data, which need not be in the model. By default, all rows are
                one group.
            bands: For a number, how many bands of equal exposure it gets, or the points at which they meet;
                or a dict of these by column. By default a number with more than 20 values gets ten.
        """
        from batten.inference.business.experience import Portfolio, actual_expected

        portfolio = Portfolio(data, exposure, weights, offset, parameter, Rules(unseen, beyond))
        return actual_expected(self._fit, portfolio, [by], bands, level)[0]

    def plot_lift(
        self, data: Any = None, exposure: Any = None, *, color: Any = None, ax: Any = None, **options: Any
    ) -> "Figure":
        """Draw the `lift`, with its options, beside the Lorenz curve."""
        from batten.plots import business, style

        table = self.lift(data, exposure, **options)
        with style.coloured(color):
            return business.plot_lift(
                table, business.rate_name(self._fit, exposure, options.get("parameter")), ax
            )

    def plot_actual_expected(
        self, data: Any = None, by: Names | None = None, *, color: Any = None, ax: Any = None, **options: Any
    ) -> "Figure":
        """Draw `actual_expected`, with its options, along the first of `by`. Any others make panels."""
        from batten.plots import business, style

        table = self.actual_expected(data, by, **options)
        rate = business.rate_name(self._fit, options.get("exposure"), options.get("parameter"))
        with style.coloured(color):
            return business.plot_actual_expected([table], rate, ax)

    # Files

    def save(self, path: Path) -> None:
        """Write a model file, which `batten.load` opens. It holds no code and no training rows.

        The exception is the last row of each series with AR(1) residuals, which forecasts need.
        """
        from batten.storage import save

        save(self, path)

    def report(self, path: Path, holdout: Any = None, *, exposure: str | None = None) -> None:
        """Write one self-contained HTML page with the summary, the figures and the checks.

        Under a log link it also has the relativities.

        Args:
            holdout: Rows that the model was not fitted to, for their error, `lift` and `actual_expected`.
            exposure: The column that has each row's exposure, if the weights and the offset do not say it.
        """
        from batten.plots.report import write_report

        write_report(self._fit, path, holdout, exposure)

    def to_sql(
        self,
        dialect: str = "postgres",
        type: str = "response",
        *,
        exclude: str | Iterable[str] | None = None,
        parameter: str | None = None,
        unseen: str = "missing",
        beyond: str = "linear",
        columns: Mapping[str, str] | None = None,
        table: str | None = None,
        forecast: bool = True,
    ) -> str:
        """One SQL expression that gives `predict` for each row of a table, or NULL if a value is missing.

        It needs the `sql` extra. See `predict` for `type`, `exclude`, `parameter` and `beyond`.

        Args:
            dialect: The database: `"postgres"`, `"duckdb"`, `"sqlite"`, or another that the manual lists.
            unseen: A level that the model was not fitted to gives NULL if `"missing"`, or the `"average"`.
            columns: The database's name for each column that it spells in another way than the model does.
            table: The name or alias of the table, to put before each column in a query with a join.
            forecast: A model with AR(1) residuals needs False, which leaves out the last residual.
        """
        from batten.sql.prediction import to_sql

        rules = Rules(unseen, beyond)
        return to_sql(self._fit, dialect, type, exclude, parameter, rules, columns, table, forecast)

    def __reduce__(self) -> tuple[type["Model"], tuple[Fit]]:
        """A pickle holds only the columns that the model uses, or else no rows, like a model file."""
        fit = self._fit
        if fit.data is None:
            return Model, (fit,)
        table = fit.data.table.only(table_columns(fit.data, fit.frame.selection))
        if table is not None:
            return Model, (replace(fit, data=replace(fit.data, table=table)),)
        from batten.storage import stored_results

        return Model, (replace(fit, data=None, results=stored_results(fit)),)

    def __copy__(self) -> "Model":
        """Unlike a pickle, a copy shares all the data, so that `update` can still add a column."""
        return Model(self._fit)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Model":
        return Model(self._fit)


def fit_of(model: Model) -> Fit:
    """The fit behind a model, for the package's own use."""
    return model._fit
