"""Screen every pair of variables for an interaction that the model so far has missed.

An interaction's coefficients have a variance τ. Strong variables are the likeliest to interact (Chipman
1996), so the prior mean of τ is in proportion to the product of the two main effects' standard deviations.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from batten.arrays import Array, Index
from batten.tabular.ridge import Ridge

SHARE = 0.6
"""The variance that all the interactions usually have, as a share of the main effects'."""
SHIFTS, SHIFT_SPREAD = np.arange(-3.0, 1.6, 0.5), 1.5
"""How far the log of that share may be from the usual in one table, and its prior standard deviation."""
LEAST_SHIFTS = {500: -3.0, 2000: -1.0}
"""By the number of rows. Scores understate the pairs of correlated variables, which only the fit itself can
judge, and with enough rows it costs little to let it try them."""
SURPRISES, PAIR_SPREAD = np.array([-6.0, -4.0, -2.5, -1.2, 0.0, 1.2, 2.5, 4.0, 6.0, 8.0, 11.0]), 2.0
"""The same for the log τ of one pair."""


class Pair(NamedTuple):
    first: int
    second: int
    benefit: float
    """The fall in the scaled deviance that it promises."""
    centre: float
    """The prior mean of log τ."""
    variance: float
    """The likeliest τ."""


@dataclass(frozen=True)
class Screen:
    """`gains`, in log marginal likelihood, and `benefits` are surprises × pairs."""

    first: Index
    second: Index
    centres: Array
    gains: Array
    benefits: Array

    def likeliest_shift(self, rows: float) -> float:
        """How much this table is given to interactions. It is judged by all pairs, not by the best few."""
        widths = np.log(np.gradient(SURPRISES))[:, None]
        priors = [log_softmax(_log_prior(each) + widths) for each in SHIFTS]
        evidence = np.array([logsumexp(self.gains + each, axis=0).sum() for each in priors])
        likeliest = SHIFTS[(evidence - (SHIFTS / SHIFT_SPREAD) ** 2 / 2).argmax()]
        return float(max(likeliest, np.interp(rows, list(LEAST_SHIFTS), list(LEAST_SHIFTS.values()))))

    def ranked(self, shift: float) -> Iterator[Pair]:
        """The pairs from the greatest benefit down."""
        best = (self.gains + _log_prior(shift)).argmax(axis=0)
        benefits = self.benefits[best, np.arange(len(best))]
        for j in np.argsort(-benefits.round(8), kind="stable"):
            variance = np.exp(self.centres[j] + SURPRISES[best[j]])
            yield Pair(self.first[j], self.second[j], benefits[j], self.centres[j] + shift, variance)


def _log_prior(shift: float) -> Array:
    return -(((SURPRISES[:, None] - shift) / PAIR_SPREAD) ** 2) / 2


def screen(margins: Sequence[Array], sds: Array, fit: Ridge, frequencies: Array) -> Screen:
    """Score the product of each two margins' columns. `sds` are those of their main effects.

    A column with the score s and the information v adds (τs²/(1 + τv) − log(1 + τv))/2 to the log marginal
    likelihood. Taking the columns to be orthogonal, a pair adds the sum over its own. Two matrix products
    give s and v for all the pairs at once. Half of v is from the squared scores, so that a few wild rows do
    not pass for an interaction.
    """
    scores, weights = fit.working.score.T / fit.scale, fit.working.diagonal.T / fit.scale
    # No effect is known to be smaller than its standard error.
    sds = np.sqrt(sds**2 + len(weights) / weights.sum())
    parts = sds / sds.sum() * np.sqrt(2 * SHARE * sds @ sds)
    widths = [each.shape[1] for each in margins]
    columns = np.hstack(margins)
    columns = (columns - frequencies @ columns / frequencies.sum()) * np.repeat(np.sqrt(parts), widths)

    owners = np.repeat(np.arange(len(margins)), widths)
    across = np.nonzero(owners[:, None] < owners)
    first, second = np.triu_indices(len(margins), 1)
    numbers = np.zeros((len(margins), len(margins)), np.intp)
    numbers[first, second] = np.arange(len(first))
    pairs = numbers[owners[across[0]], owners[across[1]]]

    gains, benefits = np.zeros((2, len(SURPRISES), len(first)))
    for score, weight in zip(scores, weights, strict=True):
        pulls = np.square((columns.T @ (columns * score[:, None]))[across])
        roots = np.square(columns) * np.sqrt((weight + score**2 / frequencies) / 2)[:, None]
        information = (roots.T @ roots)[across]
        for gain, benefit, factor in zip(gains, benefits, np.exp(SURPRISES), strict=True):
            kept = 1 / (1 + factor * information)
            explained = factor * pulls * kept
            gain += np.bincount(pairs, explained + np.log(kept)) / 2
            benefit += np.bincount(pairs, explained * (1 - kept))
    return Screen(first, second, np.log(parts[first] * parts[second]), gains, benefits)
