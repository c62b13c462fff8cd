"""Terms with coefficients for each group: random effects (re), and curves by group (fs and sz)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from batten.arrays import Array, Index
from batten.data import Columns
from batten.smooths.basis import Basis, kron, reflection
from batten.smooths.draft_basis import DraftBasis
from batten.smooths.local import Indicator, Local, Product, Scaled, Slope
from batten.smooths.moments import Moments, with_null_space_for_groups
from batten.smooths.term_data import TermData

MAX_CONTRASTS = 5000


@dataclass(frozen=True)
class Occurring:
    """The sorted numbers of the combinations of levels in some rows. Adding two joins them."""

    numbers: Index

    def __add__(self, other: "Occurring") -> "Occurring":
        return Occurring(np.union1d(self.numbers, other.numbers))


@dataclass(frozen=True)
class RandomEffect:
    """Independent normal coefficients: one for each group that occurs, times the product of the `slopes`.

    The coefficients stay in the units of the data, so it is the penalty that carries `magnitude`².
    """

    groups: Indicator | None
    slopes: tuple[str, ...]
    magnitude: float

    def sums(self, variables: Columns, frequencies: Array | None) -> Occurring | None:
        if self.groups is None or len(self.groups.factors) == 1:
            return None
        numbers = np.unique(self.groups.combinations(variables))
        return Occurring(numbers[numbers >= 0])

    def finish(self, sums: Occurring | None, centre: bool) -> Basis:
        factors: list[Local] = [Slope(each) for each in self.slopes[:1]]
        if self.groups is not None:
            factors.insert(0, self.groups if sums is None else replace(self.groups, kept=sums.numbers))
        local = Product(tuple(factors)) if len(factors) > 1 else factors[0]
        for label in self.slopes[1:]:
            local = Scaled(local, label)
        return Basis(local, None, np.full((1, local.size), self.magnitude**2), (self.magnitude**-2,))


def draft_random(term: TermData) -> RandomEffect:
    labels = term.spec.labels
    factors, slopes = term.factors(labels), term.numeric(labels)
    if len(slopes) > 1 and not factors:
        raise term.error("has no factor to group by. Wrap the grouping variable in factor().")
    groups = term.indicator(factors) if factors else None
    if groups is not None and groups.size >= 2**63:
        raise term.error("has too many combinations of levels. Join its factors into one column.")
    magnitude = math.prod(term.magnitude(each) for each in slopes)
    return RandomEffect(groups, slopes, magnitude if term.spec.id is None else 1.0)


@dataclass(frozen=True)
class RandomCurves:
    """A curve for each group, all with one smoothness. Each function of the null space has a variance too."""

    groups: Indicator
    curve: DraftBasis

    def sums(self, variables: Columns, frequencies: Array | None) -> Moments:
        return self.curve.sums(variables, frequencies, gram=True)

    def finish(self, sums: Moments, centre: bool) -> Basis:
        curve = with_null_space_for_groups(self.curve.finish(sums), sums).projected()
        free = curve.unpenalised
        diagonals = np.tile(np.vstack([curve.diagonals, np.eye(curve.size)[free]]), self.groups.size)
        scales = curve.scales + (1.0,) * int(free.sum())
        return Basis(Product((self.groups, curve.local)), None, diagonals, scales)


def draft_random_curves(term: TermData) -> RandomCurves:
    groups, curve = _groups_and_curve(term)
    if len(groups.factors) > 1:
        raise term.error("takes one factor. Join its factors into one column.")
    return RandomCurves(groups, curve)


@dataclass(frozen=True)
class Deviations:
    """A curve for each group, all with one smoothness, that sum to zero over the levels of each factor."""

    groups: Indicator
    curve: DraftBasis

    def sums(self, variables: Columns, frequencies: Array | None) -> Moments:
        return self.curve.sums(variables, frequencies)

    def finish(self, sums: Moments, centre: bool) -> Basis:
        contrasts = kron(*(reflection(np.ones(count))[:, 1:] for count in self.groups.counts[::-1]))
        curve = self.curve.finish(sums).projected()
        transform = kron(contrasts, np.eye(curve.size))
        diagonals = np.tile(curve.diagonals, contrasts.shape[1])
        return Basis(Product((self.groups, curve.local)), transform, diagonals, curve.scales)


def draft_deviations(term: TermData) -> Deviations:
    groups, curve = _groups_and_curve(term)
    if groups.size * curve.basis.size > MAX_CONTRASTS:
        raise term.error(
            f"has {groups.size:,} curves of {curve.basis.size} columns, and the limit is "
            f'{MAX_CONTRASTS:,} in all. Use bs = "fs", or a smaller k.'
        )
    return Deviations(groups, curve)


def _groups_and_curve(term: TermData) -> tuple[Indicator, DraftBasis]:
    labels = term.spec.labels
    factors, numeric = term.factors(labels), term.numeric(labels)
    if not factors or len(numeric) != 1:
        raise term.error("needs one numeric variable and a factor. If the groups are numbers, use factor().")
    return term.indicator(factors), term.learn(replace(term.spec.margins[0], variables=numeric))
