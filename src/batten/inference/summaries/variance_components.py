"""Smoothing parameters as the standard deviations of random effects."""

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.errors import BattenError
from batten.fitting.fit import Fit, stored
from batten.inference.intervals import quantile
from batten.inference.mixed.effects import named_by_effect, with_correlated
from batten.inference.uncertainty import parameter_covariance


@np.errstate(all="ignore")
def variance_components(fit: Fit, level: float) -> pd.DataFrame:
    """σⱼ = √(φ/λⱼ) for each penalty in the units of the data, and √φ if it is estimated (Wood 2017, 5.8).

    The intervals are normal for log σ, from the Hessian of REML or ML. A component that has gone to zero has
    no curvature there, and so the interval from 0 to infinity. One that was fixed, or chosen by another
    criterion, has NaN.
    """
    critical = quantile(level)
    if not fit.penalised:
        raise BattenError(
            "The model has no penalised terms, so no variance components. Fit `gam` with (1 | group)."
        )
    deviations, errors = standard_deviations(fit).T
    factor = np.exp(critical * errors)
    table = pd.DataFrame(
        {"std_dev": deviations, "lower": deviations / factor, "upper": deviations * factor},
        [*fit.penalties.labels, "scale"],
    )
    return named_by_effect(fit, table.iloc[:-1] if fit.family.known_scale else table)


@stored("variance_components")
def standard_deviations(fit: Fit) -> Array:
    """A row for each penalty and one for the scale, with σ and the standard error of log σ."""
    penalties, optimum = fit.penalties, fit.solution.optimum
    units = {
        penalty.label: penalty.scale
        for span in fit.design.spans.values()
        for penalty in (span.part.penalties if span.part else ())
    }
    scale = fit.scale if optimum is None or optimum.scale is None else optimum.scale
    precisions = fit.smoothing / [units[label] for label in penalties.labels]
    deviations, errors = np.sqrt(scale / np.append(precisions, 1.0)), np.full(len(precisions) + 1, np.nan)
    if optimum is not None and fit.request.method in ("REML", "ML"):
        covariance, chosen = parameter_covariance(optimum), np.flatnonzero(np.isnan(penalties.fixed))
        slopes = np.zeros((len(deviations), len(covariance)))
        slopes[chosen, np.arange(len(chosen))] = -0.5
        if optimum.scale is not None:
            slopes[:, -1] = 0.5
        spread = np.sqrt(np.einsum("ij,ij->i", slopes @ covariance, slopes))
        errors[chosen] = np.where(covariance.diagonal()[: len(chosen)] > 0, spread[chosen], np.inf)
        errors[-1] = spread[-1]
    return with_correlated(fit, np.column_stack([deviations, errors]))
