"""The degrees of freedom that AIC and BIC charge for."""

from batten.fitting.fit import Fit
from batten.inference.summarising.smooth_tests import reference_df
from batten.inference.uncertainty import corrected_edf, has_posterior


def aic_df(fit: Fit) -> float:
    """The edf, plus one for an unknown scale and for each estimated parameter of the family.

    Under REML and ML the edf allows for the choice of smoothing parameters (Wood, Pya and Säfken 2016,
    section 5), up to tr(2F − F²).
    """
    edf = min(corrected_edf(fit), float(reference_df(fit).sum())) if has_posterior(fit) else fit.edf
    return edf + (not fit.family.known_scale) + len(fit.family.free)
