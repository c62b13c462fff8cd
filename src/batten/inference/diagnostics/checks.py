"""Whether a fit can be trusted, and what to do if it cannot."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Self

import numpy as np
import pandas as pd

from batten.arrays import Array
from batten.errors import BattenError, listing
from batten.fitting.fit import Fit
from batten.fitting.fit_warnings import separated
from batten.inference.arguments import seeds
from batten.inference.diagnostics.basis_test import MOST_ROWS, basis_table
from batten.inference.diagnostics.dispersion import is_overdispersed
from batten.inference.diagnostics.residual_tables import Residuals
from batten.inference.diagnostics.sampling import sample_rows
from batten.inference.diagnostics.serial_correlation import SerialCheck
from batten.inference.diagnostics.shape_tests import shape_problems
from batten.inference.printing import Section, printable

USED_UP, FULL = 0.75, 0.95
"""The shares of its basis at which a smooth is cramped: if its residuals have pattern, and in any case."""
PATTERN = 0.01
"""The p-value below which residuals have pattern, however little of its basis a smooth uses."""
STEEP = 0.05
"""A criterion that changes by more than this for each unit of a log parameter is not at its optimum."""
_HEADERS = {"k": "k'", "edf": "edf", "k_index": "k-index", "p_value": "p-value"}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The checks of one fit. The tables behind the residual plots are made when they are first asked for."""

    fit: Fit
    tests: pd.DataFrame
    """The `basis_table`."""
    tested_rows: int
    seed: int
    serial: SerialCheck

    @classmethod
    def of(cls, fit: Fit, seed: int | None, time: str | None = None, group: str | None = None) -> Self:
        rng = np.random.default_rng(seeds(seed))
        testable = fit.data is not None and any(span.part for span in fit.design.spans.values())
        own = fit.independent if testable else fit
        rows = sample_rows(own, MOST_ROWS) if testable else None
        return cls(
            fit,
            basis_table(own, rows, rng),
            0 if rows is None else len(rows.y),
            int(rng.integers(2**62)),
            SerialCheck.of(fit, time, group),
        )

    @cached_property
    def basis(self) -> pd.DataFrame:
        """For each smooth, its size `k`, its `edf`, and its `k_index` with a `p_value`.

        An index well below 1, with `edf` near `k`, means that the basis is too small.
        """
        return self.tests[list(_HEADERS)]

    @property
    def converged(self) -> bool:
        """Whether the fit reached its optimum."""
        return self.fit.converged

    @property
    def rank(self) -> int:
        """The number of coefficients that the data and the penalties determine."""
        return int((~self.fit.solution.aliased).sum())

    @property
    def gradient(self) -> Array:
        """The gradient of the smoothness criterion, by each of its parameters that is not at a bound."""
        optimum = self.fit.solution.optimum
        return np.zeros(0) if optimum is None else optimum.gradient[~optimum.at_bound]

    @property
    def eigenvalues(self) -> Array:
        """The eigenvalues of the smoothness criterion's Hessian. None is negative at a minimum."""
        optimum = self.fit.solution.optimum
        if optimum is None:
            return np.zeros(0)
        hessian = optimum.hessian[np.ix_(~optimum.at_bound, ~optimum.at_bound)]
        if not np.isfinite(hessian).all():
            return np.full(len(hessian), np.nan)
        return np.linalg.eigvalsh(hessian).astype(np.float64)

    @cached_property
    def problems(self) -> list[str]:
        """What is wrong and what to do about it. It is empty if nothing was found."""
        tests = self.tests[["k", "edf", "mixed_index", "mixed_p_value"]]
        bases = {row[0]: _basis_problem(self.fit, *row) for row in tests.itertuples(name=None)}
        smooths = self.serial.problems({label: text for label, text in bases.items() if text})
        found = [self._search_problem(), *_coefficient_problems(self.fit), self._spread_problem(), *smooths]
        found.append(self._hazards_problem())
        # Any other problem here is autocorrelation, under which the tests of shape raise false alarms.
        if self.fit.data is not None and set(smooths) <= set(bases.values()):
            found += shape_problems(self.fit, self.seed)
        return [each for each in found if each]

    @cached_property
    def proportional_hazards(self) -> pd.DataFrame:
        """For a Cox model, tests of whether each term's effect changes with time, and whether any does.

        The columns are `statistic df p_value`.
        """
        from batten.inference.survival.proportional_hazards import proportional_hazards_table

        return proportional_hazards_table(self.fit)

    @cached_property
    def autocorrelation(self) -> pd.DataFrame:
        """The residuals' `autocorrelation` at each lag, and the number of `pairs` behind it.

        Independent residuals stay within ±`limit` 95% of the time.

        For a model with AR(1) residuals it is what they leave, and `unadjusted` is the residuals' own.
        """
        return self.serial.table()

    @cached_property
    def sample(self) -> Residuals:
        """The rows that the residual plots show."""
        if self.fit.family.has_baseline:
            raise BattenError(
                "A Cox model gives its residuals no distribution to be compared with. Look at "
                '`proportional_hazards`, `plot()`, or the model\'s residuals("martingale").'
            )
        return Residuals.of(self.fit, self.seed)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """The table behind the residual plots: `eta fitted observed residual`, by position in the data."""
        return self.sample.table()

    @cached_property
    def qq(self) -> pd.DataFrame:
        """The sorted residuals with a 95% envelope for each: `expected observed lower upper`."""
        return self.sample.qq()

    def worm(self, by: str | None = None) -> pd.DataFrame:
        """The Q-Q table of quantile residuals, less its straight line: `expected deviation lower upper`.

        With `by`, there is one for each `group`: each level of that variable, or each quarter of its values.
        """
        return self.sample.worm(by)

    @cached_property
    def rootogram(self) -> pd.DataFrame:
        """The `observed` and `expected` number of rows with each count, or run from `first` to `last`."""
        return self.sample.rootogram()

    @cached_property
    def trend(self) -> pd.DataFrame:
        """The mean `residual` in bins of the linear predictor `eta`, and the `rows` in each."""
        return self.sample.trend()

    @cached_property
    def histogram(self) -> pd.DataFrame:
        """The `count` of residuals in each bin, from `left` to `right`."""
        return self.sample.histogram()

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """The mean response in bins of the fitted value: `fitted observed lower upper rows`."""
        return self.sample.calibration()

    def __repr__(self) -> str:
        table = [section.text() for section in self._sections()]
        return "\n\n".join(["\n".join(self._facts()), *table, "\n".join(self._verdict())])

    def _repr_html_(self) -> str:
        facts, verdict = ("<br>".join(map(escape, lines)) for lines in (self._facts(), self._verdict()))
        return f"<p>{facts}</p>{''.join(each.html() for each in self._sections())}<p>{verdict}</p>"

    def _sections(self) -> list[Section]:
        basis = Section(
            "Basis sizes (a k-index below 1 means pattern in the residuals)", self.basis, _HEADERS
        )
        return [each for each in (basis, self.hazards_section()) if each is not None and len(each.table)]

    def hazards_section(self) -> Section | None:
        if not self.fit.family.has_baseline or len(self.proportional_hazards) < 2:
            return None
        headers = {"statistic": "Chi.sq", "df": "df", "p_value": "p-value"}
        return Section("Does any effect change with time?", self.proportional_hazards, headers)

    def _hazards_problem(self) -> str | None:
        if not self.fit.family.has_baseline:
            return None
        *terms, overall = p_values = self.proportional_hazards["p_value"]
        if not overall < PATTERN:
            return None
        changing = p_values.index[:-1][np.array(terms) <= max(np.nanmin(terms), PATTERN)]
        return (
            f"The hazards are not proportional: the effect of {listing(changing)} changes with time, so its "
            "hazard ratio is only an average. Put a factor in `strata()`, or split the rows in time."
        )

    def _verdict(self) -> list[str]:
        if not self.problems:
            return ["No problems found."]
        return ["Problems:", *(f"- {printable(each)}" for each in self.problems)]

    def _facts(self) -> list[str]:
        fit, gradient, values = self.fit, self.gradient, self.eigenvalues
        count = fit.solution.iterations
        state = "Converged" if self.converged else "Not converged"
        lines = [f"{state} after {count} iteration{'s' * (count != 1)}."]
        if len(gradient):
            shape = "positive definite" if values[0] > 0 else "flat" if self._at_minimum() else "indefinite"
            lines += [
                f"{fit.request.method} gradient from {gradient.min():.2g} to {gradient.max():.2g}.",
                f"Hessian {shape}, with eigenvalues from {values[0]:.3g} to {values[-1]:.3g}.",
            ]
        lines.append(f"Rank {self.rank:,} of {len(fit.design.order):,} coefficients.")
        if fit.data is None:
            lines.append("A saved model has no rows, so its residuals were not checked.")
        elif 0 < self.tested_rows < fit.rows:
            lines.append(f"The basis test used a sample of {self.tested_rows:,} of {fit.rows:,} rows.")
        if fact := self.serial.fact():
            lines.append(printable(fact))
        tests = self.tests
        if len(ordered := tests.index[(tests["p_value"] < PATTERN) & (tests["mixed_p_value"] >= PATTERN)]):
            lines.append(
                f"The k-index of {printable(listing(ordered))} is low only for the order of rows with equal "
                "values: the data is sorted, or its rows are not independent."
            )
        return lines

    def _at_minimum(self) -> bool:
        return bool(self.eigenvalues.min(initial=0.0) > -1e-3)

    def _search_problem(self) -> str | None:
        fit = self.fit
        if not self.converged:
            return (
                "The fit has not converged, so its estimates may be wrong. Drop or simplify terms, try the "
                "family's default link, or watch the fit with trace=True."
            )
        exact = not fit.family.known_scale and not fit.scale > 1e-20 * fit.goodness.mean**2 + 1e-250
        if exact:
            return (
                "The model fits every row exactly, so its standard errors mean nothing. Drop terms, "
                "and see that no predictor is made from the response."
            )
        # The criterion is a sum over rows, so the same distance from its optimum is steeper with more rows.
        slack = STEEP * np.sqrt(max(self.eigenvalues.max(initial=1.0), 1.0))
        if not np.abs(self.gradient).max(initial=0.0) < slack or not self._at_minimum():
            return (
                f"The search stopped where {fit.request.method} is not at a clear minimum, so other "
                "smoothing parameters may fit as well. Look for overlapping terms with concurvity(), or "
                "fix some parameters with `sp=`."
            )
        return None

    def _spread_problem(self) -> str | None:
        """Pearson's statistic has about the variance 2·df. Small counts give it more, so it is confirmed."""
        fit = self.fit
        remedy = {"poisson": "negative_binomial or quasipoisson", "binomial": "quasibinomial"}
        binary = fit.family.binomial and fit.goodness.weight <= fit.total
        if fit.family.name not in remedy or binary or fit.df_residual < 1:
            return None
        ratio = fit.goodness.pearson / fit.df_residual
        if not ratio > 1 + max(4 * np.sqrt(2 / fit.df_residual), 0.3) or not is_overdispersed(fit):
            return None
        return (
            f"The response varies {ratio:.3g} times as much as the {fit.family.name} family allows, so the "
            f"standard errors are too small. Add a missing term, or use {remedy[fit.family.name]}."
        )


