"""What the families for a response that is one of several classes share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError, listing
from batten.families.distribution import Distribution
from batten.families.taylor import Number


@dataclass(frozen=True)
class Classes(Distribution):
    """y is the position of a row's class among `classes`. A prior weight multiplies the log-likelihood.

    Every predictor is its own parameter, and the mean is the probability of each class: classes × n.
    """

    classes: tuple[str, ...] = field(default=(), kw_only=True)
    """Their labels. A fit learns them from the response."""

    categorical = True
    discrete = True
    ordered: ClassVar[bool] = False
    """Whether the order of the classes has a meaning."""
    most_classes: ClassVar[int] = 0

    def with_classes(self, labels: Sequence[object], counts: Sequence[float] | Array, response: str) -> Self:
        """This family for a response with these classes, and this many rows in each."""
        if len(labels) > self.most_classes:
            raise BattenError(
                f"The {self.name} family takes at most {self.most_classes} classes, and `{response}` has "
                f"{len(labels)}. Merge some of them, or use a family for numbers."
            )
        if empty := [label for label, count in zip(labels, counts, strict=True) if not count > 0]:
            raise BattenError(
                f"No row that is fitted has `{response}` in the class{'es' * (len(empty) > 1)} "
                f"{listing(empty)}. Remove each empty class from its levels, or merge it with another."
            )
        if len(labels) < 2:
            raise BattenError(
                f"The {self.name} family needs two classes or more, and `{response}` has {listing(labels)}."
            )
        return replace(self, classes=tuple(str(each) for each in labels))

    @property
    def may_diverge(self) -> tuple[str, ...]:
        return self.predictors

    def check_response(self, y: Array, weights: Array, label: str) -> None:
        return

    def shares(self, y: Array, weights: Array) -> Array:
        """Each class's share of some rows, none of them zero."""
        counts = np.bincount(y.astype(np.intp), weights, len(self.classes)) + 0.5 * weights.min()
        return counts / counts.sum()

    def dispersion(self, *parameters: Number) -> Array:
        p = self.expectation(*parameters)
        return p * (1 - p)

    def probability(self, y: Array, *parameters: Array) -> Array:
        positions = np.arange(len(self.classes))[:, None]
        return (self.expectation(*parameters) * (positions <= y)).sum(axis=0)

    def inverse_probability(self, p: Array, *parameters: Array) -> Array:
        return (self.expectation(*parameters).cumsum(axis=0)[:-1] < p).sum(axis=0).astype(np.float64)
