"""Screen every pair of variables for an interaction that the model so far has missed."""

from collections.abc import Iterator, Sequence

import numpy as np

from batten.arrays import Array
from batten.tabular.ridge import Ridge

SURPRISES = np.array([0.0, 1.0, 2.0, 3.0, 4.5, 6.0, 8.0, 11.0])
"""The values that are tried for log τ, as steps from its prior mean."""
PAIR_SPREAD = 1.5
ROBUST = 0.5


def ranked_pairs(
    margins: Sequence[Array], centres: Array, fit: Ridge, frequencies: Array
) -> Iterator[tuple[int, int, float, float]]:
    """Two margins' numbers, the gain in log marginal likelihood from their product, and its `sp`; best first.

    A column with the score s and the information v gains (τs²/(1 + τv) − log(1 + τv))/2. Taking the columns
    to be orthogonal, a pair gains the sum over its own, and two matrix products give s and v for all pairs.
    Half of v is from the squared scores, so that a few wild rows do not pass for an interaction.
    """
    starts = np.cumsum([0] + [each.shape[1] for each in margins[:-1]])
    columns = np.hstack(margins)
    columns -= np.average(columns, axis=0, weights=frequencies)
    scores, weights = fit.working.score.T / fit.scale, fit.working.diagonal.T / fit.scale
    owners = np.repeat(np.arange(len(margins)), [each.shape[1] for each in margins])
    usual = np.exp(centres[owners])
    first, second = np.triu_indices(len(margins), 1)

    def by_pair(values: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(values, starts, axis=0), starts, axis=1)[first, second]

    gains, benefits = np.zeros((2, len(SURPRISES), len(first)))
    for score, weight in zip(scores, weights, strict=True):
        pulls = np.square((columns * usual**0.5).T @ (columns * usual**0.5 * score[:, None]))
        roots = (
            np.square(columns)
            * usual
            * np.sqrt((1 - ROBUST) * weight + ROBUST * score**2 / frequencies)[:, None]
        )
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
