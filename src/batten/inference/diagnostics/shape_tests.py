"""Tests of what a family assumes beyond its mean: a steady spread, its share of zeros, proportional odds.

Each speaks only if the fault is both beyond chance and large enough to matter, and names a model to try.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr

from batten.arrays import Array, Index
from batten.data import Factor
from batten.design.frame import Rows
from batten.errors import BattenError
from batten.families import Distribution
from batten.families.distribution import values_at
from batten.fitting.fit import Fit
from batten.fitting.residuals import chunk_residuals
from batten.inference.diagnostics.basis_test import MOST_ROWS
from batten.inference.diagnostics.sampling import repeated, sample_rows

FALSE_ALARMS = 1e-3
"""The chance that one of these tests finds fault with a true model, over all the variables that it tries."""
MOST_BINS, FEWEST_BIN_ROWS, MOST_LEVELS = 5, 25, 12
MOST_VARIABLES = 50
LEAST_SPREAD_RATIO = 1.25
"""With less between the widest and the narrowest bin, a 97th centile has from 2% to 5% above it."""
LEAST_EXTRA_ZEROS = 0.1
"""As a share of the expected zeros, or of the other rows if those are fewer."""
MOST_TESTED_CLASSES = 20


@np.errstate(all="ignore")
def shape_problems(fit: Fit, seed: int) -> list[str]:
    """The tests take the rows to be independent, and each response to be known."""
    if not (fit.converged and fit.noise_scale > 0) or fit.family.censored or fit.serial:
        return []
    tests = _Tests(fit, repeated(sample_rows(fit, MOST_ROWS), MOST_ROWS), seed)
    found = [tests.odds()] if fit.frame.classes else [tests.spread(), tests.zeros()]
    return [each for each in found if each]


@dataclass(frozen=True)
class _Tests:
    fit: Fit
    rows: Rows
    """A sample of the training rows, repeated by their frequencies."""
    seed: int

    @cached_property
    def eta(self) -> Array:
        return self.fit.eta(self.rows)

    def _binned(self) -> Iterator[tuple[str, Index]]:
        """Each variable's label, and each row's level of it or its bin of about equal counts."""
        count = min(len(self.rows.y) // FEWEST_BIN_ROWS, MOST_BINS)
        for variable in self.fit.design.variables[:MOST_VARIABLES] if count > 1 else ():
            column = self.rows.variables[variable.label]
            if isinstance(column, Factor):
                if len(column.levels) <= MOST_LEVELS and not variable.open:
                    yield variable.label, column.codes
            else:
                values = column if column.ndim == 1 else column[:, 0]
                cuts = np.quantile(values, np.arange(1, count) / count, method="lower")
                yield variable.label, np.searchsorted(cuts, values)

    def spread(self) -> str | None:
        """Levene's (1960) test on the quantile residuals, whose spread is 1 everywhere in a true model."""
        fit = self.fit
        try:
            family = fit.family.joint()
        except BattenError:
            return None
        name = family.spread or next((each for each in ("theta",) if each in family.predictors), None)
        if name not in family.predictors or fit.df_residual < 0.75 * fit.total:
            return None
        residuals = chunk_residuals(fit.family, fit.noise_scale, "quantile", self.rows, self.eta, self.seed)
        tests = [(*_levene(residuals, bins), label) for label, bins in self._binned()]
        found = [
            each for each in tests if each[0] * len(tests) < FALSE_ALARMS and each[1] > LEAST_SPREAD_RATIO
        ]
        if not found:
            return None
        _, ratio, label = min(found)
        column = self.rows.variables[label]
        curve = fit.request.kind == "gam" and not isinstance(column, Factor) and column.ndim == 1
        term = f"s({label})" if curve and len(np.unique(np.asarray(column))) > 10 else label
        return (
            f"The spread of the residuals changes with `{label}`, by a factor of {ratio:.2g}, so intervals "
            f"and centiles are too wide in some places and too narrow in others. Let `{name}` follow it, "
            f'with "{name} ~ {term}" in a list of formulas.'
        )

    def zeros(self) -> str | None:
        """The zeros against their expected number. Σ p(1 − p) is above their variance after fitting."""
        family, y = self.fit.family, np.asarray(self.rows.y)
        if not family.discrete or family.binomial or y.min() > 0:
            return None
        chance = family.cdf(0 * y, values_at(family, self.eta), self.rows.prior(), self.fit.noise_scale)[1]
        observed, expected = np.count_nonzero(y == 0), chance.sum()
        excess, error = observed - expected, np.sqrt(chance @ (1 - chance))
        if not (
            ndtr(-excess / error) < FALSE_ALARMS
            and excess > LEAST_EXTRA_ZEROS * min(expected, len(y) - expected)
        ):
            return None
        counts = (
            "negative_binomial"
            if "theta" in family.parameters or isinstance(family, Distribution)
            else "poisson"
        )
        return (
            f"{observed / len(y):.0%} of the responses are zero, and the {family.name} family expects "
            f'{expected / len(y):.0%}. Try family="zero_inflated_{counts}" or "hurdle_{counts}".'
        )

    def odds(self) -> str | None:
        """Rao's test that a variable moves every cut point alike (Peterson and Harrell 1990)."""
        family = self.fit.family.joint()
        if not 2 <= len(family.cut_names) < MOST_TESTED_CLASSES:
            return None
        chance, slopes = family.mean(family.values(self.eta)).clip(1e-300), family.mean_slopes(self.eta)
        y, weights = np.asarray(self.rows.y, np.intp), self.rows.prior()
        scores = (slopes / chance)[:, y, np.arange(len(y))] * weights
        information = np.einsum("kci,lci->kli", slopes / chance, slopes) * weights**2
        tests = []
        for label, bins in self._binned():
            if isinstance(self.rows.variables[label], Factor):
                columns = (bins == np.flatnonzero(np.bincount(bins) >= FEWEST_BIN_ROWS)[1:, None]) * 1.0
            else:
                columns = (bins - bins.mean())[None]
            tests.append((_cut_score_test(scores, information, columns, self.eta[0]), label))
        if not tests or not min(tests)[0] * len(tests) < FALSE_ALARMS:
            return None
        odds = "odds are not proportional" if family.link.name == "logit" else "classes do not move together"
        return (
            f"The {odds}: `{min(tests)[1]}` has another effect at some cut points than at others. Try "
            'family="multinomial", which gives each class its own.'
        )


