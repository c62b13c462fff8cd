"""Whether a Cox model's effects are constant in time (Grambsch and Therneau 1994).

The test is the score test for adding each of a term's columns times g(t), where g is 1 − the Kaplan–Meier
estimate just before t. A smooth is tested as one column, its fitted curve. Random effects are not tested.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.special import chdtrc

from batten.arrays import Array, unit_columns
from batten.design.frame import Rows
from batten.design.layout import lay_out
from batten.engine.likelihoods.cox import CoxBatch
from batten.engine.risk_sets import RiskCells, last_reached
from batten.errors import BattenError
from batten.families import Cox
from batten.fitting.cox import CoxFit, cox_likelihood
from batten.fitting.fit import Fit, stored
from batten.inference.diagnostics.sampling import repeated, sample_rows
from batten.inference.intervals import quantile
from batten.inference.survival.residuals import RiskSets

COLUMNS = ("statistic", "df", "p_value")
MOST_ROWS = 20_000
"""Of more rows than this, the residuals of a sample are shown."""


def tested_terms(fit: Fit) -> list[str]:
    spans = fit.design.spans.values()
    return [
        span.label
        for span in spans
        if not (span.part and span.part.is_random_effect) and not fit.solution.aliased[span.columns].all()
    ]


def proportional_hazards_table(fit: Fit) -> pd.DataFrame:
    if not fit.family.has_baseline:
        raise BattenError(f'This test is for family="cox", and the model is {fit.family.name}.')
    return pd.DataFrame(proportional_hazards(fit), [*tested_terms(fit), "GLOBAL"], list(COLUMNS), copy=True)


@stored("proportional_hazards")
@np.errstate(all="ignore")
def proportional_hazards(fit: Fit) -> Array:
    """A row of `COLUMNS` for each of `tested_terms`, and one for them all."""
    assert isinstance(fit, CoxFit)
    likelihood, coef = fit.partial_likelihood(), fit.solution.coef
    timeline, sums = likelihood.timeline, likelihood.risk_sums(coef)
    g = TimeScale.of(fit)(timeline.time)
    g -= np.average(g, weights=timeline.weight)
    score = likelihood.batches.sum(partial(_event_sums, g)) - (g * sums.hazards.increments) @ sums.table
    across, own = (likelihood.weighted_hessian(coef, sums, each) for each in (g, g * g))
    across[0] = across[:, 0] = 0.0
    variance = own - across @ fit.solution.inverse.dot(across)
    directions = [_directions(fit, label) for label in tested_terms(fit)]
    directions.append(np.hstack([np.zeros((len(coef), 0)), *directions]))
    return np.array(
        [_test(score @ each, each.T @ variance @ each, each.T @ own @ each) for each in directions]
    )


def _event_sums(by_cell: Array, batch: CoxBatch) -> Array:
    return batch.matrix.transpose_matvec(batch.events * by_cell[batch.exits])


def _directions(fit: Fit, label: str) -> Array:
    """The engine's coefficients that give each of the term's tested columns."""
    span = fit.design.spans[label]
    columns = span.columns[~fit.solution.aliased[span.columns]]
    units = unit_columns(fit.design.size, columns)
    units = fit.design.whitened_coef(units if span.part is None else units @ fit.solution.coef[columns, None])
    # A constant changes nothing, and would only have to cancel.
    units[0] = 0.0
    return units


def _test(score: Array, variance: Array, unadjusted: Array) -> tuple[float, float, float]:
    """Directions with no variance, as when all the events are at one time, are left out."""
    sizes = np.sqrt(np.where(unadjusted.diagonal() > 0, unadjusted.diagonal(), np.inf))
    scaled = variance / np.outer(sizes, sizes)
    values, vectors = np.linalg.eigh(np.where(np.isfinite(scaled), scaled, 0.0))
    kept = values > 1e-10
    if not kept.any():
        return np.nan, 0.0, np.nan
    statistic = float((((score / sizes) @ vectors[:, kept]) ** 2 / values[kept]).sum())
    return statistic, float(kept.sum()), float(chdtrc(kept.sum(), statistic))


@dataclass(frozen=True)
class TimeScale:
    """g(t), from all the rows without their strata or weights."""

    timeline: RiskCells
    failed: Array

    @staticmethod
    def of(fit: Fit) -> "TimeScale":
        design, frame = lay_out((), True, [], {}, fit.rows), replace(fit.frame, variables=())
        likelihood = cox_likelihood(design, frame, fit.source().map(_unweighted), Cox(ties="breslow"))
        steps = likelihood.risk_sums(np.zeros(1)).hazards.increments
        return TimeScale(likelihood.timeline, 1 - np.append(1.0, np.cumprod(1 - steps)[:-1]))

    def __call__(self, times: Array) -> Array:
        """At event times."""
        own, finite = self.timeline, np.maximum(times, -1e300)
        return self.failed[last_reached(own.stratum, own.time, np.zeros(len(times), np.int64), finite)]


def _unweighted(rows: Rows) -> Rows:
    return rows._replace(weights=None, offset=None)


@dataclass(frozen=True)
class ScaledResiduals:
    """Scaled Schoenfeld residuals. Their local mean estimates each coefficient at that time."""

    table: pd.DataFrame
    """A row for each event, indexed by time, and a column for each tested coefficient or smooth."""
    g: Array
    estimates: dict[str, float]
    """For a smooth it is 1, as its residuals estimate a multiple of its curve."""
    terms: dict[str, str]
    smooths: frozenset[str]

    @staticmethod
    def of(fit: CoxFit) -> "ScaledResiduals":
        sets, solution = RiskSets.of(fit), fit.solution
        cells, values = sets.schoenfeld(repeated(sample_rows(fit, MOST_ROWS), MOST_ROWS))
        order = np.argsort(sets.timeline.time[cells], kind="stable")
        times, spans = (
            sets.timeline.time[cells[order]],
            [fit.design.spans[each] for each in tested_terms(fit)],
        )
        coef, estimates, terms = fit.design.unwhitened(solution.coef), dict[str, float](), dict[str, str]()
        for span in spans:
            columns = zip(span.names, span.columns, strict=True)
            own = {name: coef[column] for name, column in columns if not solution.aliased[column]}
            own = own if span.part is None else {span.label: 1.0}
            estimates, terms = estimates | own, terms | dict.fromkeys(own, span.label)
        directions = np.hstack([np.zeros((len(coef), 0)), *(_directions(fit, each.label) for each in spans)])
        information = directions.T @ solution.information.dot(directions)
        sizes = np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), np.inf))
        inverse = np.linalg.pinv(information / np.outer(sizes, sizes)) / np.outer(sizes, sizes)
        scaled = sets.timeline.weight.sum() * values[order] @ directions @ inverse + list(estimates.values())
        table = pd.DataFrame(scaled, pd.Index(times, name="time"), list(estimates))
        smooths = frozenset(span.label for span in spans if span.part)
        return ScaledResiduals(table, TimeScale.of(fit)(times), estimates, terms, smooths)

    def trend(self, name: str) -> pd.DataFrame:
        """`g fit se lower upper` for a cubic in g through one column's residuals."""
        g, values = self.g, self.table[name].to_numpy()
        if not len(g):
            raise BattenError("The sample of the rows that is drawn has no event.")
        grid, degree = np.linspace(g[0], g[-1], 100), min(3, len(np.unique(g)) - 1)
        rows, at = (legvander(2 * (each - g[0]) / (np.ptp(g) or 1.0) - 1, degree) for each in (g, grid))
        weights = np.linalg.pinv(rows)
        coef = weights @ values
        spread = np.sum((values - rows @ coef) ** 2) / max(len(g) - degree - 1, 1)
        fit, se = at @ coef, np.sqrt(spread * np.einsum("ij,ij->i", at @ (weights @ weights.T), at))
        margin = quantile(0.95) * se
        return pd.DataFrame({"g": grid, "fit": fit, "se": se, "lower": fit - margin, "upper": fit + margin})
