"""The Poisson distribution."""

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.families.counts import count_tails, counts_warning, saturated_poisson, tabulate
from batten.families.quasipoisson import QuasiPoisson
from batten.families.working import Saturated


class Poisson(QuasiPoisson):
    """Counts with Var(y) = mu. A prior weight multiplies a row's log-likelihood."""

    name = "poisson"
    known_scale = True
    discrete = True

    def response_warning(self, y: Array, weights: Array) -> str | None:
        return counts_warning(self.name, y)

    def loglik(self, y: Array, mu: Array, weights: Array, scale: float) -> Array:
        return weights * (special.xlogy(y, mu) - mu - special.gammaln(y + 1))

    def saturated(self, y: Array, weights: Array, frequencies: Array | None, scale: float) -> Saturated:
        counts, mass = tabulate(y, weights, frequencies)
        return Saturated(float(saturated_poisson(counts) @ mass), np.zeros(0), np.zeros((0, 0)))

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        return count_tails(lambda count: special.pdtr(count, mu), y)

    def sample(self, rng: np.random.Generator, mu: Array, weights: Array, scale: float) -> Array:
        return np.asarray(rng.poisson(mu), dtype=np.float64)