def _levene(residuals: Array, bins: Index) -> tuple[float, float]:
    """The p-value that the bins have one spread, and the largest of their spreads over the least."""
    counts = np.bincount(bins)
    kept = (counts >= FEWEST_BIN_ROWS)[bins] & np.isfinite(residuals)
    _, bins, counts = np.unique(bins[kept], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return 1.0, 1.0
    # As Brown and Forsythe (1974) advise, distances are from medians, so that skewness raises no alarm.
    residuals = residuals[kept]
    sizes = np.abs(residuals - np.array([np.median(residuals[bins == j]) for j in range(len(counts))])[bins])
    means, left = np.bincount(bins, sizes) / counts, len(sizes) - len(counts)
    between = counts @ (means - sizes.mean()) ** 2 / (len(counts) - 1)
    statistic = between / (np.sum((sizes - means[bins]) ** 2) / left)
    return float(fdtrc(len(counts) - 1, left, statistic)), float(means.max() / means.min())


def _cut_score_test(scores: Array, information: Array, columns: Array, eta: Array) -> float:
    """The p-value that `columns` move no cut point, beyond what they and the fitted `eta` do through eta.

    `scores` and `information` are each row's, by eta and then by each cut point but the first.
    """
    basis = np.vstack([np.ones(len(eta)), columns, eta - eta.mean()])
    score = (scores @ basis.T).ravel()
    gram = np.einsum("kli,ai,bi->kalb", information, basis, basis, optimize=True).reshape(len(score), -1)
    held, tested = np.zeros((2, len(scores), len(basis)), bool)
    held[0], held[:, 0], tested[1:, 1:-1] = True, True, True
    held, tested = held.ravel(), tested.ravel()
    regression = np.linalg.lstsq(gram[np.ix_(held, held)], gram[np.ix_(held, tested)], rcond=1e-10)[0]
    efficient = score[tested] - score[held] @ regression
    variance = gram[np.ix_(tested, tested)] - gram[np.ix_(tested, held)] @ regression
    if not np.isfinite(variance).all() or not tested.any():
        return 1.0
    solved, _, rank, _ = np.linalg.lstsq(variance, efficient, rcond=1e-10)
    return float(chdtrc(rank, efficient @ solved)) if rank else 1.0
