"""A model's estimates and summary."""

import numpy as np
import pandas as pd

from batten.fitting.fit import Fit
from batten.inference.coefficients import coefficients, covariance_table


class Summarising(Fit):
    @property
    def coef(self) -> pd.Series:
        """The coefficients, with R's names. An aliased one is NaN."""
        return coefficients(self)

    @property
    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance: Bayesian, for a GAM."""
        return covariance_table(self, self.covariance)

    @property
    def sp(self) -> pd.Series:
        """The smoothing parameters. Passing them to `gam` as `sp=` reproduces the fit."""
        return pd.Series(self.penalties.sp(self.solution.log_sp), list(self.penalties.labels), name="sp")

    @property
    def score(self) -> float:
        """The smoothness criterion at its optimum, or NaN if there is none."""
        return np.nan if self.solution.optimum is None else float(self.solution.optimum.score)
