"""Hazard ratios, for the models in which hazards are proportional."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from batten.errors import BattenError
from batten.families import Weibull
from batten.fitting.fit import Fit
from batten.inference.arguments import require_choice
from batten.inference.coefficients import covariance_block, estimates
from batten.inference.estimates.coefficient_intervals import chosen_names, ratios
from batten.inference.intervals import quantile


def hazard_ratios(
    fit: Fit, names: str | Iterable[str] | None, level: float, method: str | None
) -> pd.DataFrame:
    if fit.family.has_baseline:
        return ratios(fit, "log", names, level, method).rename(columns={"rate_ratio": "hazard_ratio"})
    if not isinstance(fit.family, Weibull):
        raise BattenError(
            f'Hazard ratios are for family="cox" and "weibull", and this model is {fit.family.name}.'
        )
    require_choice("method", method or "wald", ("wald",))
    return _weibull(fit, names, quantile(level))


@np.errstate(all="ignore")
def _weibull(fit: Fit, names: str | Iterable[str] | None, critical: float) -> pd.DataFrame:
    """The log hazard ratio is −coef/sigma, with the delta method's standard error."""
    mu, sigma = fit.predictor_views
    constant = list(sigma.design.spans.values())
    links = mu.family.link.name, sigma.family.link.name
    if (
        len(constant) != 1
        or constant[0].term is not None
        or sigma.frame.offsets
        or links != ("identity", "log")
    ):
        raise BattenError(
            "Weibull hazards are proportional only with a constant `sigma` and the default links. Compare "
            "curves with `predict_survival`, or take exp(coef) as the ratio of survival times."
        )
    spans = [span for span in mu.design.spans.values() if span.term is not None and span.part is None]
    columns = np.concatenate([*(span.columns for span in spans), constant[0].columns])
    *coef, log_sigma = estimates(fit)[columns]
    value, block = np.array(coef), covariance_block(fit, fit.covariance, columns)
    variance = block.diagonal()[:-1] - 2 * value * block[-1, :-1] + value**2 * block[-1, -1]
    limits = (-value[:, None] + critical * np.sqrt(variance)[:, None] * [0, -1, 1]) / np.exp(log_sigma)
    table = pd.DataFrame(np.exp(limits), chosen_names(spans, None), ["hazard_ratio", "lower", "upper"])
    return table.loc[chosen_names(spans, names)]
