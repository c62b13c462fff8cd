"""Values for each training row, lined up with the rows of the user's data."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtri

from batten.arrays import Array
from batten.data import ROW
from batten.design.frame import Rows
from batten.errors import unknown
from batten.families import Family
from batten.fitting.fit import Fit

TYPES = ("deviance", "pearson", "working", "response", "quantile", "normalized")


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
    return by_row(fit, lambda rows: fit.family.link.inverse(fit.eta(rows)))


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
    """Residuals of one chunk. Quantile residuals are randomised for a discrete y (Dunn and Smyth 1996)."""
    y, weights, mu = np.asarray(rows.y), rows.prior(), family.link.inverse(eta)
    gap = y - mu
    if type == "response":
        return gap
    if type == "deviance":
        return np.sign(gap) * np.sqrt(weights * np.maximum(family.deviance(y, mu), 0.0))
    if type == "pearson":
        return np.where(gap == 0, 0.0, gap * np.sqrt(weights / family.variance(mu)))
    if type == "working":
        return np.where(gap == 0, 0.0, gap / family.link.derivatives(eta, mu, 1)[0])
    below, upto = family.cdf(y, mu, weights, scale)
    rng = np.random.default_rng([entropy, *np.asarray(rows.variables[ROW])[:1].tolist()])  # type: ignore[arg-type]
    return ndtri(np.clip(below + (upto - below) * rng.random(len(y)), 1e-300, 1 - 1e-16))
