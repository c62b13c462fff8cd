"""What a family tells the fitter about each row, and how that changes with the link."""

from typing import NamedTuple

from batten.arrays import Array


class Working(NamedTuple):
    """Each row's deviance d and its derivatives by eta, for unit prior weight.

    The arrays may share memory with each other and with the arguments: do not write to them.
    """

    mu: Array
    deviance: Array
    """d. NaN or infinite where eta or mu is out of range."""
    score: Array
    """−d′/2."""
    observed: Array
    """d″/2, which can be negative."""
    expected: Array
    """E(d″/2). The same object as `observed` under a canonical link."""
    observed_slope: Array | None = None
    expected_slope: Array | None = None


class ParameterWorking(NamedTuple):
    """Derivatives of the fields of `Working` by a family's k free parameters."""

    deviance: Array
    """(k, n)."""
    deviance2: Array
    """(k, k, n): the second derivatives."""
    score: Array
    """(k, n)."""
    observed: Array
    """(k, n)."""


class Saturated(NamedTuple):
    """The saturated log-likelihood, with derivatives by the free parameters and then an unknown log scale."""

    value: float
    gradient: Array
    hessian: Array

    def moved(self, change: Array) -> "Saturated":
        """Its second-order expansion, after this change in those arguments."""
        turned = self.hessian.dot(change)
        value = self.value + float(change.dot(self.gradient + 0.5 * turned))
        return Saturated(value, self.gradient + turned, self.hessian)


def chain(inner: Working, slopes: tuple[Array, ...]) -> Working:
    """Turn derivatives by t into derivatives by eta, given t′, t″ and, if `inner` has slopes, t‴."""
    first, second = slopes[:2]
    square = first * first
    observed_slope = expected_slope = None
    if inner.observed_slope is not None and inner.expected_slope is not None:
        observed_slope = (
            first * (inner.observed_slope * square + 3 * inner.observed * second) - inner.score * slopes[2]
        )
        expected_slope = first * (inner.expected_slope * square + 2 * inner.expected * second)
    score, observed = _chain_score(inner, first, second)
    expected = inner.expected * square
    return Working(inner.mu, inner.deviance, score, observed, expected, observed_slope, expected_slope)


def chain_parameters(inner: ParameterWorking, slopes: tuple[Array, ...]) -> ParameterWorking:
    """`chain` for derivatives by the parameters, on which t does not depend."""
    return ParameterWorking(inner.deviance, inner.deviance2, *_chain_score(inner, slopes[0], slopes[1]))


def _chain_score(inner: Working | ParameterWorking, first: Array, second: Array) -> tuple[Array, Array]:
    return inner.score * first, inner.observed * first * first - inner.score * second


def power_working(
    mu: Array, deviance: Array, pull: Array, expected: Array, power: float, slopes: bool
) -> Working:
    """The log link with V = mu^p, from pull = y mu^(1−p) and expected = mu^(2−p)."""
    rising, falling = (2 - power) * expected, (power - 1) * pull
    working = (mu, deviance, pull - expected, rising + falling, expected)
    if not slopes:
        return Working(*working)
    return Working(*working, (2 - power) * rising - (power - 1) * falling, rising)


def one_parameter(deviance: Array, deviance2: Array, score: Array, observed: Array) -> ParameterWorking:
    """`ParameterWorking` for a family with a single parameter."""
    return ParameterWorking(deviance[None], deviance2[None, None], score[None], observed[None])