def _coefficient_problems(fit: Fit) -> list[str]:
    found = []
    aliased = [
        name
        for span in fit.design.spans.values()
        if span.part is None
        for name, lost in zip(span.names, fit.solution.aliased[span.columns], strict=True)
        if lost
    ]
    if aliased:
        found.append(
            f"{listing(aliased)} cannot be told apart from the terms before, and cannot be estimated. "
            "Drop the repeated terms, or merge levels that have no rows."
        )
    if running := separated(fit):
        firth = fit.request.kind == "glm" and fit.family.known_scale and not fit.family.censored
        remedy = "Use firth=True, merge" if firth else "Merge"
        found.append(
            f"Some responses are predicted perfectly, so the estimates of {listing(running)} are infinite. "
            f"{remedy} rare levels, or drop terms."
        )
    return found


def _basis_problem(fit: Fit, label: str, k: int, edf: float, k_index: float, p_value: float) -> str | None:
    part = fit.design.spans[label].part
    assert part is not None
    pattern = f"The residuals have pattern along `{label}` (k-index {k_index:.2f})"
    other = "look for a missing term, or for rows that are not independent"
    if fit.request.kind == "backfit":
        return (
            f"{pattern}. Raise its df or lower its span; failing that, {other}."
            if p_value < PATTERN
            else None
        )
    if part.is_random_effect:
        return None
    uses = f"uses {edf:.1f} of its {k} degrees of freedom"
    remedy = 'Refit with twice the k, or with k = "auto"'
    known = fit.profile.get(part.variables[0]) if edf > USED_UP * k and len(part.variables) == 1 else None
    # With a column for every distinct value, a larger basis is neither possible nor needed.
    roomy = known is None or known.distinct is None or known.distinct > k + 1
    if roomy and edf > USED_UP * k and p_value < 0.05:
        return f"{pattern}, and it {uses}: its basis is too small. {remedy}."
    if roomy and edf > FULL * k and part.penalties:
        return f"`{label}` {uses}, so its basis may limit it. {remedy}."
    if p_value < PATTERN:
        return f"{pattern}. " + (
            f"{remedy}; if its edf stays the same, {other}." if roomy else f"So {other}."
        )
    return None
