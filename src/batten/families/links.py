"""Links: the map eta = g(mu) from the mean to the linear predictor."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np
from scipy import special

from batten.arrays import Array, Mask
from batten.errors import BattenError, unknown
from batten.families.calculus import differences, log_derivatives

Derivatives = tuple[Array, ...]
_NORMAL_HEIGHT = 1 / math.sqrt(2 * math.pi)


@dataclass(frozen=True)
class Link:
    """The function g that takes the mean, mu, to the linear predictor, eta.

    A subclass needs `name`, `link` and `inverse`. The rest has numerical defaults.
    """

    name: ClassVar[str] = "custom"
    """What summaries call the link."""
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The open interval in which eta must lie."""
    saturates: ClassVar[bool] = False
    """Whether eta has no unit, and mu nears an end of its range only as eta goes to infinity."""

    def link(self, mu: Array) -> Array:
        """eta = g(mu)."""
        raise BattenError(f"The link `{type(self).__name__}` needs a method `link(mu)`.")

    def inverse(self, eta: Array) -> Array:
        """mu = g⁻¹(eta)."""
        raise BattenError(f"The link `{type(self).__name__}` needs a method `inverse(eta)`.")

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        """The first `order` (at most 3) derivatives of mu by eta."""
        return differences(self.inverse, eta, self.bounds, np.maximum(np.abs(eta), 1.0))[:order]

    def complement(self, eta: Array) -> Array:
        """1 − mu, with all its digits."""
        return np.exp(self.log_tails(eta, self.inverse(eta), 2)[1][0])

    def log_tails(self, eta: Array, mu: Array, order: int) -> tuple[Derivatives, Derivatives]:
        """log(mu) and log(1 − mu), each followed by its first `order` (2 or 3) derivatives by eta.

        A binomial likelihood is made of these. A link whose mu soon rounds to 0 or 1 overrides this.
        """
        slopes = self.derivatives(eta, mu, order)
        return (
            (np.log(mu), *log_derivatives(mu, slopes)),
            (np.log1p(-mu), *log_derivatives(mu - 1, slopes)),
        )


class Identity(Link):
    """eta = mu."""

    name = "identity"

    def link(self, mu: Array) -> Array:
        return mu

    def inverse(self, eta: Array) -> Array:
        return eta

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        return (np.ones_like(eta), *(np.zeros_like(eta) for _ in range(order - 1)))


class Log(Link):
    """eta = log(mu)."""

    name = "log"
    saturates = True

    def link(self, mu: Array) -> Array:
        return np.log(mu)

    def inverse(self, eta: Array) -> Array:
        return np.exp(eta)

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        return (mu,) * order


class Logit(Link):
    """eta = log(mu / (1 − mu))."""

    name = "logit"
    saturates = True

    def link(self, mu: Array) -> Array:
        return np.log(mu / (1 - mu))

    def inverse(self, eta: Array) -> Array:
        return special.expit(eta)

    def complement(self, eta: Array) -> Array:
        return special.expit(-eta)

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        first = mu * special.expit(-eta)
        if order == 1:
            return (first,)
        return (first, first * (1 - 2 * mu), first * (1 - 6 * first))[:order]

    def log_tails(self, eta: Array, mu: Array, order: int) -> tuple[Derivatives, Derivatives]:
        bends = [-each for each in self.derivatives(eta, mu, order - 1)]
        return (special.log_expit(eta), special.expit(-eta), *bends), (special.log_expit(-eta), -mu, *bends)


