"""Intervals for coefficients: by profile likelihood for a GLM, and otherwise by standard errors."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from batten.errors import BattenError, listing, unknown, warn
from batten.fitting.fit import Fit
from batten.fitting.joint import JointFit
from batten.inference.arguments import require_choice
from batten.inference.coefficients import estimates, variances
from batten.inference.estimates.profile_likelihood import profile_limits
from batten.inference.intervals import critical_value
from batten.inference.mixed import satterthwaite
from batten.inference.mixed.satterthwaite import quantiles
from batten.inference.uncertainty import covariance


def confint(fit: Fit, names: str | Iterable[str] | None, level: float, method: str | None) -> pd.DataFrame:
    design, glm = fit.design, fit.request.kind == "glm" and not isinstance(fit, JointFit)
    method = method or ("profile" if glm and not fit.family.censored else "wald")
    require_choice("method", method, ("profile", "wald"))
    if method == "profile" and fit.request.kind not in ("lm", "glm"):
        raise BattenError('Profile intervals are for `glm`. For a model with smooths, use method="wald".')
    places = dict(zip(design.names, design.order, strict=True))
    labels = design.names if names is None else [names] if isinstance(names, str) else list(names)
    for label in labels:
        if label not in places:
            raise unknown("coefficient", label, places)
    columns = np.array([places[label] for label in labels], np.intp)
    critical = critical_value(fit, level)
    coef, se = estimates(fit)[columns], np.sqrt(variances(fit, covariance(fit))[columns])
    half = critical * se
    if satterthwaite.applies(fit):
        half = quantiles(level, satterthwaite.coefficient_df(fit, columns)) * se
    limits = coef[:, None] + half[:, None] * [-1, 1]
    if method == "profile" and not fit.family.linear:
        wanted = se > 0
        limits[wanted] = profile_limits(fit, columns[wanted], critical)
        if lost := [
            label for label, bad in zip(labels, wanted & np.isnan(limits).any(1), strict=True) if bad
        ]:
            warn(f'The profile likelihood of {listing(lost)} could not be followed. Try method="wald".')
    return pd.DataFrame(limits, labels, ["lower", "upper"])


def ratios(fit: Fit, link: str, level: float, method: str | None) -> pd.DataFrame:
    """exp(coef) with its interval, for the parametric coefficients but the intercept."""
    name = "odds_ratio" if link == "logit" else "rate_ratio"
    # Any parameter may be a probability, and only the first a rate.
    candidates = fit.predictor_views[: None if link == "logit" else 1]
    views = [each for each in candidates if (fit if fit.frame.classes else each).family.link.name == link]
    if not views:
        raise BattenError(
            f"exp(coef) is the {name.replace('_', ' ')} under the {link} link, and this "
            f'model has the {fit.family.link.name} link. Refit with `update(link="{link}")`.'
        )
    spans = [
        span
        for view in views
        for span in view.design.spans.values()
        if span.term is not None and span.part is None
    ]
    table = confint(fit, [each for span in spans for each in span.names], level, method)
    table.insert(0, name, estimates(fit)[[column for span in spans for column in span.columns]])
    with np.errstate(over="ignore"):
        return table.apply(np.exp)
