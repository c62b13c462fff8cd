"""The summary of a fit: its tables, its measures of fit and anything that is doubtful about it."""

import math
from dataclasses import dataclass, replace
from html import escape

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from batten.design.random_terms import bars
from batten.errors import listing
from batten.fitting.fit import Fit, stored
from batten.fitting.fit_warnings import separated
from batten.fitting.joint import JointFit
from batten.formula.lists import list_text
from batten.inference.coefficients import coefficient_table
from batten.inference.degrees_of_freedom import aic
from batten.inference.printing import LEGEND, Section, number, p_value, printable
from batten.inference.summaries.smooth_tests import smooth_table


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The result of `summary`. It prints like R's, and shows as tables in a notebook.

    A long table is shortened in print, but is whole in these attributes.
    """

    heading: tuple[str, ...]
    coefficients: pd.DataFrame
    """The parametric coefficients and their tests: `estimate std_error statistic p_value`."""
    smooths: pd.DataFrame
    """For each smooth, its size and a test that it is zero: `edf ref_df statistic p_value`."""
    footer: tuple[str, ...]
    notes: tuple[str, ...]
    """Rows that were left out, aliased coefficients, and doubts about the fit."""
    r_squared: float
    """The share of the response's variance that the model explains."""
    r_squared_adj: float
    """`r_squared`, adjusted for the degrees of freedom that the model uses."""
    deviance_explained: float
    """The share of the null deviance that the model explains, from 0 to 1."""
    known_scale: bool
    smooths_title: str = "Approximate significance of smooth terms"
    smooths_headers: dict[str, str] | None = None
    """The printed name of each column of `smooths`, if not mgcv's."""
    random: Section | None = None
    """The random effects in lme4's notation. Its `table` has their `variance`, `std_dev` and correlations."""
    concordance: float = math.nan
    """For a survival model, the share of comparable pairs of rows that it puts in the right order."""

    def sections(self) -> list[Section]:
        """The tables that have any rows."""
        letter, test = ("z", "Chi.sq") if self.known_scale else ("t", "F")
        names = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
        if "df" in self.coefficients:
            names.insert(2, "df")
        headers = {"edf": "edf", "ref_df": "Ref.df", "statistic": test, "p_value": "p-value"}
        title = "Parametric coefficients" if len(self.smooths) else "Coefficients"
        sections = [
            Section(title, self.coefficients, dict(zip(self.coefficients.columns, names, strict=True))),
            Section(self.smooths_title, self.smooths, self.smooths_headers or headers),
        ]
        return [section for section in (self.random, *sections) if section and len(section.table)]

    def __repr__(self) -> str:
        tables = "\n\n".join(section.text() for section in self.sections())
        heading, footer, notes = ("\n".join(map(printable, each)) for each in self._paragraphs())
        body = f"{tables}\n---\n{LEGEND}" if tables else "No coefficients"
        return "\n\n".join(filter(None, [heading, body, footer, notes]))

    def _repr_html_(self) -> str:
        heading, footer, notes = (
            f"<p>{'<br>'.join(map(escape, lines))}</p>" if lines else "" for lines in self._paragraphs()
        )
        tables = "".join(section.html() for section in self.sections())
        legend = f"<p><small>{escape(LEGEND)}</small></p>" if tables else ""
        # The classes keep MathJax from reading a label's dollar signs as mathematics.
        classes = "batten-summary tex2jax_ignore mathjax_ignore"
        return f'<div class="{classes}">{heading}{tables}{legend}{footer}{notes}</div>'

    def _paragraphs(self) -> tuple[tuple[str, ...], ...]:
        return self.heading, self.footer, self.notes


