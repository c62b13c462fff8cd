"""A model's methods for intervals, doses, influence and collinearity."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from batten.fitting.fit import Fit
from batten.inference.coefficients import covariance_table


class Examining(Fit):
    def confint(
        self, names: str | Iterable[str] | None = None, *, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Each coefficient's `lower` and `upper` limits: by profile likelihood for a GLM, by t for an LM.

        Args:
            names: The coefficients, if not all.
            method: `"profile"`, or `"wald"` for the estimate plus and minus a multiple of its standard error.
        """
        from batten.inference.examining.coefficient_intervals import confint

        return confint(self, names, level, method)

    def odds_ratios(self, *, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Under the logit link, exp(coef) for the parametric terms, with the limits of `confint`."""
        from batten.inference.examining.coefficient_intervals import ratios

        return ratios(self, "logit", level, method)

    def rate_ratios(self, *, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """Under the log link, exp(coef) for the parametric terms, with the limits of `confint`."""
        from batten.inference.examining.coefficient_intervals import ratios

        return ratios(self, "log", level, method)

    def effective_dose(
        self,
        variable: str,
        p: float | Sequence[float] = 0.5,
        at: Mapping[str, Any] | None = None,
        *,
        by: str | Sequence[str] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The value of `variable` at which the mean is `p`: `dose se lower upper`, by the delta method.

        Args:
            variable: A column, or for doses on that scale, a transform in the formula such as `"log(dose)"`.
            at: Values of the other variables. The rest are at their median or commonest level.
            by: Variables for each of whose levels a dose is wanted.
        """
        from batten.inference.examining.doses import effective_dose

        return effective_dose(self, variable, p, at, by, level)

    def influence(self) -> pd.DataFrame:
        """The `leverage`, `cooks_distance` and `studentized` residual of each row of the data."""
        from batten.inference.examining.influence import influence

        return influence(self)

    def robust_vcov(self, type: str | None = None, *, cluster: Any = None) -> pd.DataFrame:
        """The coefficients' sandwich covariance.

        Args:
            type: `"HC0"` to `"HC3"`. The default is HC3, or with clusters, HC1 for `lm` and otherwise HC0.
            cluster: A column's name, or an array, that marks the rows that are not independent.
        """
        from batten.inference.examining.robust import sandwich

        return covariance_table(self, sandwich(self, type, cluster)[0])

    def robust_coefficients(
        self, type: str | None = None, *, cluster: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """`estimate std_error statistic p_value lower upper`, from `robust_vcov`."""
        from batten.inference.examining.robust import robust_table

        return robust_table(self, type, cluster, level)

    def correlation(self) -> pd.DataFrame:
        """The correlations of the parametric columns of the model matrix."""
        from batten.inference.examining.collinearity import correlation

        return correlation(self)

    def vif(self) -> pd.DataFrame:
        """Each parametric term's generalised variance inflation factor `vif`, its `df` and `se_factor`."""
        from batten.inference.examining.collinearity import vif

        return vif(self)
