"""Analysis of variance and of deviance: terms in sequence, terms of a GAM, and one model against another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from batten.arrays import Array, Mask
from batten.design.parametric import Parametric
from batten.engine.problem import Solution
from batten.engine.solve import solve
from batten.errors import BattenError, warn
from batten.fitting.estimate import problem_of
from batten.fitting.fit import Fit, stored
from batten.fitting.joint import JointFit
from batten.formula.survival import only_strata
from batten.inference.arguments import require_choice
from batten.inference.coefficients import covariance_block, estimates
from batten.inference.comparisons.same_rows import require_same_rows
from batten.inference.comparisons.score_test import rao, require_plain
from batten.inference.comparisons.submodels import calibrated_alike, maximum_likelihood
from batten.inference.degrees_of_freedom import free_parameters, require_likelihood, residual_df
from batten.inference.mixed import satterthwaite
from batten.inference.mixed.comparisons import are_mixed, likelihood_ratios

MOST_TESTED_COLUMNS = 5000
"""A Wald test inverts the covariance of a term's coefficients."""
SAME_FIT = (0.05, 1.0)
"""Below both this df and this fall in scaled deviance, as when a smooth has shrunk to a line.

On so few df, chi-squared would call the slightest fall significant.
"""
TESTS = ("Chisq", "LRT", "F", "Rao", "Cp")
_POISSON_LIMIT = {"poisson", "negative_binomial"}


@np.errstate(all="ignore")
def deviance_test(
    fall: ArrayLike, df: ArrayLike, scale: ArrayLike | None = None, df_scale: ArrayLike = np.inf
) -> tuple[Array, Array]:
    """The statistic and p-value of a fall in deviance: chi-squared, or F if there is an estimated `scale`.

    There is no test if the models have the same df, or are the `SAME_FIT`, or if the larger one fits worse.
    """
    fall, df = np.asarray(fall, np.float64), np.asarray(df, np.float64)
    gain, df = fall * np.sign(df), np.where(np.abs(df) > 1e-8, np.abs(df), np.nan)
    same = (df < SAME_FIT[0]) & (gain < SAME_FIT[1] * np.asarray(1.0 if scale is None else scale))
    gain = np.where((gain > -1e-4) & (df > 0) & ~same, np.maximum(gain, 0.0), np.nan)
    if scale is None:
        return gain, special.chdtrc(df, gain)
    statistic = gain / df / np.asarray(scale)
    return statistic, special.fdtrc(df, df_scale, statistic)


def sequential(fit: Fit, test: str | None = None) -> pd.DataFrame:
    """What each term adds to those before it."""
    fit = maximum_likelihood(fit)
    labels, (deviance, rank) = [term.label for term in _labelled(fit)], _nested(fit)
    df, fall = np.diff(rank), np.maximum(-np.diff(deviance), 0.0)
    statistic, p_value = deviance_test(
        fall, df, None if fit.family.known_scale else fit.scale, fit.df_residual
    )
    if fit.request.kind == "lm" and test is None:
        rows = np.column_stack([df, fall, fall / np.maximum(df, 1), statistic, p_value])[df > 0]
        rest = [fit.df_residual, fit.deviance, fit.scale, np.nan, np.nan]
        names = [*compress(labels, df > 0), "Residuals"]
        return pd.DataFrame(
            np.vstack([rows, rest]), names, ["df", "sum_sq", "mean_sq", "statistic", "p_value"]
        )
    df, fall, statistic, p_value = (np.r_[np.nan, each] for each in (df, fall, statistic, p_value))
    columns = {"df": df, "deviance": fall, "resid_df": fit.total - rank, "resid_deviance": deviance}
    table = pd.DataFrame(columns | {"statistic": statistic, "p_value": p_value}, ["NULL", *labels])
    return _with_test(table, test, fit, _scores_in_sequence(fit) if test == "Rao" else [])


def _scores_in_sequence(fit: Fit) -> list[float]:
    require_plain(fit)
    scores, later = [], None
    for left_out, smaller in _without_later_terms(fit):
        scores.append(rao(fit, np.zeros(fit.design.size) if smaller is None else smaller.coef, fit, later))
        later = left_out
    return scores[::-1]