def summarise(fit: Fit) -> Summary:
    r_squared, adjusted = r_squared_of(fit)
    explained = 1 - _ratio(fit.deviance, fit.null_deviance)
    if isinstance(fit, JointFit):
        explained, footer = r_squared, _joint_footer(fit, r_squared)
    elif fit.request.kind == "lm":
        footer = _lm_footer(fit, r_squared, adjusted)
    else:
        footer = _gam_footer(fit, adjusted, explained) if fit.request.kind == "gam" else _glm_footer(fit)
    coefficients = coefficient_table(fit)
    summary = Summary(
        _heading(fit), coefficients, smooth_table(fit), footer,
        _notes(fit, coefficients), r_squared, adjusted, explained, fit.family.known_scale,
    )  # fmt: skip
    if bars(fit.design):
        from batten.inference.mixed.summary import with_random_terms

        summary = with_random_terms(fit, summary)
    if fit.family.censored:
        from batten.inference.survival.summary import with_survival

        return with_survival(fit, summary)
    if fit.nonlinear is None:
        return summary
    headers = ("Df", "Npar Df", "Npar Chisq" if fit.family.known_scale else "Npar F", "p-value")
    return replace(
        summary,
        smooths_title="Tests of the nonparametric effects",
        smooths_headers=dict(zip(summary.smooths, headers, strict=True)),
    )


def family_name(fit: Fit) -> str:
    """With any parameters, as in `negative_binomial(theta = 1.275)`."""
    parameters = ", ".join(f"{name} = {number(value)}" for name, value in fit.family.parameters.items())
    return f"{fit.family.name}({parameters})" if parameters else fit.family.name


def link_names(fit: Fit) -> str:
    """The link, or each parameter's, as in `identity (mu), log (sigma)`."""
    if not isinstance(fit, JointFit) or fit.family.categorical:
        return fit.family.link.name
    return ", ".join(f"{link.name} ({name})" for name, link in fit.family.links.items())


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else math.nan


@stored("r_squared")
def r_squared_of(fit: Fit) -> tuple[float, float]:
    """For `lm`, R's. For the others mgcv's, which compares the variances of √w·(y − mu) and √w·(y − mean).

    With several linear predictors it is Cox and Snell's (1989), from the likelihood against the null model's.
    """
    if isinstance(fit, JointFit):
        rows = fit.total if fit.family.weights_are_precisions else fit.goodness.weight
        unexplained = math.exp(min((fit.deviance - fit.null_deviance) / rows, 700.0))
        null_df = fit.total - len(fit.design.predictors)
    elif fit.request.kind == "lm":
        unexplained, null_df = _ratio(fit.deviance, fit.null_deviance), fit.total - fit.design.intercept
    else:
        left, whole = (each.squares - each.residual**2 / fit.total for each in (fit.goodness, fit.null))
        unexplained, null_df = _ratio(left, whole), fit.total - 1
    return 1 - unexplained, 1 - unexplained * _ratio(null_df, round(fit.df_residual, 8))


def _heading(fit: Fit) -> tuple[str, ...]:
    lines = [f"Formula: {list_text(fit.formulas)}"]
    if fit.request.kind != "lm":
        lines.append(f"Family: {family_name(fit)}")
        lines.append(f"Link function: {link_names(fit)}")
    response = fit.frame.response
    if fit.frame.classes:
        lines.append(
            f"Classes: {(' < ' if fit.family.joint().cut_names else ', ').join(response.levels or ())}"
        )
    elif response.levels:
        failure, success = response.levels
        lines.append(f'Success: {response.label} is "{success}", and not "{failure}"')
    for name in ("weights", "frequencies", "offset", "subset"):
        if (expr := getattr(fit.request, name)) is not None:
            lines.append(
                f"{name.capitalize()}: {'an array' if expr.label.strip('`') == f'({name})' else expr.label}"
            )
    if fit.serial is not None:
        lines.append(_correlation(fit))
    if fit.request.firth:
        lines.append("Fitted by Firth's penalised likelihood")
    return tuple(lines)


