"""`re`: random intercepts or slopes, which are coefficients with a ridge penalty (Wood 2017, §5.8)."""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from batten.arrays import Array, Index
from batten.data import Columns
from batten.smooths.basis import Basis
from batten.smooths.covariates import MAX_K, Covariates, magnitude
from batten.smooths.draft import Draft
from batten.smooths.local import Indicator, Local, Product, Scaled, Slope
from batten.surveys import Tally


def construct(covariates: Covariates) -> Basis | Draft:
    """A coefficient for each combination of the factors' levels, times the product of the numbers.

    The groups settle its size, so `k` and `m` are ignored, as in mgcv.
    """
    factors, slopes = covariates.factors, covariates.numeric
    if not covariates.alone:
        return _margin(covariates)
    if len(slopes) > 1 and not factors:
        raise covariates.error("has no factor to group by. Wrap the grouping variable in factor().")
    groups = covariates.indicator() if factors else None
    if groups is not None and groups.size >= 2**63:
        raise covariates.error("has too many combinations of levels. Join its factors into one column.")
    size = math.prod(
        magnitude(covariates.term, each, cast(Tally, covariates.survey.columns[each])) for each in slopes
    )
    return RandomEffect(groups, slopes, 1.0 if covariates.shares_sp else size)


def _margin(covariates: Covariates) -> Basis:
    if covariates.numeric:
        raise covariates.error('needs a factor for a margin with bs = "re". Use factor().')
    local = covariates.indicator()
    if local.size > MAX_K:
        raise covariates.error(f'has {local.size:,} groups, too many for a margin. Use bs = "fs".')
    return Basis(local, None, np.ones((1, local.size)), (1.0,))


@dataclass(frozen=True)
class Occurring:
    """The sorted numbers of the combinations of levels in some rows. Adding two joins them."""

    numbers: Index

    def __add__(self, other: "Occurring") -> "Occurring":
        return Occurring(np.union1d(self.numbers, other.numbers))


@dataclass(frozen=True)
class RandomEffect:
    """A draft that has yet to see which groups occur.

    The coefficients stay in the units of the data, so it is the penalty that carries `magnitude`².
    """

    groups: Indicator | None
    slopes: tuple[str, ...]
    magnitude: float

    def sums(self, variables: Columns, counts: Array) -> Occurring | None:
        if self.groups is None or len(self.groups.factors) == 1:
            return None
        numbers = np.unique(self.groups.combinations(variables))
        return Occurring(numbers[numbers >= 0])

    def finish(self, sums: Occurring | None) -> Basis:
        factors: list[Local] = [Slope(each) for each in self.slopes[:1]]
        groups = self.groups
        if groups is not None:
            groups = groups if sums is None else replace(groups, kept=sums.numbers)
            factors.insert(0, groups)
        local = Product(tuple(factors)) if len(factors) > 1 else factors[0]
        for label in self.slopes[1:]:
            local = Scaled(local, label)
        diagonals = np.full((1, local.size), self.magnitude**2)
        return Basis(local, None, diagonals, (self.magnitude**-2,), groups=groups)