def _with_test(table: pd.DataFrame, test: str | None, largest: Fit, scores: list[float]) -> pd.DataFrame:
    """A table of deviances with the test that the user chose, at the scale of the `largest` model."""
    if test is None:
        return table
    require_choice("test", test, TESTS)
    table, scale, df = table.drop(columns=["statistic", "p_value"]), largest.scale, table["df"]
    if test == "Cp":
        return table.assign(cp=table["resid_deviance"] + 2 * scale * (largest.total - table["resid_df"]))
    if test == "Rao":
        table["rao"] = np.r_[np.nan, scores]
    fall = table["rao" if test == "Rao" else "deviance"]
    if test == "F" and not largest.family.known_scale:
        statistic, p_value = deviance_test(fall, df, scale, table["resid_df"].min())
    else:
        statistic, p_value = deviance_test(fall / scale, df)
    return table.assign(
        statistic=statistic / np.abs(df) if test == "F" and largest.family.known_scale else statistic,
        p_value=p_value,
    )


def _labelled(fit: Fit) -> Sequence[Any]:
    return (
        fit.design.terms
        if isinstance(fit, JointFit)
        else [term for term in fit.formula.terms if not only_strata(term)]
    )


def _nested(fit: Fit) -> tuple[Array, Array]:
    """The deviance and rank with none of the terms, then with the first, and so on.

    Whitening mixes a column only with earlier ones, so leaving out the later terms gives such a model.
    """
    design = fit.design
    if is_one_regression(fit):
        rises = np.append(sums_of_squares(fit)[::-1].cumsum()[::-1], 0.0)
        ranks = [np.count_nonzero(~fit.solution.aliased[columns]) for columns in design.places]
        return fit.deviance + rises, np.array([design.intercept, *ranks], np.float64).cumsum()
    found = [(fit.deviance, fit.edf)]
    for _, smaller in _without_later_terms(fit):
        if smaller is None:
            found.append((problem_of(fit).likelihood.deviance(np.zeros(design.size)), 0))
        else:
            found.append((smaller.deviance, (~smaller.aliased).sum()))
    deviance, rank = np.array(found[::-1], np.float64).T
    return deviance, rank.round()


def _without_later_terms(fit: Fit) -> Iterator[tuple[Mask, Solution | None]]:
    """The columns of the last term, of the last two and so on, with the fit without them if any are left."""
    problem, left_out = replace(problem_of(fit), held=None), np.zeros(fit.design.size, bool)
    for columns in reversed(fit.design.places):
        left_out[columns] = True
        smaller = None if left_out.all() else solve(problem.without(left_out.copy()))
        if smaller is not None and not smaller.converged:
            warn("A smaller model has not converged, so the deviances in the table may be wrong.")
        yield left_out.copy(), smaller


def is_one_regression(fit: Fit) -> bool:
    """Whether X'WX settles every model of the first few terms, with no further pass over the rows.

    A grouping factor is kept before all other columns, so with one, what is aliased can change.
    """
    return fit.request.kind in ("lm", "glm") and fit.family.linear and not fit.design.grouped


@stored("sums_of_squares")
def sums_of_squares(fit: Fit) -> Array:
    """What each term adds to those before it: its part of ‖R·coef‖², for R'R = X'WX in the terms' order."""
    solution, design = fit.solution, fit.design
    kept, effects = design.order[~solution.aliased[design.order]], np.zeros(design.size)
    root = np.linalg.cholesky(solution.information.block(kept), upper=True)
    effects[kept] = root @ solution.coef[kept]
    return np.array([effects[columns] @ effects[columns] for columns in design.places])


def parametric_tests(fit: Fit) -> pd.DataFrame:
    """Wald tests that all of a parametric term's coefficients are zero."""
    coef, rows, mixed = estimates(fit), {}, satterthwaite.applies(fit)
    for span in fit.design.spans.values():
        if isinstance(span.term, Parametric):
            columns = span.columns[~fit.solution.aliased[span.columns]]
            if len(columns) > MOST_TESTED_COLUMNS:
                raise BattenError(
                    f"`{span.label}` has {len(columns):,} coefficients, and a term test allows "
                    f"{MOST_TESTED_COLUMNS:,}. Compare the models with and without it: `anova(m1, m2)`."
                )
            block = covariance_block(fit, fit.solution.inverse, columns)
            spread = np.sqrt(block.diagonal())
            z = coef[columns] / spread
            left = satterthwaite.term_df(fit, columns) if mixed else fit.df_residual
            rows[span.label] = len(z), z @ np.linalg.lstsq(block / np.outer(spread, spread), z)[0], left
    df, wald, resid_df = np.array(list(rows.values())).reshape(-1, 3).T
    statistic, p_value = deviance_test(wald, df, None if fit.family.known_scale else fit.scale, resid_df)
    table = {"df": df, "edf": df} | ({"resid_df": resid_df} if mixed else {})
    return pd.DataFrame(table | {"statistic": statistic, "p_value": p_value}, list(rows))


