"""Choices among classes that have no order: the multinomial logit model."""

from functools import cached_property

import numpy as np
from scipy import special

from batten.arrays import Array
from batten.errors import BattenError
from batten.families.classes import Classes
from batten.families.distribution import JointWorking
from batten.families.links import Identity, Link, Logit


class Multinomial(Classes):
    """Classes with no order. Each class but the first has a predictor: its log odds against the first.

    The derivatives are written out, since they take K² numbers a row where a Taylor polynomial takes K³/6.
    """

    name = "multinomial"
    default_link = "logit"
    most_classes = 30
    formula_serves_all = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self.link) is not Logit:
            raise BattenError(f"The multinomial family has only the logit link, not `{self.link.name}`.")

    @cached_property
    def links(self) -> dict[str, Link]:
        return dict.fromkeys(self.classes[1:], Identity())

    @property
    def concave(self) -> bool:
        return True

    def log_density(self, y: Array, *log_odds: Array) -> Array:
        logs = special.log_softmax([np.zeros(len(y)), *log_odds], axis=0)
        return logs[y.astype(np.intp), np.arange(len(y))]

    def expectation(self, *log_odds: Array) -> Array:
        return special.softmax([np.zeros(len(log_odds[0])), *log_odds], axis=0)

    def mean_slopes(self, eta: Array) -> Array:
        """K × classes × n."""
        p = self.expectation(*eta)
        return p * (np.eye(len(p))[1:, :, None] - p[1:, None])

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        shares = self.shares(y, weights)
        return tuple(np.log(shares[1:] / shares[0]))

    def joint_working(
        self, y: Array, eta: Array, weights: Array | None = None, leverage: Array | None = None
    ) -> JointWorking:
        """W = diag(p) − pp', and the slope of tr(hW) by etaₘ is pₘ·(uₘ − p'u), where u = diag(h) − 2hp."""
        top = np.maximum(eta.max(axis=0), 0.0)
        p = np.exp(eta - top)
        total = p.sum(axis=0) + np.exp(-top)
        p /= total
        chosen = y == np.arange(1.0, len(eta) + 1)[:, None]
        pairs = list(zip(*np.triu_indices(len(eta)), strict=True))
        observed, slope = np.empty((len(pairs), len(y))), None
        for row, (k, m) in zip(observed, pairs, strict=True):
            np.multiply(p[k], (k == m) - p[m], out=row)
        if leverage is not None:
            u = np.zeros_like(p)
            for h, (k, m) in zip(leverage, pairs, strict=True):
                u[k] += h * ((k == m) - 2 * p[m])
                if k != m:
                    u[m] -= 2 * h * p[k]
            slope = p * (u - np.einsum("ki,ki->i", p, u))
        loglik = (eta * chosen).sum(axis=0) - top - np.log(total)
        return JointWorking(loglik, chosen - p, observed, slope).times(weights)
