"""Quantile regression by a smooth pinball loss (Fasiolo, Wood, Zaffran, Nedellec and Goude 2021)."""

import math
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Self

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.errors import BattenError
from batten.families.base import OMITTED, Family
from batten.families.working import Working

_SETTINGS = ("sigma", "bandwidth", "weight")
_LEAST_CURVATURE = 1e-8
"""Far from the quantile the loss is straight. This share of the expected weight keeps a step finite there."""


@dataclass(frozen=True)
class Quantile(Family):
    """mu is the p quantile of y, whatever its distribution. A prior weight multiplies a row's loss.

    With r = y − mu, the loss is [(p − 1)·r + bandwidth·log(1 + exp(r / bandwidth))] / sigma. It takes the
    place of a negative log-likelihood, and the deviance is twice its excess over its least value.
    """

    p: float = 0.5
    sigma: float = field(default=OMITTED, kw_only=True)
    """One over the learning rate: it decides how much the loss counts against the penalties."""
    bandwidth: float = field(default=OMITTED, kw_only=True)
    """How far from the quantile the corner of the pinball loss is rounded."""
    weight: float = field(default=OMITTED, kw_only=True)
    """The prior weight of a typical row. It divides the loss, so that only relative weights matter."""
    estimated: tuple[str, ...] = field(default=(), kw_only=True)
    """Those of the three that were omitted, and that a fit calibrates."""

    name = "quantile"
    known_scale = True
    calibrated = True
    null_is_mean = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.p, Real) and 0 < self.p < 1):
            raise BattenError(f"A quantile's `p` must be a number strictly between 0 and 1, not {self.p!r}.")
        estimated = [name for name in _SETTINGS if getattr(self, name) is None or name in self.estimated]
        object.__setattr__(self, "estimated", tuple(estimated))
        for name in ("p", *_SETTINGS):
            value = 1.0 if getattr(self, name) is None else getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise BattenError(
                    f"A quantile's `{name}` must be a finite number above 0, not {value!r}. "
                    "Leave it out to have it calibrated."
                )
            object.__setattr__(self, name, float(value))

    @property
    def parameters(self) -> dict[str, float]:
        return {"p": self.p, "sigma": self.sigma, "bandwidth": self.bandwidth}

    def fixed(self) -> Self:
        return replace(self, estimated=())

    @property
    def score_variance(self) -> float:
        """That of sigma times the score. The calibration makes it sigma times the density at the quantile.

        Rounding the loss takes bandwidth × density from the pinball loss's p·(1 − p).
        """
        return self.p * (1 - self.p) * self.sigma / (self.sigma + self.bandwidth)

    def variance(self, mu: Array) -> Array:
        """One over a row's information, as for a mean."""
        return np.full_like(mu, self.weight * self.sigma**2 / self.score_variance)

    def deviance(self, y: Array, mu: Array) -> Array:
        return self._working_by_mean(y, mu, False).deviance

    def _working_by_mean(self, y: Array, mu: Array, slopes: bool) -> Working:
        p, width, rate = self.p, self.bandwidth, 1 / (self.sigma * self.weight)
        z = (y - mu) / width
        small = np.exp(-np.minimum(np.abs(z), 100.0))
        loss = z * (p - (z < 0)) + np.log1p(small) - (special.entr(p) + special.entr(1 - p))
        large = 1 / (1 + small)
        tilt = np.copysign(large - 0.5, z)
        bell, expected = small * large * large * (rate / width), 1 / self.variance(mu)
        observed = bell + _LEAST_CURVATURE * expected
        working = (mu, loss * (2 * width * rate), (tilt + (p - 0.5)) * rate, observed, expected)
        return Working(*working, bell * tilt * (2 / width), np.zeros(len(z))) if slopes else Working(*working)

    def prediction_loss(self, y: Array, mu: Array) -> Array:
        """The pinball loss."""
        return (y - mu) * (self.p - (y < mu))

    def cdf(self, y: Array, mu: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        raise BattenError(
            "A quantile fit gives one quantile but no distribution, which quantile residuals, prediction "
            "intervals and simulation need. Fit each quantile that you want, or a family such as shash."
        )
