"""How much each row bears on the fit (Williams 1987)."""

from functools import partial

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.design.frame import Rows
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.fitting.joint import JointFit
from batten.fitting.residuals import by_row, chunk_residuals, joint_scores, possible_scores

FULL_LEVERAGE = 1 - 1e-10
"""A row with more is fitted exactly whatever its response, and has no residual to judge."""


def influence(fit: Fit) -> pd.DataFrame:
    if fit.serial is not None:
        raise BattenError(
            "These measures are for independent rows, and here each row also bears on its neighbours. "
            'To find rows that surprise the model, look at residuals("normalized").'
        )
    fit = fit.independent
    measures = by_row(fit, partial(_measures, fit, fit.scale, fit.deviance))
    return pd.DataFrame(measures, columns=["leverage", "cooks_distance", "studentized"])


def _joint_measures(fit: JointFit, rows: Rows, eta: Array) -> Array:
    """With a row's score s and information I, h = tr(V·I) and Cook's distance is s'Vs/(1 − h̄)²/edf.

    V is the covariance of the row's K predictors, and h̄ = h/K. The studentized residual is the quantile one.
    """
    matrices, family = fit.design.matrices(rows.variables), fit.family

    def size(scores: Array) -> Array:
        return fit.design.combination(matrices, scores).quadratic(fit.solution.inverse)

    leverage = np.sum([size(each) for each in possible_scores(family, rows, eta)], axis=0)
    rest = np.where(leverage < FULL_LEVERAGE * len(eta), 1 - leverage / len(eta), np.nan)
    cooks = size(joint_scores(family, rows, eta)) / rest**2 / fit.edf
    return np.column_stack(
        [leverage, cooks, chunk_residuals(family, 1.0, "quantile", rows, eta) / np.sqrt(rest)]
    )


@np.errstate(all="ignore")
def _measures(fit: Fit, scale: float, deviance: float, rows: Rows) -> Array:
    """With h = w·x'(X'WX + S)⁻¹x and Pearson's residual r, Cook's distance is r²·h / (1 − h)² / (scale·edf).

    The studentized residual is the signed root of the fall in deviance when the row is left out, over a
    scale estimated without it.
    """
    family, eta = fit.family, fit.eta(rows)
    if isinstance(fit, JointFit):
        return _joint_measures(fit, rows, eta)
    weights = rows.prior() * family.working(np.asarray(rows.y), eta).expected
    leverage = np.clip(weights * fit.design.matrix(rows.variables).quadratic(fit.solution.inverse), 0.0, 1.0)
    rest = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
    pearson, signed = (chunk_residuals(family, 1.0, type, rows, eta) for type in ("pearson", "deviance"))
    cooks = (pearson / rest) ** 2 * leverage / (scale * fit.edf)
    studentized = np.sign(signed) * np.sqrt(signed**2 + leverage * pearson**2 / rest)
    if not family.known_scale:
        others = fit.df_residual - 1 if fit.df_residual > 1 + 1e-8 else np.nan
        studentized /= np.sqrt(np.maximum(deviance - signed**2 / rest, 0.0) / others)
    return np.column_stack([leverage, cooks, studentized])