def term_tests(fit: Fit, smooths: pd.DataFrame) -> pd.DataFrame:
    """The parametric terms' tests, then those of the summary's table of smooths."""
    tables = [parametric_tests(fit), smooths.rename(columns={"ref_df": "df"})]
    columns = list(tables[0])
    rows = np.vstack([table.reindex(columns=columns).to_numpy(float) for table in tables])
    return pd.DataFrame(rows, [label for table in tables for label in table.index], columns)


def compare(fits: Sequence[Fit], df: str, test: str | None = None) -> pd.DataFrame:
    """Each model against the one before it, with the scale of the largest."""
    require_choice("kind of df", df, ("reference", "edf"))
    require_same_rows(fits, weighted=True)
    require_likelihood(fits)
    if are_mixed(fits):
        return likelihood_ratios(fits, test)
    fits = calibrated_alike([maximum_likelihood(fit) for fit in fits])
    resid_df = np.array([residual_df(fit, df) for fit in fits])
    deviance = np.array([fit.deviance for fit in fits])
    table = {"resid_df": resid_df, "resid_deviance": deviance}
    used, fall = -np.diff(resid_df), -np.diff(deviance)
    correlated = any(fit.serial for fit in fits)
    if not correlated and len({(type(fit.family), *fit.family.parameters.values()) for fit in fits}) == 1:
        largest = fits[int(resid_df.argmin())]
        scale = None if largest.family.known_scale else largest.scale
        statistic, p_value = deviance_test(fall, used, scale, resid_df.min())
    else:
        # Deviances are then measured from different saturated models, and only likelihoods can be compared.
        table["loglik"] = loglik = np.array([fit.likelihood for fit in fits])
        extra = np.diff([free_parameters(fit) + (not fit.family.known_scale) for fit in fits])
        used, fall = used + extra, 2 * np.diff(loglik)
        statistic, p_value = deviance_test(fall, used)
        # Poisson is at the edge of the negative binomial's parameters (Self and Liang 1987, case 5).
        edge = [{a.family.name, b.family.name} == _POISSON_LIMIT for a, b in pairwise(fits)] & (
            extra * used > 0
        )
        p_value = np.where(edge, (p_value + np.nan_to_num(deviance_test(fall, used - extra)[1])) / 2, p_value)
    if len({fit.frame.order for fit in fits} - {()}) > 1:
        raise BattenError("Models with different times or series are not nested. Use `aic_table`.")
    nested = np.array([_can_nest(a, b) for a, b in pairwise(fits)])
    if not nested.all():
        warn("Models with different families or links are not nested, and have no test. Use `aic_table`.")
    statistic, p_value = np.where(nested, [statistic, p_value], np.nan)
    changes = {"df": used, "deviance": fall, "statistic": statistic, "p_value": p_value}
    table |= {name: np.r_[np.nan, values] for name, values in changes.items()}
    if test is not None and ("loglik" in table or not nested.all()):
        raise BattenError(
            "`test=` is for models of one family and link, with the same parameters. Leave it out."
        )
    scores = [_score(a, b) for a, b in pairwise(fits)] if test == "Rao" else []
    return _with_test(
        pd.DataFrame(table, pd.RangeIndex(1, len(fits) + 1)), test, fits[int(resid_df.argmin())], scores
    )


def _score(a: Fit, b: Fit) -> float:
    """Negative, like the fall in deviance, if the second model is the smaller."""
    require_plain(a)
    require_plain(b)
    return rao(a, a.solution.coef, b) if a.edf <= b.edf else -rao(b, b.solution.coef, a)


def _can_nest(a: Fit, b: Fit) -> bool:
    names = {a.family.name, b.family.name}
    return a.family.link.name == b.family.link.name and (len(names) == 1 or names == _POISSON_LIMIT)
