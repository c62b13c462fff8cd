"""The binomial distribution."""

import numpy as np
from scipy import special

from batten.arrays import Array, Index
from batten.families.base import is_whole
from batten.families.inversion import invert
from batten.families.quasibinomial import QuasiBinomial
from batten.families.working import Saturated


class Binomial(QuasiBinomial):
    """Yes/no outcomes, or proportions whose prior weights are the numbers of trials.

    weight × y ~ Binomial(weight, mu). As in R, the likelihood rounds trials and successes.
    """

    name = "binomial"
    known_scale = True
    discrete = True

    def response_warning(self, y: Array, weights: Array) -> str | None:
        if is_whole(weights * y, 1e-3):
            return None
        return (
            "The binomial family is for counts, and the numbers of successes are not all whole. Give the "
            'trials as `weights`, or use family="quasibinomial" for other proportions or for survey weights.'
        )

    def loglik(self, y: Array, mu: Array, weights: Array, scale: float) -> Array:
        trials, successes = np.rint(weights), np.rint(weights * y)
        failures = trials - successes
        value = special.xlogy(successes, mu) + special.xlog1py(failures, -mu)
        if (successes * failures).any():
            value -= np.log1p(trials) + special.betaln(successes + 1, failures + 1)
        return value

    def saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        if y.dot(1 - y):
            return super().saturated(y, weights, frequencies, scale)
        return Saturated(0.0, np.zeros(0), np.zeros((0, 0)))

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        trials = _trials(weights)
        successes = np.rint(trials * y)
        return _at_most(successes - 1, trials, mu), _at_most(successes, trials, mu)

    def quantile(self, p: Array | float, mu: Array, weights: Array, scale: float) -> Array:
        shape = np.broadcast(p, mu, weights).shape
        p, mu, trials = (np.broadcast_to(each, shape).ravel() for each in (p, mu, _trials(weights)))

        def at_most(successes: Array, rows: Index) -> Array:
            return _at_most(successes, trials[rows], mu[rows])

        spread = np.sqrt(trials * self.variance(mu))
        return (invert(at_most, p, trials * mu, spread, (0, np.inf), True) / trials).reshape(shape)

    def sample(self, rng: np.random.Generator, mu: Array, weights: Array, scale: float) -> Array:
        if np.all(weights == 1) and np.all((mu > 0) & (mu <= 1)):
            # One trial needs one uniform number, whose upper tail stands for the rarer outcome.
            rarer = rng.random(np.broadcast(mu, weights).shape) > np.maximum(mu, 1 - mu)
            return (rarer != (mu > 0.5)).astype(np.float64)
        trials = _trials(weights)
        return rng.binomial(trials.astype(np.int64), mu) / trials


def _trials(weights: Array) -> Array:
    return np.maximum(np.rint(weights), 1.0)


def _at_most(successes: Array, trials: Array, mu: Array) -> Array:
    inside = special.betainc(np.maximum(trials - successes, 1), np.maximum(successes + 1, 1), 1 - mu)
    return np.where(successes < 0, 0.0, np.where(successes >= trials, 1.0, inside))
