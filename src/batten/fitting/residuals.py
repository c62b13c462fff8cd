"""Values for each training row, lined up with the rows of the user's data."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from batten.arrays import Array
from batten.data import ROW
from batten.design.frame import Rows
from batten.errors import BattenError, unknown
from batten.families import Distribution, Family
from batten.families.distribution import mean_at, values_at
from batten.fitting.fit import Fit
from batten.fitting.joint import View

TYPES = ("deviance", "pearson", "working", "response", "quantile", "normalized")
INFORMATION_NODES = 12
"""For Gauss–Hermite quadrature in the normal score of the response. It only sets a residual's size."""


def by_row(fit: Fit, fn: Callable[[Rows], Array]) -> Array:
    """What `fn` gives for the training rows (its first axis), with NaN for the rows that were left out."""
    chunks = fit.source().collect(lambda rows: (rows.variables[ROW], fn(rows)))
    count = fit.training_data().table.rows
    assert count is not None
    values = np.full((count, *chunks[0][1].shape[1:]), np.nan)
    for positions, own in chunks:
        values[np.asarray(positions)] = own
    return values


def fitted_means(fit: Fit) -> Array:
    return by_row(fit, lambda rows: mean_at(fit.family, fit.eta(rows)).T)


def residuals(fit: Fit, type: str, seed: int | None = 0) -> Array:
    if type not in TYPES:
        raise unknown("residual type", type, TYPES)
    if type == "normalized":
        from batten.fitting.autocorrelation import normalized_residuals

        return normalized_residuals(fit)
    entropy = np.random.SeedSequence(seed).entropy
    compute = partial(chunk_residuals, fit.family, fit.noise_scale if type == "quantile" else 1.0, type)
    return by_row(fit, lambda rows: compute(rows, fit.eta(rows), entropy))


@np.errstate(all="ignore")
def chunk_residuals(
    family: Family, scale: float, type: str, rows: Rows, eta: Array, entropy: object = 0
) -> Array:
    """Residuals of one chunk. Quantile residuals are randomised for a discrete y (Dunn and Smyth 1996).

    A model with several linear predictors has no saturated model, so they are its deviance residuals too.
    """
    if type == "quantile" or (type == "deviance" and isinstance(family, Distribution)):
        below, upto = family.cdf(np.asarray(rows.y), values_at(family, eta), rows.prior(), scale)
        rng = np.random.default_rng([entropy, *np.asarray(rows.variables[ROW])[:1].tolist()])  # type: ignore[arg-type]
        return normal_scores(below + (upto - below) * rng.random(len(below)))
    if isinstance(family, Distribution):
        return (
            np.divide(*scores_and_weights(family, rows, eta))[0]
            if type == "working"
            else _gaps(family, type, rows, eta)
        )
    y, weights, mu = np.asarray(rows.y), rows.prior(), family.link.inverse(eta)
    gap = y - mu
    if type == "response":
        return gap
    if type == "deviance":
        return np.sign(gap) * np.sqrt(weights * np.maximum(family.deviance_at(y, eta), 0.0))
    if type == "pearson":
        return np.where(gap == 0, 0.0, gap * np.sqrt(weights / family.variance(mu)))
    return np.where(gap == 0, 0.0, gap / family.link.derivatives(eta, mu, 1)[0])


def normal_scores(probability: Array) -> Array:
    return ndtri(np.clip(probability, 1e-300, 1 - 1e-16))


def _gaps(family: Distribution, type: str, rows: Rows, eta: Array) -> Array:
    """The response less its mean, over its standard deviation for Pearson's. Each class has a column."""
    y, values = np.asarray(rows.y), family.values(eta)
    if y.ndim > 1:
        raise BattenError(f"A censored response has no {type} residual, as its value is not always known.")
    mean = family.mean(values)
    gap = (y == np.arange(len(mean))[:, None] if family.categorical else y) - mean
    if type == "pearson":
        gap = np.where(gap == 0, 0.0, gap * np.sqrt(rows.prior() / family.variance(values)))
    return gap.T


@np.errstate(all="ignore")
def joint_scores(family: Distribution, rows: Rows, eta: Array) -> Array:
    """The slope of each row's log-likelihood by each linear predictor: K × n."""
    y = np.asarray(rows.y)
    if not family.categorical:
        return family.joint_working(y, eta, rows.weights).score
    own = y.astype(np.intp), np.arange(len(y))
    return family.mean_slopes(eta)[:, *own] / family.mean(family.values(eta))[own] * rows.prior()


def possible_scores(family: Distribution, rows: Rows, eta: Array) -> Iterator[Array]:
    """K × n scores whose outer products add up to each row's expected information.

    They are those of each class, or of the nodes of a quadrature, times the root of its probability.
    """
    values, weights = family.values(eta), rows.prior()
    if family.categorical:
        roots = np.sqrt(weights / family.mean(values).clip(1e-300))
        yield from family.mean_slopes(eta).swapaxes(0, 1) * roots[:, None]
    elif family.censored:
        # How a response is censored is not modelled, so its own score stands for all possible ones.
        yield joint_scores(family, rows, eta)
    else:
        # A weight that multiplies the log-likelihood multiplies the information once, and the score too.
        precision = family.weights_are_precisions
        nodes, shares = np.polynomial.hermite_e.hermegauss(INFORMATION_NODES)
        least = np.full(len(weights), family.support[0])
        atom = family.cdf(least, values, weights)[1] if np.isfinite(family.support[0]) else 0 * weights
        places = [
            (atom + (1 - atom) * p, (1 - atom) * share)
            for p, share in zip(ndtr(nodes), shares / shares.sum(), strict=True)
        ]
        # The least response, as a count of zero is, may be rare and still carry much of the information.
        for p, share in [(atom / 2, atom)] * bool(atom.any()) + places:
            scores = joint_scores(family, rows._replace(y=family.quantile(p, values, weights)), eta)
            yield np.nan_to_num(scores, posinf=0.0, neginf=0.0) * np.sqrt(
                share / (1.0 if precision else weights)
            )


@np.errstate(all="ignore")
def scores_and_weights(family: Family, rows: Rows, eta: Array) -> tuple[Array, Array]:
    """Each row's score and expected information, with its prior weight. Both have the shape of eta."""
    if isinstance(family, Distribution):
        weights = np.sum([each * each for each in possible_scores(family, rows, eta)], axis=0)
        return joint_scores(family, rows, eta), weights if not family.censored else 0 * eta + weights.mean(1)[
            :, None
        ]
    working = family.working(np.asarray(rows.y), eta)
    return rows.prior() * working.score, rows.prior() * working.expected


@np.errstate(all="ignore")
def view_residuals(fit: Fit, type: str, rows: Rows) -> Array:
    """Working or deviance residuals for the terms of one linear predictor. A view's come from scores."""
    if not isinstance(fit, View):
        return chunk_residuals(fit.family, 1.0, type, rows, fit.eta(rows))
    score, weight = (
        each[fit.design.focus] for each in scores_and_weights(fit.joint.family, rows, fit.joint.eta(rows))
    )
    return score / (weight if type == "working" else np.sqrt(weight))