def _correlation(fit: Fit) -> str:
    serial, correlation = fit.serial, fit.request.correlation
    assert serial is not None
    assert correlation is not None
    along = " within ".join(each.label for each in correlation.order)
    rho = f"rho = {number(serial.decay.rho)} ({'estimated' if correlation.rho is None else 'given'})"
    text = f"Residuals: AR(1) along {along}, with {rho} at a gap of {serial.timeline.unit}"
    if 0.5 < (gap := serial.decay.typical) < 2:
        return text
    return f"{text}, and so {number(serial.decay.correlation(np.array([gap]))[0])} at a typical {number(gap)}"


def _lm_footer(fit: Fit, r_squared: float, adjusted: float) -> tuple[str, ...]:
    df, residual_df = round(fit.edf) - fit.design.intercept, number(fit.df_residual, 6)
    lines = [f"Residual standard error: {number(math.sqrt(fit.scale))} on {residual_df} degrees of freedom"]
    if df > 0:
        statistic = _ratio(max(fit.null_deviance - fit.deviance, 0.0) / df, fit.scale)
        lines += [
            f"Multiple R-squared: {number(r_squared)},  Adjusted R-squared: {number(adjusted)}",
            f"F-statistic: {number(statistic)} on {df} and {residual_df} DF,  "
            f"p-value: {p_value(fdtrc(df, fit.df_residual, statistic))}",
        ]
    return tuple(lines)


def _glm_footer(fit: Fit) -> tuple[str, ...]:
    null_df = fit.total - fit.design.intercept
    return (
        f"(Dispersion parameter for {fit.family.name} family taken to be {number(fit.scale, 7)})",
        f"    Null deviance: {number(fit.null_deviance, 5)} on {number(null_df, 6)} degrees of freedom",
        f"Residual deviance: {number(fit.deviance, 5)} on {number(fit.df_residual, 6)} degrees of freedom",
        f"AIC: {number(aic(fit), 5)}",
    )


def _gam_footer(fit: Fit, adjusted: float, explained: float) -> tuple[str, ...]:
    method, optimum = fit.request.method, fit.solution.optimum
    name = {"REML": "-REML", "ML": "-ML", "GCV": "UBRE" if fit.family.known_scale else "GCV"}.get(
        method, method
    )
    score = "" if optimum is None else f"{name} = {number(optimum.score, 5)}   "
    return (
        f"R-sq.(adj) = {number(adjusted, 3)}   Deviance explained = {number(100 * explained, 3)}%",
        f"{score}Scale est. = {number(fit.scale, 5)}   n = {number(fit.total, 6)}",
    )


def _joint_footer(fit: Fit, r_squared: float) -> tuple[str, ...]:
    optimum = fit.solution.optimum
    score = "" if optimum is None else f"-{fit.request.method} = {number(optimum.score, 5)}   "
    return (
        f"Log-likelihood = {number(fit.likelihood, 6)}   AIC = {number(aic(fit), 6)}",
        f"{score}Generalised R-sq. = {number(r_squared, 3)}   n = {number(fit.total, 6)}",
    )


def _notes(fit: Fit, coefficients: pd.DataFrame) -> tuple[str, ...]:
    notes = []
    if missing := fit.missing:
        notes.append(f"{missing:,} row{'s were' if missing > 1 else ' was'} left out for missing values.")
    if fit.solution.aliased.any():
        aliased = coefficients.index[np.isnan(coefficients["estimate"])]
        if len(aliased):
            notes.append(
                f"Not defined because of singularities (aliased with other columns): {listing(aliased)}."
            )
    if not fit.family.known_scale and fit.saturated:
        notes.append("No residual degrees of freedom are left, so there are no standard errors.")
    elif (
        fit.family.linear
        and fit.deviance <= 1e-24 * fit.goodness.weight * fit.goodness.mean**2 + 1e-24 * fit.null.squares
    ):
        notes.append("The fit is essentially perfect, so the tests mean nothing.")
    if not fit.converged:
        notes.append(
            f"The fit has NOT CONVERGED after {fit.solution.iterations} iterations, and may be wrong."
        )
    if names := separated(fit):
        notes.append(
            f"The data is separated: the estimates of {listing(names)} are infinite, and their values and "
            "standard errors mean nothing."
        )
    return tuple(notes)
