"""Proportions whose variance is proportional to mu (1 − mu)."""

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.base import TINY, Family
from batten.families.links import Logit
from batten.families.working import Working


class QuasiBinomial(Family):
    """Var(y) = scale × mu (1 − mu) / weight, with no distribution assumed."""

    name = "quasibinomial"
    default_link = "logit"
    canonical_link = Logit
    binomial = True
    mean_range = (0.0, 1.0)
    remedy = "Give counts as `cbind(successes, failures)`, or a proportion with the trials as `weights`."

    def _guess(self, y: Array, weights: Array) -> Array:
        return (weights * y + 0.5) / (weights + 1)

    def variance(self, mu: Array) -> Array:
        return np.maximum(mu * (1 - mu), TINY)

    def variance_slope(self, mu: Array) -> Array:
        return 1 - 2 * mu

    def variance_curvature(self, mu: Array) -> Array:
        return np.full_like(mu, -2.0)

    def deviance(self, y: Array, mu: Array) -> Array:
        if np.ndim(y) == 1 and np.size(mu) and not y.dot(1 - y) and np.min(mu) > 0 and np.max(mu) < 1:
            # For 0/1 data it is one logarithm, of the chance of the outcome seen.
            return np.abs(2 * np.log(np.abs(mu - (1 - y))))
        return 2 * np.maximum(special.rel_entr(y, mu) + special.rel_entr(1 - y, 1 - mu), 0.0)

    def deviance_at(self, y: Array, eta: Array) -> Array:
        deviance = super().deviance_at(y, eta)
        if (rounded := np.isinf(deviance)).any():
            deviance[rounded] = self.working(y[rounded], eta[rounded]).deviance
        return deviance

    def working(self, y: Array, eta: Array, slopes: bool = False) -> Working:
        """From y log(mu) + (1 − y) log(1 − mu) and its derivatives, which outlast mu's rounding to 0 or 1."""
        if self.canonical:
            return _logit_working(y, eta, slopes)
        mu, failures = self.link.inverse(eta), 1 - y
        lower, upper = self.link.log_tails(eta, mu, 3 if slopes else 2)
        loglik = [y * success + failures * failure for success, failure in zip(lower, upper, strict=True)]
        least, most = self.link.bounds
        deviance = np.where((eta > least) & (eta < most), _deviance(-loglik[0], y), np.nan)
        working = (mu, deviance, loglik[1], -loglik[2], -lower[1] * upper[1])
        if not slopes:
            return Working(*working)
        return Working(*working, -loglik[3], -lower[2] * upper[1] - lower[1] * upper[2])


def _logit_working(y: Array, eta: Array, slopes: bool) -> Working:
    """Everything in terms of the rarer outcome's odds, exp(−|eta|), so nothing overflows or cancels."""
    odds = np.abs(eta)
    np.exp(np.negative(odds, out=odds), out=odds)
    norm = odds + 1.0
    loss = np.log(norm)
    loss += odds - (norm - 1.0)  # With what rounding took from `norm`, this is log1p at half its cost.
    rarer = np.divide(odds, norm, out=odds)
    weight = np.divide(rarer, norm, out=norm)
    np.copysign(rarer, eta, out=rarer)
    mu = (~np.signbit(eta)).astype(np.float64)  # The likelier outcome, until `rarer` is taken off.
    score = y - mu
    mu -= rarer
    loss -= score * eta
    score += rarer
    slope = weight * (1.0 - 2.0 * mu) if slopes else None
    return Working(mu, _deviance(loss, y), score, weight, weight, slope, slope)


def _deviance(loss: Array, y: Array) -> Array:
    """Turn minus the log-likelihood into the deviance, in place. For 0/1 data the saturated term is 0."""
    failures = 1.0 - y
    if y.dot(failures):
        loss += y * np.log(y + TINY) + failures * np.log(failures + TINY)
    loss += loss
    return loss
