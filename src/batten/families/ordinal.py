"""Ordered classes: the cumulative link model (McCullagh 1980)."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from batten.arrays import Array, Index
from batten.errors import BattenError
from batten.families.classes import Classes
from batten.families.distribution import JointWorking
from batten.families.links import CLogLog, Identity, Link, Logit, Probit


class Ordinal(Classes):
    """Ordered classes: P(Y ≤ k) = F(cutₖ − eta), where F is the inverse of the link.

    The first cut point is zero, as the intercept of eta takes its place. Each other is a constant predictor,
    named after the classes that it divides, as in `Medium|High`.
    """

    name = "ordinal"
    default_link = "logit"
    ordered = True
    most_classes = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        with np.errstate(all="ignore"):
            ends = self.link.link(np.array([0.0, 1.0]))
        if not (ends[0] < -1e9 and ends[1] > 1e9):
            raise BattenError(
                f"The ordinal family needs a link for probabilities, not `{self.link.name}`. "
                'Use "logit", "probit", "cloglog" or "cauchit".'
            )

    @property
    def cut_names(self) -> list[str]:
        """The names of all the cut points, the first too."""
        return [f"{below}|{above}" for below, above in pairwise(self.classes)]

    @cached_property
    def links(self) -> dict[str, Link]:
        return dict.fromkeys(["eta", *self.cut_names[1:]], Identity())

    @property
    def modelled(self) -> tuple[str, ...]:
        return ("eta",)

    @property
    def concave(self) -> bool:
        """So it is for any F with a log-concave density (Pratt 1981)."""
        return type(self.link) in (Logit, Probit, CLogLog)

    def log_density(self, y: Array, *parameters: Array) -> Array:
        eta, *cuts = parameters
        table, rows = np.array([*cuts, np.zeros(len(y))]), np.arange(len(y))
        lower, upper = (table[each, rows] - eta for each in self.row_constants(y))
        return np.log(self._between(y, lower, upper, 0)[0])

    def expectation(self, *parameters: Array) -> Array:
        eta, *cuts = parameters
        below = self.link.inverse(np.array([np.zeros(len(eta)), *cuts]) - eta)
        return np.diff(below, axis=0, prepend=0.0, append=1.0)

    def mean_slopes(self, eta: Array) -> Array:
        """K × classes × n."""
        distance = np.array([np.zeros(eta.shape[1]), *eta[1:]]) - eta[0]
        density = self.link.derivatives(distance, self.link.inverse(distance), 1)[0]
        moves = np.eye(len(eta))
        moves[0] = -1.0
        return np.diff(moves[:, :, None] * density, axis=1, prepend=0.0, append=0.0)

    def initial(self, y: Array, mu: Array, weights: Array) -> tuple[float, ...]:
        first, *others = self.link.link(self.shares(y, weights).cumsum()[:-1])
        return (-first, *(each - first for each in others))

    def row_constants(self, y: Array) -> tuple[Index, Index]:
        """The cut points below and above each row's class."""
        position = y.astype(np.int32)
        return np.maximum(position - 2, -1), np.where(position == len(self.classes) - 1, -1, position - 1)

    def _between(
        self, y: Array, lower: Array, upper: Array, order: int
    ) -> tuple[Array, list[Array], list[Array]]:
        """P = F(upper) − F(lower), and its first few derivatives by each of them as shares of P."""
        link, has_lower, has_upper = self.link, y > 0, y < len(self.classes) - 1
        low, high = link.inverse(lower), link.inverse(upper)
        chance = np.where(has_upper, high, 1.0) - low * has_lower
        # Far into the upper tail, both values of F round to one.
        if len(far := np.flatnonzero((chance < 1e-4) & (low > 0.5) & has_lower)):
            chance[far] = link.complement(lower[far]) - link.complement(upper[far]) * has_upper[far]
        if not order:
            return chance, [], []
        by_lower, by_upper = has_lower / -chance, has_upper / chance
        return (
            chance,
            [each * by_lower for each in link.derivatives(lower, low, order)],
            [each * by_upper for each in link.derivatives(upper, high, order)],
        )

    def joint_working(
        self, y: Array, eta: Array, weights: Array | None = None, leverage: Array | None = None
    ) -> JointWorking:
        """By eta and the row's two cut points, from those of log P by a = lower − eta and b = upper − eta."""
        chance, a, b = self._between(y, eta[1] - eta[0], eta[2] - eta[0], 2 if leverage is None else 3)
        aa, ab, bb = a[0] * a[0] - a[1], a[0] * b[0], b[0] * b[0] - b[1]
        with_a, with_b, slope = -(aa + ab), -(ab + bb), None
        if leverage is not None:
            ee, el, eu, ll, lu, uu = leverage
            haa, hab, hbb = ee - 2 * el + ll, 2 * (ee - el - eu + lu), ee - 2 * eu + uu
            aab, abb = b[0] * (a[0] * a[0] + aa), a[0] * (b[0] * b[0] + bb)
            by_a = haa * (a[0] * (a[1] - 2 * aa) - a[2]) - hab * aab - hbb * abb
            by_b = hbb * (b[0] * (b[1] - 2 * bb) - b[2]) - hab * abb - haa * aab
            slope = np.array([-(by_a + by_b), by_a, by_b])
        score = np.array([-(a[0] + b[0]), a[0], b[0]])
        observed = np.array([-(with_a + with_b), with_a, with_b, aa, ab, bb])
        return JointWorking(np.log(chance), score, observed, slope).times(weights)
