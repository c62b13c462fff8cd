"""Screen every pair of variables for an interaction that the model so far has missed."""

from collections.abc import Iterator, Sequence

import numpy as np

from batten.arrays import Array
from batten.tabular.ridge import Ridge

SURPRISES = np.array([0.0, 1.0, 2.0, 3.0, 4.5, 6.0, 8.0, 11.0])
"""The values that are tried for log τ, as steps from its prior mean."""
PAIR_SPREAD = 1.8
"""The prior standard deviation of an interaction's log τ."""


def ranked_pairs(
    margins: Sequence[Array], centres: Array, fit: Ridge, frequencies: Array
) -> Iterator[tuple[int, int, float, float]]:
    """Two margins' numbers, the fall in the scaled deviance from their product, and its `sp`; best first.

    The product's coefficients have a variance τ, and the prior mean of log τ is the sum of the margins'
    `centres`. A column with the score s and the information v adds (τs²/(1 + τv) − log(1 + τv))/2 to the log
    marginal likelihood. Taking the columns to be orthogonal, a pair adds the sum over its own, which gives
    its likeliest τ. Two matrix products give s and v for all the pairs at once. Half of v is from the squared
    scores, so that a few wild rows do not pass for an interaction.
    """
    starts = np.cumsum([0] + [each.shape[1] for each in margins[:-1]])
    columns = np.hstack(margins)
    columns -= np.average(columns, axis=0, weights=frequencies)
    scores, weights = fit.working.score.T / fit.scale, fit.working.diagonal.T / fit.scale
    columns *= np.repeat(np.exp(centres / 2), [each.shape[1] for each in margins])
    first, second = np.triu_indices(len(margins), 1)

    def by_pair(values: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(values, starts, axis=0), starts, axis=1)[first, second]

    gains, benefits = np.zeros((2, len(SURPRISES), len(first)))
    for score, weight in zip(scores, weights, strict=True):
        pulls = np.square(columns.T @ (columns * score[:, None]))
        roots = np.square(columns) * np.sqrt((weight + score**2 / frequencies) / 2)[:, None]
        information = roots.T @ roots
        for gain, benefit, factor in zip(gains, benefits, np.exp(SURPRISES), strict=True):
            kept = 1 / (1 + factor * information)
            explained = factor * pulls * kept
            gain += by_pair(explained + np.log(kept)) / 2
            benefit += by_pair(explained * (1 - kept))
    best = (gains - SURPRISES[:, None] ** 2 / (2 * PAIR_SPREAD**2)).argmax(axis=0)
    benefit, sp = (
        benefits[best, np.arange(len(best))],
        fit.scale / np.exp(centres[first] + centres[second] + SURPRISES[best]),
    )
    for at in np.argsort(-benefit.round(8), kind="stable"):
        yield int(first[at]), int(second[at]), float(benefit[at]), float(sp[at])
