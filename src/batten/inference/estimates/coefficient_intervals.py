"""Intervals for coefficients: by profile likelihood for a GLM, and otherwise by standard errors."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from batten.design.design import Span
from batten.errors import BattenError, listing, unknown, warn
from batten.fitting.fit import Fit
from batten.fitting.joint import JointFit
from batten.inference.arguments import require_choice
from batten.inference.coefficients import coefficients, estimates, variances
from batten.inference.estimates.profile_likelihood import profile_limits
from batten.inference.intervals import critical_value
from batten.inference.mixed import satterthwaite
from batten.inference.mixed.satterthwaite import quantiles
from batten.inference.uncertainty import covariance


def chosen_names(spans: list[Span], names: str | Iterable[str] | None) -> list[str]:
    """The coefficients that the user names, each by itself or by its term; or else all of the spans'."""
    known = {name: [name] for span in spans for name in span.names}
    if names is None:
        return list(known)
    known = {span.label: span.names for span in spans} | known
    listed = list(names) if pd.api.types.is_list_like(names) else [names]
    for name in listed:
        if not isinstance(name, str) or name not in known:
            raise unknown("coefficient or term", name, known)
    return [each for name in listed for each in known[str(name)]]


def confint(fit: Fit, names: str | Iterable[str] | None, level: float, method: str | None) -> pd.DataFrame:
    design, glm = fit.design, fit.request.kind == "glm" and not isinstance(fit, JointFit)
    method = method or ("profile" if glm and not fit.family.censored else "wald")
    require_choice("method", method, ("profile", "wald"))
    if method == "profile" and fit.request.kind not in ("lm", "glm"):
        raise BattenError('Profile intervals are for `glm`. For a model with smooths, use method="wald".')
    places = dict(zip(design.names, design.order, strict=True))
    spans = list(design.spans.values())
    if names is None:
        labels = [name for span in spans if span.part is None for name in span.names]
    else:
        labels = chosen_names(spans, names)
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


def ratios(
    fit: Fit, link: str, names: str | Iterable[str] | None, level: float, method: str | None
) -> pd.DataFrame:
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
    table = confint(fit, chosen_names(spans, names), level, method)
    table.insert(0, name, coefficients(fit)[table.index].to_numpy())
    with np.errstate(over="ignore"):
        return table.apply(np.exp)
