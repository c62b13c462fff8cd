"""Likelihood-ratio tests between mixed models, whose groups' effects are integrated out."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from batten.design.design import Span
from batten.design.random_terms import bars
from batten.errors import BattenError, held_warnings, listing, warn
from batten.fitting.fit import Fit
from batten.inference.degrees_of_freedom import free_parameters, unpenalised_rank


def are_mixed(fits: Sequence[Fit]) -> bool:
    return any(bars(fit.design) for fit in fits)


def likelihood_ratios(fits: Sequence[Fit], test: str | None) -> pd.DataFrame:
    """Each model against the one before it. An `lm` or a `glm` is fitted again by the others' criterion."""
    if test not in (None, "Chisq", "LRT"):
        raise BattenError("Mixed models are compared by their likelihood ratio. Leave out `test=`.")
    if len({fit.frame.order for fit in fits} - {()}) > 1:
        raise BattenError("Models with different times or series are not nested. Compare their `score`.")
    methods = {fit.request.method for fit in fits if fit.request.kind == "gam"}
    if len(methods) > 1 or not methods <= {"REML", "ML"}:
        raise BattenError(
            f"Mixed models are compared by one likelihood, and these are by {listing(sorted(methods))}. "
            'Fit all with method="ML", or all with method="REML".'
        )
    (method,) = methods
    if method == "REML" and any(_fixed(a) != _fixed(b) for a, b in pairwise(fits)):
        raise BattenError(
            "REML scores cannot be compared between models with different fixed effects or smooths. "
            'Fit each with `update(method="ML")`, or test the terms of one model with `anova(model)`.'
        )
    if not all(fit.family.has_likelihood for fit in fits):
        raise BattenError("A quasi family has no likelihood by which to compare mixed models.")
    fits = [_by(fit, method) for fit in fits]
    tests = [(np.nan,) * 3, *(_ratio_test(a, b) for a, b in pairwise(fits))]
    table = pd.DataFrame(tests, pd.RangeIndex(1, len(fits) + 1), ["df", "statistic", "p_value"])
    table.insert(0, "parameters", [_parameters(fit) for fit in fits])
    table.insert(1, "loglik", [_loglik(fit) for fit in fits])
    return table


def term_test(small: Fit, large: Fit, wald: pd.DataFrame) -> tuple[float, float, float]:
    """The df, statistic and p-value of the term that `small` lacks. `wald` tests the parametric terms."""
    own = set(map(_identity, small.design.spans.values()))
    labels = [label for label, span in large.design.spans.items() if _identity(span) not in own]
    if len(labels) == 1 and labels[0] in wald.index:
        df, statistic, p_value = wald.loc[labels[0], ["df", "statistic", "p_value"]]
        return df, statistic, p_value
    if not large.family.has_likelihood:
        return np.nan, np.nan, np.nan
    method = "REML" if large.request.method == "REML" and _fixed(small) == _fixed(large) else "ML"
    return _ratio_test(_by(small, method), _by(large, method))


def _ratio_test(a: Fit, b: Fit) -> tuple[float, float, float]:
    """Chi-squared; or for one more random effect, its equal mixture with that on one df fewer.

    That effect's variance is at its bound under the null hypothesis (Stram and Lee 1994).
    """
    df, rise = _parameters(b) - _parameters(a), 2 * (_loglik(b) - _loglik(a))
    small, large = (a, b) if df > 0 else (b, a)
    gain = rise * np.sign(df)
    if (a.family.name, a.family.link.name) != (b.family.name, b.family.link.name):
        warn("Models with different families or links have no test here. Compare their `loglik`.")
        return df, np.nan, np.nan
    if not df or gain < -1e-3:
        return df, np.nan, np.nan
    gain = max(gain, 0.0)
    p_value = chdtrc(abs(df), gain)
    if _effects(large) == _effects(small) + 1 and _fixed(a) == _fixed(b):
        p_value = (p_value + (chdtrc(abs(df) - 1, gain) if abs(df) > 1 else float(gain < 1e-5))) / 2
    return df, gain, float(p_value)


def _by(fit: Fit, method: str) -> Fit:
    if fit.request.kind == "gam" and fit.request.method == method:
        return fit
    with held_warnings():
        return fit.refit(replace(fit.request, kind="gam", method=method, firth=False))  # type: ignore[arg-type]


def _loglik(fit: Fit) -> float:
    assert fit.solution.optimum is not None
    return -float(fit.solution.optimum.score)


def _fixed(fit: Fit) -> set[Hashable]:
    """What REML integrates over: all but the random terms, in every parameter's formula."""
    return {_identity(span) for span in fit.design.spans.values() if not (span.part and span.part.is_random)}


def _identity(span: Span) -> Hashable:
    """What is the same for one term in two models. `a:b` is also `b:a`."""
    return span.label if span.part else (span.prefix, frozenset(span.variables))


def _effects(fit: Fit) -> int:
    """The number of random effects for a group, over all the terms."""
    parts = [span.part for span in fit.design.spans.values() if span.part and span.part.is_random_effect]
    return len(parts) + sum(len(own.matrix) - 1 for _, own in bars(fit.design))


def _parameters(fit: Fit) -> int:
    """The unpenalised coefficients, and all that the criterion chose."""
    variances = len(fit.solution.log_sp) + (not fit.family.known_scale)
    return unpenalised_rank(fit) + variances + free_parameters(fit)
