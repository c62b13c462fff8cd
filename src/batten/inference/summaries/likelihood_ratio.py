"""The restricted likelihood-ratio test of a random term that other random terms could stand in for.

Wood's (2013b) test takes the other terms' variances as known. But a place's effect is also the mean of
its broods' effects, so the broods' variance comes out too small whenever the places' comes out too large,
and the test rejects too often. Here the variances are estimated again without the term (Stram and Lee 1994).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import binom, chdtrc

from batten.arrays import Array, Index
from batten.fitting.fit import Fit
from batten.inference.degrees_of_freedom import unpenalised_rank
from batten.inference.working_model import balanced, chosen_penalties, penalised

LEAST_OVERLAP = 0.02
"""A smaller squared correlation between two variances' estimates leaves a 5% test within 0.3% of its size."""
NEGLIGIBLE, SMALL = 1e-8, 1e-2
"""Variances, in balanced units: one that counts as zero, and one whose information is clear of rounding."""
LARGEST = 1e15
"""The largest variance that is tried, in those units."""


@dataclass(frozen=True)
class Variances:
    """The working model as a function of the variances of one random term, and then of its rivals.

    The variance θⱼ gives the penalty `units[j]`/θⱼ. At θⱼ = 1, it is about that of a coefficient's noise.
    """

    fit: Fit
    units: Array
    rest: Array
    """The penalty on the other columns."""
    own: int
    """The number of the variances that are the tested term's."""
    fitted: Array

    @classmethod
    def of(cls, fit: Fit, columns: Index, rivals: Index) -> "Variances | None":
        """None if there is nothing to estimate, for the term or for its rivals."""
        penalty = fit.solution.penalty.diagonal
        own, others = chosen_penalties(fit, columns), chosen_penalties(fit, rivals)
        if not len(own):
            own = np.zeros((1, len(penalty)))
            own[0, columns] = penalty[columns]
        units = balanced(fit, np.vstack([own, others]))
        if not len(others) or not units.any(axis=1).all() or not fit.scale > 0:
            return None
        fitted = np.array([np.max(each[each > 0] / penalty[each > 0]) for each in units])
        return cls(fit, units, np.where(units.any(axis=0), 0.0, penalty), len(own), fitted)

    def overlap(self) -> float:
        """The largest squared correlation, under the null hypothesis, of the term's variances with others.

        Their information is proportional to tr((S⁻¹ − V)·Sⱼ·(S⁻¹ − V)·Sₖ), where V = (X'WX + S)⁻¹.
        """
        variances = np.clip(self.fitted, 1.0, 1 / NEGLIGIBLE)
        variances[: self.own] = SMALL
        parts, penalty = self._penalty(variances)
        inverse, shares = penalised(self.fit, penalty).inverse, parts / np.where(penalty > 0, penalty, 1.0)
        information = inverse.traces(inverse, parts) + shares @ (shares - 2 * parts * inverse.diagonal()).T
        sizes = information.diagonal()
        # Fixed effects can leave a variance no information at all.
        sizes = np.where(sizes > NEGLIGIBLE, sizes, np.inf)
        return float((information**2 / np.outer(sizes, sizes))[: self.own, self.own :].max())

    def p_value(self) -> float:
        """Against the mixture of chi-squared that holds when each variance is as likely as not to be zero."""
        df, statistic = np.arange(1, self.own + 1), 2 * (self._minimum(self.own) - self._minimum(0))
        if statistic < 1e-4:
            return 1.0
        return float(binom(self.own, df) @ chdtrc(df, statistic) / 2**self.own)

    def _penalty(self, variances: Array) -> tuple[Array, Array]:
        parts = self.units / variances[:, None]
        return parts, self.rest + parts.sum(axis=0)

    def _minimum(self, zeros: int) -> float:
        """The least REML criterion with the first `zeros` variances at zero.

        The search is over log(1 + θ), which unlike log θ has no plateau at a variance of zero.
        """
        from scipy.optimize import minimize

        steps = np.sqrt(np.count_nonzero(self.units[zeros:], axis=1))

        def criterion(x: Array) -> tuple[float, Array]:
            variances = np.concatenate([np.full(zeros, NEGLIGIBLE), np.expm1(x / steps)])
            value, gradient = self._reml(variances)
            return value, (gradient * (1 + variances))[zeros:] / steps

        bounds = np.log1p([NEGLIGIBLE, LARGEST]) * steps[:, None]
        x = np.log1p(self.fitted[zeros:].clip(NEGLIGIBLE, LARGEST)) * steps
        found = minimize(
            criterion, x, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-13, "gtol": 3e-3}
        )
        return float(found.fun)

    def _reml(self, variances: Array) -> tuple[float, Array]:
        """Minus the restricted log-likelihood, at its best scale, and its gradient by the variances."""
        fit, (parts, penalty) = self.fit, self._penalty(variances)
        model, used = penalised(fit, penalty), self.units.any(axis=0)
        if fit.family.known_scale:
            scale, misfit = 1.0, model.deviance
        else:
            df = fit.total - unpenalised_rank(fit)
            scale, misfit = model.deviance / df, df * np.log(model.deviance)
        value = (misfit + model.logdet - np.log(penalty[used]).sum()) / 2
        unexplained = 1 / penalty[used] - (model.inverse.diagonal() + model.coef**2 / scale)[used]
        return float(value), parts[:, used] @ unexplained / (2 * variances)
