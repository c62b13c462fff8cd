"""A model's estimates and summary."""

import math
from functools import cached_property

import numpy as np
import pandas as pd

from batten.fitting.fit import Fit
from batten.inference.coefficients import coefficients, covariance_table
from batten.inference.degrees_of_freedom import aic_df
from batten.inference.printing import number, printable
from batten.inference.summarising.summary import Summary, family_name, summarise
from batten.inference.uncertainty import covariance


class Summarising(Fit):
    @property
    def coef(self) -> pd.Series:
        """The coefficients, with R's names. An aliased one is NaN."""
        return coefficients(self)

    @property
    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance: Bayesian, for a GAM."""
        return covariance_table(self, covariance(self))

    @property
    def sp(self) -> pd.Series:
        """The smoothing parameters. Passing them to `gam` as `sp=` reproduces the fit."""
        return pd.Series(self.smoothing, list(self.penalties.labels), name="sp", copy=True)

    @property
    def score(self) -> float:
        """The smoothness criterion at its optimum, or NaN if there is none."""
        return np.nan if self.solution.optimum is None else float(self.solution.optimum.score)

    @property
    def loglik(self) -> float:
        """The log-likelihood, or NaN for a quasi family."""
        return self.likelihood

    @cached_property
    def aic_df(self) -> float:
        """The degrees of freedom in `aic` and `bic`, which count the scale and the family's parameters."""
        return aic_df(self)

    @property
    def aic(self) -> float:
        """Akaike's criterion. For a GAM fitted by REML or ML, it allows for the choice of smoothness."""
        return 2 * (self.aic_df - self.likelihood)

    @property
    def bic(self) -> float:
        """Schwarz's criterion."""
        return math.log(self.total) * self.aic_df - 2 * self.likelihood

    def summary(self) -> Summary:
        """The coefficients' and the smooths' tests, and measures of fit. Print it, or read its tables."""
        return summarise(self)

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """`std_dev lower upper` for each penalty, read as a random effect, and for an unknown scale."""
        from batten.inference.summarising.variance_components import variance_components

        return variance_components(self, level)

    def __repr__(self) -> str:
        kind = self.request.kind
        facts = [] if kind == "lm" else [family_name(self), f"{self.family.link.name} link"]
        facts += [
            f"n = {number(self.total, 6)}",
            f"{'df' if kind in ('lm', 'glm') else 'edf'} = {number(self.edf)}",
        ]
        facts += [] if self.converged else ["not converged"]
        return printable(f"<{kind}: {self.formula}; {', '.join(facts)}>")
