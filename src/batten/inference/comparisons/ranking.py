"""Information criteria: a table for several models, and the score by which terms are selected."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from batten.errors import BattenError, unknown, warn
from batten.fitting.fit import Fit
from batten.inference.comparisons.same_rows import require_same_rows
from batten.inference.degrees_of_freedom import aic_df, require_likelihood


@dataclass(frozen=True)
class InformationCriterion:
    """A misfit plus `charge` for each degree of freedom."""

    charge: float
    scale: float
    """What divides a quasi family's deviance, to give QAIC. It is the same for all the models compared."""
    first: Fit
    """The model whose score is R's `extractAIC`. Others' differ from it as their whole criteria do."""

    @classmethod
    def named(cls, criterion: str | float, first: Fit, scale: float) -> "InformationCriterion":
        require_likelihood([first])
        charges = {"aic": 2.0, "bic": math.log(first.informative_rows)}
        if isinstance(criterion, Real) and 0 <= criterion < math.inf:
            return cls(float(criterion), scale, first)
        if str(criterion).lower() not in charges:
            raise unknown("criterion", criterion, charges)
        return cls(charges[str(criterion).lower()], scale, first)

    @np.errstate(all="ignore")
    def of(self, fit: Fit) -> float:
        """R scores an lm by n·log(RSS/n) + charge·rank. A glm pays 2 for a scale, and 0 for theta."""
        kind, family = fit.request.kind, fit.family
        if kind != self.first.request.kind:
            return self.of(self.first) + self._whole(fit) - self._whole(self.first)
        if kind == "lm":
            return float(fit.total * np.log(fit.deviance / fit.total) + self.charge * fit.edf)
        if kind == "glm" and family.has_likelihood:
            return 2 * (not family.known_scale) - 2 * fit.likelihood + self.charge * fit.edf
        return self._whole(fit)

    def _whole(self, fit: Fit) -> float:
        misfit = -2 * fit.likelihood if fit.family.has_likelihood else np.divide(fit.deviance, self.scale)
        return float(misfit + self.charge * aic_df(fit))

    def change(self, base: Fit, other: Fit) -> float:
        """How much higher `other` scores than its neighbour `base`."""
        if base.request.kind == other.request.kind in ("lm", "glm") and not len(base.family.free):
            return self.change_at(base, other.deviance, other.edf)
        return self.of(other) - self.of(base)

    @np.errstate(all="ignore")
    def change_at(self, base: Fit, deviance: float, rank: float) -> float:
        """The same for an LM or GLM of this deviance. As in R, only a Gaussian scale is estimated again."""
        if base.family.name == "gaussian" and not base.family.known_scale:
            misfit = base.total * np.log(np.divide(max(deviance, 0.0), base.deviance))
        else:
            misfit = np.divide(
                deviance - base.deviance, base.scale if base.family.has_likelihood else self.scale
            )
        return float(misfit + self.charge * (rank - base.edf))


def aic_table(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """The df, AIC and BIC of each model, with Akaike's weights (Burnham and Anderson 2002, section 2.9)."""
    models = list(fits.values())
    require_same_rows(models, weighted=False)
    require_likelihood(models)
    df = np.array([aic_df(fit) for fit in models])
    if all(fit.family.has_likelihood for fit in models):
        misfit, prefix = -2 * np.array([fit.likelihood for fit in models]), ""
        if len({fit.family.discrete for fit in models}) > 1:
            warn(
                "Some of these likelihoods are probabilities and others densities, so their AICs may mislead."
            )
    elif len({fit.family.name for fit in models}) == 1:
        misfit, prefix = np.array([fit.deviance for fit in models]) / models[int(df.argmax())].scale, "q"
    else:
        quasi = next(fit.family.name for fit in models if not fit.family.has_likelihood)
        raise BattenError(
            f"The {quasi} family has no likelihood and no AIC. Compare its models only with each other, by "
            "QAIC, or fit a family that has one, such as negative_binomial for counts."
        )
    aic, bic = misfit + 2 * df, misfit + math.log(models[0].informative_rows) * df
    with np.errstate(all="ignore"):
        delta = aic - aic.min()
    weight = np.exp(-delta / 2)
    columns = {
        "df": df,
        f"{prefix}aic": aic,
        f"{prefix}bic": bic,
        "delta": delta,
        "weight": weight / weight.sum(),
    }
    return pd.DataFrame(columns, list(fits))