class Probit(Link):
    """mu = Φ(eta), the normal distribution function."""

    name = "probit"
    saturates = True

    def link(self, mu: Array) -> Array:
        return special.ndtri(mu)

    def inverse(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        density = _NORMAL_HEIGHT * np.exp(-0.5 * eta * eta)
        return (density, -eta * density, (eta * eta - 1) * density)[:order]

    def log_tails(self, eta: Array, mu: Array, order: int) -> tuple[Derivatives, Derivatives]:
        # The smaller tail is scaled × exp(−eta² / 2), and `scaled` does not underflow.
        size, log_bell = np.abs(eta), -0.5 * eta * eta
        scaled, bell = 0.5 * special.erfcx(math.sqrt(0.5) * size), np.exp(log_bell)
        small = scaled * bell
        logs = np.log(scaled) + log_bell, np.log1p(-small)
        hazards = _NORMAL_HEIGHT / scaled, _NORMAL_HEIGHT * bell / (1 - small)

        def tail(sign: int, is_small: Mask) -> Derivatives:
            first = sign * np.where(is_small, *hazards)
            gap = eta + first
            second = -first * gap
            terms = (np.where(is_small, *logs), first, second)
            return terms if order == 2 else (*terms, -second * gap - first * (1 + second))

        return tail(1, eta < 0), tail(-1, eta > 0)


class CLogLog(Link):
    """eta = log(−log(1 − mu))."""

    name = "cloglog"
    saturates = True

    def link(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def inverse(self, eta: Array) -> Array:
        return -np.expm1(-self._hazard(eta))

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        hazard = self._hazard(eta)
        first = hazard * np.exp(-hazard)
        second = first * (1 - hazard)
        return (first, second, second * (1 - hazard) - first * hazard)[:order]

    def log_tails(self, eta: Array, mu: Array, order: int) -> tuple[Derivatives, Derivatives]:
        hazard = self._hazard(eta)
        first = 1 / special.exprel(hazard)
        gap = 1 - hazard - first
        second = first * gap
        log_mu = np.where(eta > 0, np.log1p(-np.exp(-hazard)), eta - hazard - np.log(first))
        lower = (log_mu, first, second, second * gap - first * (hazard + second))
        return lower[: order + 1], (-hazard,) * (order + 1)

    @staticmethod
    def _hazard(eta: Array) -> Array:
        # Kept finite, so that a row with no failures adds 0 × hazard = 0.
        return np.exp(np.minimum(eta, 705.0))


class Cauchit(Link):
    """mu = 1/2 + arctan(eta) / π."""

    name = "cauchit"
    saturates = True

    def link(self, mu: Array) -> Array:
        return np.where((mu >= 0) & (mu <= 1), np.tan(math.pi * (mu - 0.5)), np.nan)

    def inverse(self, eta: Array) -> Array:
        return np.arctan2(1.0, -eta) / math.pi

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        bell = 1 / (1 + eta * eta)
        first = bell / math.pi
        return (first, -2 * eta * bell * first, (6 - 8 * bell) * bell * first)[:order]


class Sqrt(Link):
    """eta = √mu."""

    name = "sqrt"
    bounds = (0.0, math.inf)

    def link(self, mu: Array) -> Array:
        return np.sqrt(mu)

    def inverse(self, eta: Array) -> Array:
        return eta * eta

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        return (2 * eta, np.full_like(eta, 2.0), np.zeros_like(eta))[:order]


class Inverse(Link):
    """eta = 1 / mu."""

    name = "inverse"

    def link(self, mu: Array) -> Array:
        return 1 / mu

    def inverse(self, eta: Array) -> Array:
        return 1 / eta

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        square = mu * mu
        return (-square, 2 * square * mu, -6 * square * square)[:order]


class InverseSquared(Link):
    """eta = 1 / mu²."""

    name = "inverse_squared"
    bounds = (0.0, math.inf)

    def link(self, mu: Array) -> Array:
        return 1 / (mu * np.abs(mu))  # A negative mean falls outside the bounds.

    def inverse(self, eta: Array) -> Array:
        return 1 / np.sqrt(eta)

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        first = -0.5 * mu / eta
        second = -1.5 * first / eta
        return (first, second, -2.5 * second / eta)[:order]


@dataclass(frozen=True)
class Power(Link):
    """eta = mu^exponent, for a positive mean."""

    exponent: float

    bounds = (0.0, math.inf)

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"power({self.exponent:.6g})"

    def link(self, mu: Array) -> Array:
        return np.sign(mu) * np.abs(mu) ** self.exponent  # A negative mean falls outside the bounds.

    def inverse(self, eta: Array) -> Array:
        return np.where(eta < 0, np.nan, np.abs(eta)) ** (1 / self.exponent)

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        root = 1 / self.exponent
        first = root * mu / eta
        second = (root - 1) * first / eta
        return (first, second, (root - 2) * second / eta)[:order]


def power(exponent: float = 1.0) -> Link:
    """The link mu^exponent, as R's `power`. An exponent of 0 is the log link, and 1 the identity."""
    if isinstance(exponent, bool) or not isinstance(exponent, Real) or not math.isfinite(exponent):
        raise BattenError(f"The power link needs a finite number, such as 1/3, and was given {exponent!r}.")
    named: dict[float, type[Link]] = {0: Log, 1: Identity, 0.5: Sqrt, -1: Inverse, -2: InverseSquared}
    return named[exponent]() if exponent in named else Power(float(exponent))


def _written_power(text: str) -> Link:
    """From text such as `power(1/3)`."""
    try:
        above, _, below = text.removeprefix("power(").removesuffix(")").partition("/")
        return power(float(above) / float(below or 1))
    except (ValueError, ZeroDivisionError):
        raise BattenError(f'The link `{text}` needs a number or a fraction, as in "power(1/3)".') from None


@dataclass(frozen=True)
class Above(Log):
    """eta = log(mu − floor)."""

    floor: float

    name = "shifted_log"

    def link(self, mu: Array) -> Array:
        return np.log(mu - self.floor)

    def inverse(self, eta: Array) -> Array:
        return self.floor + np.exp(eta)

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        return (np.exp(eta),) * order


@dataclass(frozen=True)
class Between(Link):
    """eta = log((mu − floor) / (ceiling − mu))."""

    floor: float
    ceiling: float

    name = "scaled_logit"
    saturates = True

    def link(self, mu: Array) -> Array:
        return np.log((mu - self.floor) / (self.ceiling - mu))

    def inverse(self, eta: Array) -> Array:
        return self.floor + (self.ceiling - self.floor) * special.expit(eta)

    def derivatives(self, eta: Array, mu: Array, order: int) -> Derivatives:
        slopes = Logit().derivatives(eta, special.expit(eta), order)
        return tuple((self.ceiling - self.floor) * each for each in slopes)


LINKS: dict[str, type[Link]] = {
    link.name: link
    for link in (Identity, Log, Logit, Probit, CLogLog, Cauchit, Sqrt, Inverse, InverseSquared)
}
_R_SPELLINGS = {"1/mu^2": "inverse_squared"}


def resolve_link(link: str | Link | type[Link]) -> Link:
    """The link that a name, a class or an object stands for."""
    if isinstance(link, str):
        if link.startswith("power"):
            return _written_power(link)
        name = _R_SPELLINGS.get(link, link)
        if name not in LINKS:
            raise unknown("link", link, LINKS)
        return LINKS[name]()
    if isinstance(link, type) and issubclass(link, Link):
        return link()
    if not isinstance(link, Link):
        raise BattenError(f'`link` must be a name such as "log" or a `Link`, not a {type(link).__name__}.')
    return link
