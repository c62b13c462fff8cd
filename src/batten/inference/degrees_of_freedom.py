"""A fit's degrees of freedom other than its edf: for tests, and for AIC and BIC."""

from collections.abc import Iterable

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError
from batten.fitting.fit import Fit, stored
from batten.inference.uncertainty import corrected_edf, has_posterior


@stored("reference_df")
def reference_df(fit: Fit) -> Array:
    """diag(2F − F²) by engine column, where F = V·X'WX and V = (X'WX + S)⁻¹. It is diag(F + V·S·V·X'WX)."""
    solution = fit.solution
    if not fit.penalised:
        return solution.edf
    return solution.edf + solution.penalty.sandwich(solution.inverse).product_diagonal(solution.information)


def require_likelihood(fits: Iterable[Fit]) -> None:
    """Refuse to compare fits whose correlation was found in working residuals."""
    for fit in fits:
        if fit.serial is not None and not fit.family.linear:
            raise BattenError(
                f"With AR(1) residuals, this {fit.family.name} model has no likelihood to compare. Test its "
                "terms with `summary()` or `anova(m)`, or compare forecasts with `holdout_error`."
            )


def aic(fit: Fit) -> float:
    return 2 * (aic_df(fit) - fit.likelihood)


def aic_df(fit: Fit) -> float:
    """The `edf2`, plus one for an unknown scale and for each of the `free_parameters`."""
    return edf2(fit) + (not fit.family.known_scale) + free_parameters(fit)


def free_parameters(fit: Fit) -> int:
    """The estimated parameters of the family and of the residuals' correlation."""
    correlation = fit.request.correlation
    return len(fit.family.free) + (correlation is not None and correlation.rho is None)


@stored("unpenalised_rank")
def unpenalised_rank(fit: Fit) -> int:
    """M, the dimension of the penalty's null space, over which REML integrates."""
    return int(np.count_nonzero(fit.solution.penalty.unpenalised & ~fit.solution.aliased))


@stored("aic_edf")
def edf2(fit: Fit) -> float:
    """Under REML and ML it allows for the choice of smoothing parameters, up to tr(2F − F²).

    Wood, Pya and Säfken (2016), section 5.
    """
    return min(corrected_edf(fit), float(reference_df(fit).sum())) if has_posterior(fit) else fit.edf


def residual_df(fit: Fit, df: str = "reference") -> float:
    """The rows less the edf; or, as in mgcv, less the reference df and an allowance for smoothing."""
    if df == "edf" or fit.request.kind != "gam":
        return fit.df_residual
    return fit.total - float(reference_df(fit).sum()) - (edf2(fit) - fit.edf)
